"""The Python packages that come with a CANN version. They are needed on the NPU alone."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

from opmatrix.errors import BrokenCellError
from opmatrix.hashing import digest
from opmatrix.plan.cells import Cell, absolute
from opmatrix.plan.matrix import Matrix
from opmatrix.plan.pairings import triton_ascend_for
from opmatrix.plan.versions import is_url, wheel_name
from opmatrix.provision.cache import filled_once
from opmatrix.provision.cann.find import source_of
from opmatrix.provision.cann.layout import Install, matches_in
from opmatrix.provision.inventory import Inventory
from opmatrix.provision.private_path import install_beside
from opmatrix.provision.recipe import TRITON_ASCEND, project_of
from opmatrix.provision.wheels import content_hash, local_wheel


def triton_requirement(cell: Cell, cann: str, matrix: Matrix) -> str:
    """A requirement, or a wheel's path or URL. Empty where none is known."""
    own = next((package for package in cell.packages if project_of(package) == TRITON_ASCEND), "")
    chosen = own or source_of(cann, matrix).triton_ascend or triton_ascend_for(cann)
    if own or not chosen or is_url(chosen):
        return chosen
    return absolute(matrix.root, chosen) if wheel_name(chosen) else f"{TRITON_ASCEND}=={chosen}"


def ensure_triton(
    cell: Cell, cann: str, matrix: Matrix, inventory: Inventory, environ: Mapping[str, str]
) -> Path:
    """A folder to put first on the path. It hides the `triton` of a CUDA torch, which has the same module name."""
    remedy = f'Set `triton_ascend` under [cann."{cann or "VERSION"}"] to a version or a wheel.'
    wanted = triton_requirement(cell, cann, matrix)
    if not wanted:
        raise BrokenCellError(
            f"No triton-ascend is known to go with CANN {cann or 'of unknown version'}. {remedy}"
        )
    content = ""
    if wheel_name(wanted) and " @ " not in wanted:
        wheel = local_wheel(wanted, matrix.cache, environ)
        if not wheel.is_file():
            raise BrokenCellError(f"{wheel} does not exist. {remedy}")
        wanted, content = str(wheel), content_hash(wheel, matrix.cache)
    folder = matrix.cache / "triton" / digest([inventory.python_version, wanted, content, cell.wheelhouse])
    # Its pins would hide the cell's own numpy and pytest. It imports pybind11 without declaring it.
    arguments, failure = ["--no-deps", wanted, "pybind11"], f"{wanted} could not be installed. {remedy}"
    return install_beside(inventory, arguments, folder, cell.wheelhouse, environ, failure)


def unpack_torch_atb(install: Install, inventory: Inventory, cxx11_abi: bool, cache: Path) -> list[Path]:
    """NNAL carries it as a wheel, for some Pythons. Its version is always 0.0.1, so it belongs to that CANN alone."""
    python = "cp" + "".join(inventory.python_version.split(".")[:2])
    wheels = matches_in(install.atb, f"whl/**/torch_atb-*-{python}-*.whl") if install.atb else []
    wheels = [wheel for wheel in wheels if f"abi{int(not cxx11_abi)}" not in wheel.name]
    if not wheels or "torch-atb" in inventory.packages:
        return []
    try:
        with zipfile.ZipFile(wheels[0]) as wheel:
            return [filled_once(cache / "atb" / content_hash(wheels[0], cache)[:16], wheel.extractall)]
    except zipfile.BadZipFile:
        return []  # Mode atb then says that torch_atb is missing, and the rest of the cell runs.
