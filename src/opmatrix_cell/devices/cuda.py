"""An NVIDIA GPU."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch

from opmatrix_cell.devices.base import Device, Observation
from opmatrix_cell.records import Loaded, Status


class Cuda(Device):
    type = "cuda"

    def start(self) -> None:
        torch.cuda.init()
        # TF32 keeps ten bits of a float32 case's inputs, and convolutions use it by default.
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cuda.matmul.allow_tf32 = False

    def describe(self) -> Loaded:
        return replace(super().describe(), soc=torch.cuda.get_device_name())

    def synchronize(self) -> None:
        torch.cuda.synchronize()

    @contextmanager
    def observe(self) -> Iterator[Observation]:
        yield Observation()
        self.synchronize()

    def diagnose(self, error: BaseException) -> tuple[Status, str]:
        status, message = super().diagnose(error)
        return ("missing" if isinstance(error, torch.cuda.OutOfMemoryError) else status), message
