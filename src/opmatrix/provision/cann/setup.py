"""Everything that a cell needs on the NPU beyond its environment."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from opmatrix.errors import BrokenCellError
from opmatrix.plan.cells import Cell
from opmatrix.plan.matrix import Matrix
from opmatrix.provision.cann.companions import ensure_triton, unpack_torch_atb
from opmatrix.provision.cann.find import callers_install, existing_installs
from opmatrix.provision.cann.install import ensure_cann
from opmatrix.provision.cann.layout import Install
from opmatrix.provision.cann.variables import with_cann
from opmatrix.provision.inventory import Inventory, installed_in
from opmatrix.provision.recipe import brought_by_cann
from opmatrix.store.manifest import CellInfo

_LOGS_KEPT_FOR = 7 * 24 * 3600


@dataclass
class Equipment:
    environ: dict[str, str]
    atb: bool
    mode_hints: dict[str, str] = field(default_factory=dict)


def cann_for_cell(
    cell: Cell,
    matrix: Matrix,
    environ: Mapping[str, str],
    *,
    say: Callable[[str], None],
    log: Callable[[str], None],
) -> Install | None:
    """None where the cell inherits a CANN that has no version files."""
    install = (
        ensure_cann(cell.cann, matrix, environ, say=say, log=log) if cell.cann else callers_install(environ)
    )
    if install:
        require_operators(install)
    # An `interpreter` may be a script that sources CANN itself.
    if not (install or cell.interpreter or _has_runtime(environ)):
        found = ", ".join(each.version for each in existing_installs(matrix, environ))
        raise BrokenCellError(
            "The cell names no `cann`, and this shell has none. Add one to the cell, or source a set_env.sh first. "
            f"Installed here: {found or 'none'}."
        )
    return install


def require_operators(install: Install) -> None:
    if not install.has_operators:
        raise BrokenCellError(
            f"CANN {install.version} in {install.home} has no operator package, so it has no kernels. "
            f"Install the one for this SoC (`kernels` up to 8.3, `ops` from 8.5) with --install-path={install.prefix}."
        )


def _has_runtime(environ: Mapping[str, str]) -> bool:
    folders = filter(None, environ.get("LD_LIBRARY_PATH", "").split(":"))
    return any(os.path.exists(f"{folder}/libascendcl.so") for folder in folders)  # noqa: PTH110


def equip(
    cell: Cell,
    cann: Install | None,
    info: CellInfo,
    inventory: Inventory,
    matrix: Matrix,
    environ: Mapping[str, str],
    *,
    compiles: bool,
) -> Equipment:
    """Records in `info` what it adds."""
    cxx11_abi = _uses_cxx11_abi(inventory)
    if cann and cell.cann:
        result = Equipment(with_cann(cann, environ, cell.env, cxx11_abi=cxx11_abi), bool(cann.atb))
    else:
        result = Equipment(dict(environ), bool(environ.get("ATB_HOME_PATH")))
    if cann:
        info.cann, info.cann_components = info.cann or cann.version, cann.components
    for name, folder in _log_folders(matrix.cache / "logs" / cell.name).items():
        result.environ[name] = cell.env.get(name, folder)

    folders = unpack_torch_atb(cann, inventory, cxx11_abi, matrix.cache) if cann and result.atb else []
    if compiles and not cell.interpreter:
        try:
            folders.append(ensure_triton(cell, info.cann, matrix, inventory, environ))
        except BrokenCellError as error:
            result.mode_hints["compile"] = str(error)
    added = {name: each.version for name, each in installed_in(list(map(str, folders))).items()}
    info.packages = dict(sorted((info.packages | added).items()))
    info.cann_packages = sorted({*added, *([] if cell.interpreter else brought_by_cann(cell, inventory))})
    if folders:
        # Not on the private path: the compiler's own child processes import them too.
        path = [*map(str, folders), result.environ.get("PYTHONPATH", "")]
        result.environ["PYTHONPATH"] = os.pathsep.join(filter(None, path))
    return result


def _uses_cxx11_abi(inventory: Inventory) -> bool:
    folder = inventory.folder_of("torch")
    library = folder and folder / "torch/lib/libc10.so"
    return not (library and library.exists()) or b"__cxx11" in library.read_bytes()


def _log_folders(parent: Path) -> dict[str, str]:
    """Outside the run folder, since CANN logs its variables. New each time, since it names files by process id."""
    parent.mkdir(parents=True, exist_ok=True)
    for old in parent.iterdir():
        with suppress(OSError):
            if time.time() - old.stat().st_mtime > _LOGS_KEPT_FOR:
                shutil.rmtree(old)
    folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-", time.gmtime()), dir=parent))
    (folder / "log").mkdir()
    return {"ASCEND_WORK_PATH": str(folder), "ASCEND_PROCESS_LOG_PATH": str(folder / "log")}
