"""Collecting this file gives one group for each of PyTorch's OpInfos."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pytest

from opmatrix_cell.devices import Device
from opmatrix_cell.ops.check import CPU_FLOAT64
from opmatrix_cell.ops.collect import PlainGroup, is_selected, settings_of
from opmatrix_cell.ops.opinfo import samples, verdict
from opmatrix_cell.records import Result


class OpInfoFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        settings = settings_of(self.config)
        for op, info in samples.database().items():
            if is_selected(op, settings):
                yield OpInfoGroup.from_parent(self, name=f"{op}/eager", op=op, info=info)


class OpInfoGroup(PlainGroup):
    mode = "eager"
    varies = True

    def __init__(self, *, op: str, info: Any, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.op, self.info = op, info

    def _sample(self, case: str) -> samples.Sample:
        return samples.samples_of(self.info)[case.rpartition("/")[2]]

    def case_ids(self) -> list[str]:
        return [
            f"{self.op}/eager/{samples.dtype_of(self.info)}/{name}" for name in samples.samples_of(self.info)
        ]

    def inputs_hash(self, case: str) -> str:
        return samples.inputs_hash(self._sample(case))

    def check(self, case: str, device: Device) -> Result:
        result = Result(case, "missing", inputs=self.inputs_hash(case), reference=CPU_FLOAT64)
        reason = device.declines(samples.dtype_of(self.info))
        if reason:
            result.status, result.message = "unsupported", reason
            return result
        try:
            with np.errstate(all="ignore"):
                verdict.judge(result, self.info, self._sample(case), device)
        except Exception as error:
            result.status, result.message = device.diagnose(error)
        return result
