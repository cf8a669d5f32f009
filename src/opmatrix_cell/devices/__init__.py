"""The devices that cases run on."""

from __future__ import annotations

from opmatrix_cell.devices.base import Device, Observation
from opmatrix_cell.devices.cuda import Cuda
from opmatrix_cell.devices.npu import Npu
from opmatrix_cell.records import Settings

__all__ = ["Device", "Observation", "device_for"]


def device_for(settings: Settings) -> Device:
    """The device is not touched until its `start` is called."""
    kinds: dict[str, type[Device]] = {"cpu": Device, "cuda": Cuda, "npu": Npu}
    return kinds[settings.device](settings)
