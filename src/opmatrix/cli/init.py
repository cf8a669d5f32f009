"""`opmatrix init`."""

import os
from pathlib import Path

from opmatrix.doctor.proposal import propose_cells

TEMPLATES = Path(__file__).parent.parent / "templates"


def write_project(folder: Path) -> None:
    for template in sorted(path for path in TEMPLATES.rglob("*") if path.suffix in (".py", ".toml")):
        target = folder / template.relative_to(TEMPLATES)
        target.parent.mkdir(exist_ok=True)
        text = template.read_text(encoding="utf-8")
        proposed = propose_cells(os.environ) if target.name == "matrix.toml" else ""
        if proposed:
            text = f"{text.partition('[[cell]]')[0]}# Proposed from the CANN versions on this host.\n{proposed}\n"
        try:
            with target.open("x", encoding="utf-8") as file:
                file.write(text)
        except FileExistsError:
            print(f"kept   {target}")
        else:
            print(f"wrote  {target}{', with cells for the CANN found here' if proposed else ''}")
    print(
        "Next: put your version sets in matrix.toml, check them with `opmatrix doctor`, then run `nox -s matrix`."
    )
