"""An Ascend NPU, through torch_npu."""

from __future__ import annotations

import importlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property

import torch

from opmatrix_cell.devices.base import Device, Observation
from opmatrix_cell.npu import formats
from opmatrix_cell.npu.loaded import with_ascend
from opmatrix_cell.npu.logs import Logs
from opmatrix_cell.npu.recorder import Recorder
from opmatrix_cell.npu.signatures import QUEUED, Declined, headline, signature_of
from opmatrix_cell.npu.socs import soc_named
from opmatrix_cell.records import Loaded, Mode, Status

_NARROWED = "torch_npu gave float32 where float64 was asked for"
_FALLBACK_WARNING = re.compile(r"run(ning)? on (the )?CPU")


class Npu(Device):
    type = "npu"
    _is_poisoned = False

    @property
    def modes(self) -> tuple[Mode, ...]:
        return (*super().modes, "format", "atb") if self.settings.atb else (*super().modes, "format")

    def load(self) -> None:
        importlib.import_module("torch_npu")

    def count(self) -> int:
        # A child of a process that has started the device hangs at its first kernel. Counting starts nothing.
        self.load()
        return int(torch.npu.device_count())

    def start(self) -> None:
        import torch_npu

        torch.npu.set_device(0)
        # HF32 rounds a float32 case's inputs, and convolutions use it by default.
        torch.npu.conv.allow_hf32 = False
        torch.npu.matmul.allow_hf32 = False
        self.saturates = not torch_npu.npu.utils.is_support_inf_nan()
        self._declined = _declined_dtypes()
        formats.users_choice.watch()
        self._recorder, self._logs = Recorder(), Logs()
        self._logs.mark()

    def check_floor(self) -> None:
        seen = Observation()
        try:
            with self.observe() as seen:
                super().check_floor()
        finally:
            # Without the package some operators still compile, and the rest would each be a finding.
            if "legacy:Add" in seen.kernels and torch.npu.is_jit_compile_false():
                raise RuntimeError(
                    "this CANN has no aclnn kernel for add, so its operator package is missing. "
                    f"Install the one for {torch.npu.get_device_name(0)} (`kernels` to 8.3, `ops` from 8.5)."
                )
        if seen.fell_back or not seen.kernels:
            raise RuntimeError(f"add, matmul and cast were not seen to run on the NPU: {list(seen.kernels)}")

    def describe(self) -> Loaded:
        return with_ascend(super().describe())

    def synchronize(self) -> None:
        torch.npu.synchronize()

    def declines(self, dtype: str) -> str:
        return self._declined.get(dtype, "")

    @contextmanager
    def observe(self) -> Iterator[Observation]:
        seen = Observation()
        self._recorder.start()
        try:
            yield seen
            self.synchronize()
        finally:
            activity = self._recorder.finish()
            seen.kernels, seen.fell_back = tuple(activity.kernels), activity.fell_back
        seen.idle = not activity.touched_npu and not self._recorder.gave_way
        if self._recorder.gave_way:
            seen.fell_back |= bool(_FALLBACK_WARNING.search(self._logs.output()))
            seen.remark = (
                "it ran a profiler of its own, so only an operator's first CPU fallback could be seen"
            )
        if activity.cast_to_format and not formats.are_allowed():
            if formats.users_choice.turned_off:
                seen.remark = "it turned private formats off, so its tensors kept the base format"
            else:
                seen.dropped_format = True
        if activity.cast_to_float64 and self._narrows_float64:
            raise Declined(_NARROWED)

    @cached_property
    def _narrows_float64(self) -> bool:
        return bool(torch.ones(1).to(self.type).double().dtype != torch.float64)

    def diagnose(self, error: BaseException) -> tuple[Status, str]:
        if isinstance(error, Declined):
            return "unsupported", str(error)
        status, message = super().diagnose(error)
        # The queue's thread prints the cause, and the caller is told only that there was one.
        queued = bool(re.search(QUEUED.pattern, message))
        output = self._logs.output() if queued else ""
        if signature := signature_of(f"{message}\n{output}"):
            self._is_poisoned |= queued or signature.poisons
            status, message = signature.status, f"{headline(signature, str(error))}\n{message}"
        sections = {"Standard error": output, "plog": self._logs.plog_errors()}
        return status, message + "".join(f"\n\n{title}:\n{text}" for title, text in sections.items() if text)

    def is_healthy(self) -> bool:
        healthy = not self._is_poisoned and super().is_healthy()
        self._logs.mark()
        return healthy


def _declined_dtypes() -> dict[str, str]:
    name, declined = torch.npu.get_device_name(0), {}
    if not soc_named(name).has_bfloat16:
        declined["bfloat16"] = f"{name} has no bfloat16"
    if torch.ones(1, dtype=torch.float64).to("npu").dtype != torch.float64:
        declined["float64"] = _NARROWED
    return declined
