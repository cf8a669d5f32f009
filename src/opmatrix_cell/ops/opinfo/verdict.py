"""An OpInfo sample on a device, against the same call on the CPU in float64."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from opmatrix_cell.devices import Device
from opmatrix_cell.ops import compare, tensors
from opmatrix_cell.ops.dtypes import INEXACT, Array
from opmatrix_cell.ops.opinfo.samples import Sample, mapped, signature
from opmatrix_cell.ops.tolerance import FACTORED, Expected, allowance
from opmatrix_cell.records import Result

_WIDER = {torch.float32: torch.float64, torch.complex64: torch.complex128}
# Their factors have a free sign, phase or order, which may differ between two right answers.
_NOT_UNIQUE = ("svd", "eig", "eigh", "eigvals", "qr", "geqrf", "svd_lowrank", "pca_lowrank")


class _SeesRandomness(TorchDispatchMode):  # type: ignore[misc]
    seen = False

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # Fused attention carries the tag for the sake of a dropout that the CPU's kernel refuses.
        self.seen |= torch.Tag.nondeterministic_seeded in function.tags and "attention" not in str(function)
        return function(*args, **(kwargs or {}))


def _copied(sample: Sample, device_type: str, widen: bool = False, nudge: float = 0.0) -> Sample:
    """Each tensor keeps its strides and offset. `nudge` moves each float by up to that share."""

    def copy(value: Any) -> Any:
        if isinstance(value, torch.dtype) and widen:
            return _WIDER.get(value, value)
        if not torch.is_tensor(value):
            return device_type if isinstance(value, (str, torch.device)) and str(value) == "cpu" else value
        dtype = _WIDER.get(value.dtype, value.dtype) if widen else value.dtype
        if value.layout != torch.strided or value.is_conj():
            return value.to(device_type, dtype, copy=True)
        size = value.untyped_storage().nbytes() // value.element_size()
        memory = value.as_strided((size,), (1,), 0).to(dtype, copy=True)
        if nudge and value.dtype in _WIDER:
            memory *= 1 + nudge * torch.arange(size, dtype=torch.float64).square().cos()
        return memory.to(device_type).as_strided(value.shape, value.stride(), value.storage_offset())

    copied: Sample = mapped(sample, copy)
    return copied


def _call(info: Any, sample: Sample) -> list[Any]:
    return [output for output in tensors.flatten(info.op(*sample[0], **sample[1])) if output is not None]


def _values(output: Any) -> Array:
    if not torch.is_tensor(output):
        return np.asarray(output)
    return tensors.fetch(
        output.cpu().to(torch.complex64) if output.dtype == torch.complex32 else output.to_dense()
    )


def _expected(exact: Any, nudged: Any, narrow: Any, least_scale: float) -> Expected:
    values, moved = _values(exact), _values(nudged)
    moved = moved if moved.shape == values.shape else values
    dtype = signature(getattr(narrow, "dtype", "float32")).replace("complex32", "float16")
    if values.dtype.kind not in "fc" or dtype not in INEXACT:
        return Expected(values, dtype, undefined=moved != values)
    largest = np.abs(values).max(initial=least_scale, where=np.isfinite(values))
    # The samples take no care over conditioning, so what a rounding of the inputs does is allowed too.
    sensitivity = np.nan_to_num(np.abs(moved - values), posinf=0)
    tolerance = allowance(FACTORED, dtype, np.full(values.shape, largest)) + 16 * sensitivity
    return Expected(values, dtype, tolerance, undefined=np.isfinite(moved) != np.isfinite(values))


def _reference(info: Any, sample: Sample, device: Device) -> tuple[list[Expected], list[Any]] | str:
    """What is expected and the CPU's outputs at the sample's own dtype, or why there is no reference."""
    if getattr(info, "has_nondeterministic_output", False) or "empty" in info.name:
        return "its output is not defined"
    if info.name.rpartition(".")[2] in _NOT_UNIQUE:
        return "more than one answer is right"
    wide = _copied(sample, "cpu", widen=True)
    if device.type == "cpu" and signature(wide) == signature(sample):
        return "with no float32 input, the CPU would be its own reference"
    try:
        with _SeesRandomness() as randomness:
            exact = _call(info, wide)
    except Exception as error:
        return f"the CPU does not run it in float64: {error}"
    if randomness.seen:
        return "its output is random"
    try:
        nudged = _call(info, _copied(sample, "cpu", widen=True, nudge=2.0**-23))
    except RuntimeError:  # the nudge left the operator's domain
        nudged = exact
    narrow = _call(info, _copied(sample, "cpu"))
    # A window is made from constants near 1 that cancel at its ends, and has no input to nudge.
    least_scale = float(not any(map(torch.is_tensor, tensors.flatten(sample[0]))))
    return [_expected(*outputs, least_scale) for outputs in zip(exact, nudged, narrow)], narrow


def _fault(output: Any, expected: Expected, on_cpu: Any, device: Device) -> tuple[float, str, str]:
    """The error, what is wrong if anything, and the details."""
    if torch.is_tensor(on_cpu):
        if output.dtype != on_cpu.dtype:
            return compare.WORST, "dtype of", f"found {output.dtype}, expected {on_cpu.dtype}"
        if output.device.type != device.type:
            return compare.WORST, "device of", f"found {output.device.type}, expected {device.type}"
    found = _values(output)
    if found.shape != expected.values.shape:
        return compare.WORST, "shape of", f"found {found.shape}, expected {expected.values.shape}"
    error = compare.worst_error(found, expected)
    return (error, "values in", compare.describe(found, expected, {})) if error > 1 else (error, "", "")


def judge(result: Result, info: Any, sample: Sample, device: Device) -> None:
    """Fills in the result. Raises what the call raises."""
    reference = _reference(info, sample, device)
    if isinstance(reference, str):
        result.status, result.message = "skipped", reference
        return
    expected, on_cpu = reference
    placed = _copied(sample, device.type)
    with device.observe() as seen:
        outputs = _call(info, placed)
    result.kernels, result.status = seen.kernels, "fail"
    call = f"{info.name}{signature(sample)}"
    if len(outputs) != len(expected):
        result.error, result.message = compare.WORST, f"wrong number of outputs\n{call}"
        return
    for number, parts in enumerate(zip(outputs, expected, on_cpu)):
        error, what, detail = _fault(*parts, device)
        result.error = max(result.error, error)
        if what:
            result.message = f"wrong {what} output {number}\n{call}\n{detail}"
            return
    result.status = "fallback" if seen.fell_back else "pass"
