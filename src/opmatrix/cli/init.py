"""`opmatrix init`."""

from pathlib import Path

TEMPLATES = Path(__file__).parent.parent / "templates"


def write_project(folder: Path) -> None:
    for template in sorted(path for path in TEMPLATES.rglob("*") if path.suffix in (".py", ".toml")):
        target = folder / template.relative_to(TEMPLATES)
        target.parent.mkdir(exist_ok=True)
        try:
            with target.open("x", encoding="utf-8") as file:
                file.write(template.read_text(encoding="utf-8"))
        except FileExistsError:
            print(f"kept   {target}")
        else:
            print(f"wrote  {target}")
    print("Next: put your version sets in matrix.toml, then run `opmatrix run` or `nox -s matrix`.")
