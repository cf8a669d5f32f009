"""A call that is ready to run, and the judging of what it did."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from opmatrix_cell.devices import Device
from opmatrix_cell.ops import compare, tensors
from opmatrix_cell.ops.dtypes import LIMITS
from opmatrix_cell.ops.tensors import Input, Placed
from opmatrix_cell.ops.tolerance import Expected
from opmatrix_cell.records import Status


@dataclass
class Trial:
    # A Python expression over the inputs' names.
    source: str
    inputs: list[Input]
    expected: list[Expected]
    # The inputs that receive the outputs, in order.
    written: tuple[str, ...] = ()
    is_elementwise: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(entry.name for entry in self.inputs)

    def describe(self) -> str:
        described = (
            f"{entry.name}: {entry.dtype}{list(entry.values.shape)}"
            + ("" if entry.layout == "contiguous" else f" {entry.layout}")
            for entry in self.inputs
        )
        return f"{self.source} with {', '.join(described) or 'no tensors'}"

    def obstacle(self, device: Device) -> tuple[Status, str] | None:
        """Why the device cannot be asked this at all."""
        for dtype in dict.fromkeys([e.dtype for e in self.inputs] + [e.dtype for e in self.expected]):
            reason = device.declines(dtype)
            if reason:
                return "unsupported", reason
        if device.saturates and (
            "float('" in self.source or not all(np.isfinite(entry.values).all() for entry in self.inputs)
        ):
            return "skipped", "this device saturates, and has no infinity or NaN to take as input"
        return None

    def judge(self, result: Any, placed: Sequence[Placed], device: Device) -> tuple[float, str]:
        """The worst error, and what was wrong, if anything."""
        outputs = tensors.flatten(result)
        if len(outputs) != len(self.expected):
            return self._wrong("wrong number of outputs", f"found {len(outputs)}, not {len(self.expected)}")
        if self.written:
            buffers = [placed[self.names.index(name)].tensor for name in self.written]
            if any(output is not buffer for output, buffer in zip(outputs, buffers)):
                return self._wrong("the result is not the tensor that was to be written")
        worst = 0.0
        for number, (output, expected) in enumerate(zip(outputs, self.expected)):
            for what, found, wanted in _properties(output, expected, device):
                if found != wanted:
                    return self._wrong(
                        f"wrong {what} of output {number}", f"found {found}, expected {wanted}"
                    )
            if device.saturates:
                expected = _saturated(expected)
            values = tensors.fetch(output)
            worst = max(worst, compare.worst_error(values, expected))
            if worst > 1:
                return self._wrong(f"wrong values in output {number}", self._detail(values, expected), worst)
        for entry, where in zip(self.inputs, placed):
            if entry.name not in self.written:
                if tensors.stored(where.memory).tobytes() != where.original:
                    return self._wrong("an input was changed", f"{entry.name} differs after the call")
            elif entry.layout == "strided" and _gaps_changed(entry, where):
                return self._wrong("memory outside the output was changed", f"in the gaps of {entry.name}")
        return worst, ""

    def _detail(self, values: Any, expected: Expected) -> str:
        aligned = self.is_elementwise and all(entry.values.size <= values.size for entry in self.inputs)
        beside = {entry.name: entry.values for entry in self.inputs if aligned and entry.name[:3] != "out"}
        return compare.describe(values, expected, beside)

    def _wrong(self, cause: str, detail: str = "", error: float = compare.WORST) -> tuple[float, str]:
        return error, f"{cause}\n{self.describe()}\n{detail}".rstrip()


def _properties(output: Any, expected: Expected, device: Device) -> Sequence[tuple[str, object, object]]:
    if not isinstance(output, torch.Tensor):
        return (("type", type(output).__name__, "Tensor"),)
    return (
        ("device", output.device.type, device.type),
        ("dtype", output.dtype, tensors.TORCH_DTYPES[expected.dtype]),
        ("shape", tuple(output.shape), expected.values.shape),
    )


def _saturated(expected: Expected) -> Expected:
    if expected.values.dtype.kind != "f":
        return expected
    largest = LIMITS[expected.dtype].largest
    undefined = np.isnan(expected.values) | (False if expected.undefined is None else expected.undefined)
    values = np.clip(expected.values, -largest, largest)
    tolerance = expected.tolerance
    if tolerance is not None:
        tolerance = np.where(values == expected.values, tolerance, largest * LIMITS[expected.dtype].eps)
    return replace(expected, values=values, tolerance=tolerance, undefined=undefined)


def _gaps_changed(entry: Input, where: Placed) -> bool:
    after = np.array(tensors.stored(where.memory))
    before = np.frombuffer(where.original, after.dtype).copy()
    strides, offset, _ = tensors.geometry(entry.values.shape, entry.layout)
    for memory in (before, after):
        tensors.window(memory, entry.values.shape, strides, offset)[...] = 0
    return before.tobytes() != after.tobytes()
