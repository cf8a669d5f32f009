"""Whether a mode works at all, so that its failure is one finding and not one for each operator."""

from __future__ import annotations

import importlib.util
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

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
# A probe that failed for our sake would have inductor drop its vector code, and say nothing.
_LOAD_TORCH = """
import ctypes
try:
    ctypes.CDLL({library!r})
except OSError:
    import torch
"""


def missing_compiler(device: Device) -> str:
    """Why inductor cannot build CPU kernels here, or an empty string."""
    compiler = os.environ.get("CXX", "g++")
    if device.type != "cpu" or shutil.which(compiler):
        return ""
    return f"no C++ compiler: torch.compile on the CPU needs {compiler}; install it, or name another in CXX"


def check_canary(mode: str, device: Device) -> Result:
    if mode == "compile" and missing_compiler(device):
        return Result(f"add/{mode}/float32/canary", "skipped", missing_compiler(device))
    if (mode, device.type) == ("compile", "cpu"):
        # An inductor that cannot be imported fails again in the case, which reports it.
        with suppress(Exception):
            _shorten_vector_probe()
    case, recipe = next(iter(plan(_ADD, MODES[mode]).items()))
    return check(recipe.make(case, MODES[mode]), MODES[mode], device)


def preload(mode: str, device: Device) -> None:
    """Imports what the mode would import at its first case, so that forked workers need not."""
    if mode != "compile" or not missing_compiler(device):
        for module in _LAZY_IMPORTS.get(mode, ()):
            importlib.import_module(module)


def _vector_module() -> Any:
    name = "torch._inductor.cpu_vec_isa"
    return importlib.import_module(name if importlib.util.find_spec(name) else "torch._inductor.codecache")


def _shorten_vector_probe() -> None:
    """To try each instruction set, inductor loads a small library in a new Python, after importing all of torch."""
    isa, library = _vector_module().VecISA, Path(torch.__file__).with_name("lib") / "libtorch.so"
    if isa._avx_py_load.startswith("\nimport torch\n"):
        isa._avx_py_load = _LOAD_TORCH.format(library=str(library)) + isa._avx_py_load.removeprefix(
            "\nimport torch"
        )


def vector_isa() -> str:
    """The instruction set that inductor picked for the CPU."""
    picked = _vector_module().pick_vec_isa()
    return str(picked) if picked else "none"
