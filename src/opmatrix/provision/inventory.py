"""What an environment really holds, read without importing any of it."""

import json
from collections.abc import Mapping
from importlib.metadata import Distribution, distributions
from pathlib import Path

from msgspec import Struct
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from opmatrix.errors import BrokenCellError
from opmatrix.hashing import digest
from opmatrix.processes import describe_exit, run_tied

_ASK = "import json, platform, sys; print(json.dumps([platform.python_version(), sys.path[1:]]))"


class Inventory(Struct):
    python: str
    python_version: str
    packages: dict[str, str]
    wheels: dict[str, str]
    # What torch requires, directly or not.
    torch_packages: list[str]
    # A hash of the packages in each folder on its path.
    folders: dict[str, str]
    path: list[str]

    def folder_of(self, module: str) -> Path | None:
        """The folder on its path that holds this package."""
        folders = map(Path, self.path)
        return next((folder for folder in folders if (folder / module / "__init__.py").exists()), None)

    def is_intact(self, folder: Path) -> bool:
        """False once it has been moved, has lost its Python, or has had packages added or removed by hand."""
        python = Path(self.python)
        return (
            python.is_relative_to(folder)
            and python.exists()
            and self.folders == _listings(list(self.folders))
        )


def _listings(folders: list[str]) -> dict[str, str]:
    return {
        folder: digest(sorted(path.name for path in Path(folder).glob("*.dist-info"))) for folder in folders
    }


def take_inventory(python: str, environ: Mapping[str, str]) -> Inventory:
    remedy = "Set `interpreter` to the python of an environment that has torch."
    try:
        code, output = run_tied([python, "-B", "-c", _ASK], environ, timeout=60)
    except OSError as error:
        raise BrokenCellError(f"Cannot start {python}: {error.strerror}. {remedy}") from None
    answer = next((line for line in output.splitlines() if line.startswith('["')), "")
    if code or not answer:
        raise BrokenCellError(
            f"{python} is not a working Python: it {describe_exit(code)}. {remedy}\n{output}"
        )
    version, path = json.loads(answer)
    found = installed_in(path)
    return Inventory(
        python=python,
        python_version=version,
        packages={name: found[name].version for name in sorted(found)},
        wheels={name: _content(found[name], name) for name in ("torch", "torch-npu") if name in found},
        torch_packages=sorted(required_by(["torch"], found)),
        folders=_listings([folder for folder in path if folder.endswith("site-packages")]),
        path=path,
    )


def installed_in(path: list[str]) -> dict[str, Distribution]:
    found: dict[str, Distribution] = {}
    for distribution in distributions(path=path):
        if name := next(iter(distribution.metadata.get_all("Name") or ()), ""):
            found.setdefault(canonicalize_name(name), distribution)
    return found


def _content(distribution: Distribution, name: str) -> str:
    """RECORD has a hash for each file. Scripts and bytecode are left out: they depend on the place."""
    own = f"{name.replace('-', '_')}/"
    lines = (distribution.read_text("RECORD") or "").splitlines()
    return digest(
        [distribution.version, sorted(line for line in lines if line.startswith(own) and ".pyc," not in line)]
    )


def required_by(names: list[str], found: Mapping[str, Distribution]) -> set[str]:
    seen: set[str] = set()
    pending = [(name, "") for name in names if name in found]
    while pending:
        name, extra = pending.pop()
        for requirement in map(Requirement, found[name].requires or ()):
            needed = canonicalize_name(requirement.name)
            marker = str(requirement.marker or "")
            wanted = "extra" not in marker or (extra and f'"{extra}"' in marker)
            if wanted and needed in found and needed not in seen:
                seen.add(needed)
                pending += [(needed, each) for each in ("", *requirement.extras)]
    return seen
