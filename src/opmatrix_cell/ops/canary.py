"""Whether a mode works at all, so that its failure is one finding and not one for each operator."""

from __future__ import annotations

import importlib
import os
import shutil

import numpy as np

from opmatrix_cell.devices import Device
from opmatrix_cell.npu.modes import MODES
from opmatrix_cell.ops.check import check
from opmatrix_cell.ops.declare import elementwise
from opmatrix_cell.ops.plan import plan
from opmatrix_cell.ops.rules import EVERY_MODE, Variant
from opmatrix_cell.ops.tolerance import ROUNDED
from opmatrix_cell.records import Result

# Addition is part of the floor that every cell must pass, and its gradient needs no kernel.
_ADD = elementwise(
    "add",
    "torch.add(x, y)",
    np.add,
    dtypes=("float32",),
    accuracy=ROUNDED,
    modes="out inplace backward compile",
    variants=[Variant("canary", EVERY_MODE)],
)
_LAZY_IMPORTS = {
    "backward": ("torch.fx.experimental.symbolic_shapes",),
    "compile": ("torch._dynamo", "torch._inductor.compile_fx", "torch._inductor.codegen.cpp"),
}


def missing_compiler(device: Device) -> str:
    """Why inductor cannot build CPU kernels here, or an empty string."""
    compiler = os.environ.get("CXX", "g++")
    if device.type != "cpu" or shutil.which(compiler):
        return ""
    return f"no C++ compiler: torch.compile on the CPU needs {compiler}; install it, or name another in CXX"


def check_canary(mode: str, device: Device) -> Result:
    if mode == "compile" and missing_compiler(device):
        return Result(f"add/{mode}/float32/canary", "skipped", missing_compiler(device))
    case, recipe = next(iter(plan(_ADD, MODES[mode]).items()))
    return check(recipe.make(case, MODES[mode]), MODES[mode], device)


def preload(mode: str, device: Device) -> None:
    """Imports what the mode would import at its first case, so that forked workers need not."""
    if mode != "compile" or not missing_compiler(device):
        for module in _LAZY_IMPORTS.get(mode, ()):
            importlib.import_module(module)


def vector_isa() -> str:
    """The instruction set that inductor picked for the CPU."""
    try:
        from torch._inductor.cpu_vec_isa import pick_vec_isa
    except ImportError:  # before torch 2.5
        from torch._inductor.codecache import pick_vec_isa
    picked = pick_vec_isa()
    return str(picked) if picked else "none"
