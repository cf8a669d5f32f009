"""Everything that is needed to start a process in a cell."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from packaging.version import InvalidVersion, Version

from opmatrix.errors import BrokenCellError
from opmatrix.hashing import digest
from opmatrix.plan.cells import Cell
from opmatrix.plan.matrix import Matrix
from opmatrix.plan.versions import package_in_range
from opmatrix.provision.cann.host import driver_version
from opmatrix.provision.cann.layout import Install
from opmatrix.provision.cann.setup import cann_for_cell, equip
from opmatrix.provision.cann.variables import without_cann
from opmatrix.provision.cann.verify import verify_loaded
from opmatrix.provision.environment import ensure_environment
from opmatrix.provision.inventory import Inventory, take_inventory
from opmatrix.provision.private_path import missing_tools, own_code
from opmatrix.provision.recipe import recipe_for
from opmatrix.provision.suite import suite_hash
from opmatrix.redact import Redactor
from opmatrix.store.manifest import CellInfo
from opmatrix_cell.records import Loaded

# One worker per core, and so one thread per worker. Forking a threaded process would also hang its child.
_ONE_THREAD = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TORCHINDUCTOR_COMPILE_THREADS")
# The caller's shell must not be able to drop cases, or turn a compile case into an eager one.
_NOT_INHERITED = (
    "PYTEST_",
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONHOME",
    "PYTHONOPTIMIZE",
    "TORCHDYNAMO_DISABLE",
    "TORCHDYNAMO_SUPPRESS_ERRORS",
    "TORCH_COMPILE_DISABLE",
    "TORCH_DEVICE_BACKEND_AUTOLOAD",
    # It would silence the only sign of some CPU fallbacks.
    "TORCH_NPU_DISABLED_WARNING",
)
_CACHES = {"TORCHINDUCTOR_CACHE_DIR": "inductor", "TRITON_CACHE_DIR": "triton"}
_NPU_CACHES = {"ASCEND_CACHE_PATH": "ascend", "ACL_OP_COMPILER_CACHE_DIR": "ascend/kernel_cache"}


@dataclass
class Stack:
    cell: Cell
    info: CellInfo
    python: str
    environ: dict[str, str]
    # Our in-cell code, then the test tools that the environment lacks.
    private_path: list[Path]
    atb: bool = False
    inventory: Inventory | None = None
    # The CANN whose variables `environ` holds. None off the NPU.
    cann: Install | None = None
    # Why a mode is likely to fail, to be said if it does.
    mode_hints: dict[str, str] = field(default_factory=dict)

    def command(self, module: str, *arguments: object) -> list[str]:
        """Calls `main(*arguments)` of an in-cell module, in the cell's Python."""
        launcher = self.private_path[0] / "opmatrix_cell" / "launch.py"
        path = json.dumps([str(folder) for folder in self.private_path])
        return [self.python, "-u", str(launcher), path, module, *map(json.dumps, arguments)]

    def accept(self, loaded: Loaded) -> None:
        """Records what a worker loaded. Raises if that is not the cell's stack."""
        self.info.loaded = loaded
        for part in ("python", "torch", "torch_npu"):
            _require(part, getattr(self.info, part), getattr(loaded, part), "was loaded")
            setattr(self.info, part, getattr(self.info, part) or getattr(loaded, part))
        if self.cann:
            verify_loaded(self.cann, loaded)
        if self.cell.device == "npu":
            self.info.cann = self.info.cann or loaded.cann_runtime or loaded.cann_files
            loaded.driver = loaded.driver or driver_version()
            if self.cell.soc and loaded.soc and self.cell.soc != loaded.soc:
                raise BrokenCellError(
                    f"The cell names the SoC {self.cell.soc}, but this host has {loaded.soc}. Run it on such a host."
                )

    def identity(self) -> str:
        """What a compile cache, a resumed run and the shards of one run must agree on."""
        info = self.info
        content = [info.packages, info.wheels, info.cann, info.cann_components, info.device, self.cell.env]
        return digest([*content, info.loaded.python, info.loaded.driver, info.loaded.soc])

    def use_caches(self, cache: Path) -> None:
        """Their defaults are shared by every environment of a user."""
        for variable, name in (_CACHES | (_NPU_CACHES if self.cell.device == "npu" else {})).items():
            folder = cache / "compiled" / self.identity() / name
            folder.mkdir(parents=True, exist_ok=True)
            self.environ[variable] = self.cell.env.get(variable, str(folder))


def declared_info(cell: Cell) -> CellInfo:
    return CellInfo(
        name=cell.name,
        device=cell.device,
        declaration=cell.declaration,
        modes=list(cell.modes) if cell.modes else None,
        env=Redactor(os.environ, cell.env).variables(cell.env),
        python=cell.versions["python"],
        torch=cell.versions["torch"],
        torch_npu=cell.versions["torch_npu"],
        cann=cell.cann,
    )


def provision(
    cell: Cell,
    matrix: Matrix,
    environ: Mapping[str, str],
    *,
    say: Callable[[str], None],
    log: Callable[[str], None],
    compiles: bool = True,
) -> Stack:
    """Blocks while it installs. `say` tells the user, and `log` keeps the installers' output."""
    variables = _variables(cell, environ)
    # Without bytecode, each import of torch takes three times as long. Where it may not lie beside its source,
    # as in an environment that is not ours, it goes in the cache.
    if cell.interpreter or environ.get("PYTHONDONTWRITEBYTECODE"):
        variables["PYTHONPYCACHEPREFIX"] = str(matrix.cache / "bytecode")
    # First, since a missing CANN is known at once and a torch can take minutes.
    cann = cann_for_cell(cell, matrix, variables, say=say, log=log) if cell.device == "npu" else None
    private_path = [own_code(matrix.cache)]
    if cell.interpreter:
        inventory = take_inventory(
            cell.interpreter, without_cann(variables) if cann and cell.cann else variables
        )
        private_path += missing_tools(inventory, cell.wheelhouse, matrix.cache, environ)
    else:
        recipe = recipe_for(cell, matrix.cache, environ)
        inventory = ensure_environment(cell.name, recipe, matrix.cache, environ, say=say, log=log)
    info = _installed_info(cell, inventory)
    info.suite = suite_hash(cell.suites)
    stack = Stack(cell, info, inventory.python, variables, private_path, inventory=inventory, cann=cann)
    if cell.device == "npu":
        extras = equip(cell, cann, info, inventory, matrix, variables, compiles=compiles and cell.compiles)
        stack.environ, stack.atb, stack.mode_hints = extras.environ, extras.atb, extras.mode_hints
    stack.environ["PATH"] = os.pathsep.join(
        [str(Path(inventory.python).parent), stack.environ.get("PATH", os.defpath)]
    )
    return stack


def _variables(cell: Cell, environ: Mapping[str, str]) -> dict[str, str]:
    variables = {name: value for name, value in environ.items() if not name.startswith(_NOT_INHERITED)}
    variables.update(dict.fromkeys(_ONE_THREAD, "1"), PYTHONHASHSEED="0")
    # Otherwise `import torch` imports torch_npu, which fails without CANN. The npu device imports it itself.
    variables["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"
    return variables | cell.env


def _installed_info(cell: Cell, inventory: Inventory) -> CellInfo:
    info = declared_info(cell)
    info.packages, info.wheels, info.torch_packages = (
        inventory.packages,
        inventory.wheels,
        inventory.torch_packages,
    )
    installed = {
        "python": inventory.python_version,
        "torch": inventory.packages.get("torch", ""),
        "torch_npu": inventory.packages.get("torch-npu", ""),
    }
    info.loaded.python = inventory.python_version
    if info.torch_npu and not installed["torch_npu"]:
        raise BrokenCellError(f"The cell names torch_npu {info.torch_npu}, but {inventory.python} has none.")
    for part, version in installed.items():
        _require(part, getattr(info, part), version, "is installed")
        setattr(info, part, getattr(info, part) or version)
    return info


def _require(part: str, declared: str, found: str, how: str) -> None:
    """An empty version is unknown, not a mismatch."""
    if declared and found and not _is_same(part, declared, found):
        raise BrokenCellError(
            f"The cell names {part} {declared}, but {part} {found} {how}. "
            "Correct the cell, or check its interpreter and PYTHONPATH."
        )


def _is_same(part: str, declared: str, found: str) -> bool:
    if part == "python":
        return f"{found}.".startswith(f"{declared}.")
    try:
        # A build's local label can be in its metadata and not in its module, or the reverse.
        return package_in_range(found, declared if Version(found).local else Version(declared).public)
    except InvalidVersion:
        return declared == found
