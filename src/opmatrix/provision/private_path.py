"""The folders through which our code, and any test tool that a cell lacks, reach that cell."""

from collections.abc import Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from uv import find_uv_bin

from opmatrix.errors import BrokenCellError
from opmatrix.hashing import digest
from opmatrix.processes import run_tied
from opmatrix.provision.cache import filled_once
from opmatrix.provision.index import installer_settings, uv_complaint
from opmatrix.provision.inventory import Inventory
from opmatrix.provision.recipe import TEST_TOOLS, project_of

IN_CELL_PACKAGES = ("opmatrix_cell", "opmatrix_suite")


def package_folder(name: str) -> Path:
    spec = find_spec(name)
    assert spec and spec.submodule_search_locations, f"{name} is part of opmatrix"
    return Path(next(iter(spec.submodule_search_locations))).resolve()


def own_code(cache: Path) -> Path:
    """Links to the in-cell packages alone: the folder that really holds them has the host's dependencies too."""
    targets = {name: str(package_folder(name)) for name in IN_CELL_PACKAGES}
    folder = cache / "code" / digest(targets)
    folder.mkdir(parents=True, exist_ok=True)
    for name, target in targets.items():
        with suppress(FileExistsError):
            (folder / name).symlink_to(target)
    return folder


def missing_tools(
    inventory: Inventory, wheelhouse: str, cache: Path, environ: Mapping[str, str]
) -> list[Path]:
    lacking = [tool for tool in TEST_TOOLS if project_of(tool) not in inventory.packages]
    if not lacking:
        return []
    if "numpy" not in inventory.packages and inventory.packages.get("torch", "").startswith(("2.1.", "2.2.")):
        lacking.append("numpy<2")
    failure = (
        f"Its interpreter lacks {', '.join(lacking)}, and they could not be fetched. "
        "Install them there, or give the cell a `wheelhouse` that has them."
    )
    folder = cache / "tools" / digest([inventory.python_version, lacking])
    return [install_beside(inventory, lacking, folder, wheelhouse, environ, failure)]


def install_beside(
    inventory: Inventory,
    arguments: list[str],
    folder: Path,
    wheelhouse: str,
    environ: Mapping[str, str],
    failure: str,
) -> Path:
    """Installs packages for an environment's Python into a folder, and leaves the environment as it is."""

    def install(target: Path) -> None:
        variables, sources = installer_settings(environ, wheelhouse)
        command = [find_uv_bin(), "pip", "install", *sources, "--python", inventory.python, "--reinstall"]
        code, output = run_tied([*command, "--quiet", "--target", str(target), *arguments], variables)
        if code:
            raise BrokenCellError(f"{failure}\n{uv_complaint(output.splitlines())}")

    return filled_once(folder, install)
