"""`--npu-as-cpu`: lets a test that was written for an NPU run on the CPU, with no torch_npu."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from opmatrix_cell.npu.harness import npu_testing

# torch tells this from "cpu", so a move to it copies, as a move to an NPU would.
_ELSEWHERE = "cpu:0"
_is_compiling = getattr(torch.compiler, "is_compiling", lambda: False)  # from torch 2.3


def _redirected(value: Any) -> Any:
    is_npu = isinstance(value, str) and (value == "npu" or value.startswith("npu:"))
    if _is_compiling():
        # The tensors that dynamo traces with would keep the index, and then not mix with the others.
        return "cpu" if is_npu or (isinstance(value, torch.device) and value.type == "cpu") else value
    return _ELSEWHERE if is_npu else value


class NpuAsCpu(TorchFunctionMode):  # type: ignore[misc]
    """Dynamo traces through this, and finds its globals by the module's name."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        keywords = {name: _redirected(value) for name, value in (kwargs or {}).items()}
        return func(*[_redirected(value) for value in args], **keywords)


def _module(name: str, **content: Any) -> ModuleType:
    module = importlib.util.module_from_spec(importlib.machinery.ModuleSpec(name, None, is_package=True))
    vars(module).update(content)
    sys.modules[name] = module
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, module)
    return module


def _nothing(*_: Any, **__: Any) -> None:
    pass


def begin() -> None:
    """Whatever else a test wants of torch_npu is absent, and the test is then skipped."""
    _module("torch_npu", npu_format_cast=lambda tensor, _: tensor.clone())
    torch.npu = _module(
        "torch_npu.npu",
        is_available=lambda: True,
        device_count=lambda: 1,
        current_device=lambda: 0,
        get_device_name=lambda _=0: "the CPU",
        **dict.fromkeys(
            (
                "set_device",
                "synchronize",
                "empty_cache",
                "manual_seed",
                "manual_seed_all",
                "set_compile_mode",
            ),
            _nothing,
        ),
    )
    _module("torch_npu.testing")
    _module("torch_npu.testing.testcase", TestCase=npu_testing.TestCase, run_tests=npu_testing.run_tests)
    _module(
        "torch_npu.testing.common_utils",
        create_common_tensor=npu_testing.create_common_tensor,
        get_npu_device=npu_testing.get_npu_device,
    )
    torch.Tensor.npu = lambda tensor, *_, **__: tensor.to("npu")
    torch.nn.Module.npu = lambda module, *_, **__: module
    NpuAsCpu().__enter__()
