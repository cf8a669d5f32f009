"""Readies a process for test files that were written for Ascend, with an NPU or without one."""

from __future__ import annotations

import importlib.util
import os
import re
import sys
from importlib.machinery import ModuleSpec
from pathlib import Path

from opmatrix_cell.npu import rehearsal
from opmatrix_cell.records import Settings

_HARNESSES = ("testutils", "op_test")
_NEEDS_NPU = re.compile(
    r"(import of|No module named|cannot import name '\w+' from|module) '?torch_(npu|atb)\b"
    r"|has no attribute '(is_)?npu'|at start of device string: npu|'_OpNamespace' '(npu|atb)' object"
)


class _Harnesses:
    """The last finder, so it is asked only for a module that the user's own path lacks."""

    def __init__(self, folder: Path) -> None:
        self._folders = (folder, Path(__file__).with_name("harness"))

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in _HARNESSES:
            return None
        file = next(path for folder in self._folders if (path := folder / f"{name}.py").exists())
        return importlib.util.spec_from_file_location(name, file)


def prepare(path: str, settings: Settings) -> None:
    # A script finds the modules beside it, which pytest's import modes do not all ensure.
    sys.meta_path.append(_Harnesses(Path(path) if Path(path).is_dir() else Path(path).parent))
    if settings.device == "npu":
        # A worker sees only the device that it holds, as number 0.
        for variable in ("SET_NPU_DEVICE", "MKI_NPU_DEVICE"):
            os.environ.pop(variable, None)
        return
    # As if they were not installed: the real ones need CANN, and a portable test may then carry on without.
    sys.modules.update(dict.fromkeys(("torch_npu", "torch_atb")))  # type: ignore[arg-type]
    if settings.npu_as_cpu:
        rehearsal.begin()


def lacks_npu(cause: str, settings: Settings) -> str:
    """The reason to skip, where this failure came of having no NPU."""
    cause = cause.partition("\n")[0]
    if settings.device == "npu" or not _NEEDS_NPU.search(cause):
        return ""
    if settings.npu_as_cpu:
        return f"needs an NPU, since --npu-as-cpu does not imitate all that it uses\n{cause}"
    return f"needs an NPU, and this cell runs on {settings.device}; --npu-as-cpu rehearses it on the CPU"


def is_imported_helper(item: object) -> bool:
    """torch_npu's harness has a function named as a test, and pytest collects it from each file that imports it."""
    function, harness = getattr(item, "function", None), sys.modules.get("torch_npu.testing.common_utils")
    return function is not None and function is getattr(harness, "test_2args_broadcast", None)
