"""Running a case on a device, from its inputs to its result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opmatrix_cell.devices import Device, Observation
from opmatrix_cell.ops import compiled, tensors, timing
from opmatrix_cell.ops.cases import Case
from opmatrix_cell.ops.modes import MODES, Mode
from opmatrix_cell.ops.tensors import Placed
from opmatrix_cell.ops.trial import Trial
from opmatrix_cell.records import Result

CPU_FLOAT64 = "torch on the CPU in float64"
_NARROW = ("float16", "bfloat16", "float32", "complex64")


def _blank(case: Case) -> Result:
    reference = "" if case.form.reference else CPU_FLOAT64
    return Result(case.id, "missing", inputs=case.inputs_hash(), reference=reference)


def _lacks_reference(case: Case, result: Result, device: Device) -> bool:
    if result.reference and device.type == "cpu" and case.computed_in not in _NARROW:
        result.status, result.message = "skipped", "the CPU would be its own reference in this dtype"
    return result.status == "skipped"


def _blame_transfer(result: Result, what: str, error: Exception, device: Device) -> None:
    """The operator had no part in this, so it gets no verdict, unless the stack declines the tensor."""
    status, message = device.diagnose(error)
    result.status = "unsupported" if status == "unsupported" else "missing"
    result.message = f"{what}: {message}"


def _conclude(
    result: Result, trial: Trial, outputs: Any, placed: Sequence[Placed], seen: Observation, device: Device
) -> None:
    try:
        result.error, result.message = trial.judge(outputs, placed, device)
    except RuntimeError as error:
        _blame_transfer(result, "could not read the outputs back", error, device)
    else:
        result.status = "fail" if result.message else "fallback" if seen.fell_back else "pass"


def run_trial(result: Result, trial: Trial, mode: Mode, device: Device) -> None:
    """Fills in the result."""
    obstacle = trial.obstacle(device)
    if obstacle:
        result.status, result.message = obstacle
        return
    try:
        placed = mode.place(trial, device)
        if not trial.written:
            tensors.spoil_free_memory([(e.values.shape, e.dtype) for e in trial.expected], device.type)
    except Exception as error:
        _blame_transfer(result, "could not place the inputs", error, device)
        return
    seen = Observation()
    try:
        with device.observe() as seen:
            outputs, kernels = mode.call(trial, [entry.tensor for entry in placed])
    except Exception as error:
        result.kernels = seen.kernels
        result.status, message = device.diagnose(error)
        if isinstance(error, AttributeError) and str(error).startswith("module 'torch"):
            result.status = "unsupported"
        cause, _, rest = message.partition("\n")
        result.message = f"{cause}\n{trial.describe()}\n{rest}".rstrip()
        return
    result.kernels = kernels + seen.kernels
    _conclude(result, trial, outputs, placed, seen, device)


def check(case: Case, mode: Mode, device: Device) -> Result:
    result = _blank(case)
    if _lacks_reference(case, result, device):
        return result
    with np.errstate(all="ignore"):
        try:
            trial = mode.trial(case)
        except Exception as error:
            result.message = f"the reference raised {type(error).__name__}: {error}"
            return result
        run_trial(result, trial, mode, device)
    if device.settings.timing and case.variant.timed and (mode.name, result.status) == ("eager", "pass"):
        result.timings = timing.rounds(trial, device)
    return result


def check_compiled(cases: Sequence[Case], device: Device) -> list[Result]:
    """The cases as one graph. Raises if it cannot be run."""
    mode = MODES["compile"]
    results, runnable = [_blank(case) for case in cases], []
    with np.errstate(all="ignore"):
        for case, result in zip(cases, results):
            trial = mode.trial(case)
            obstacle = trial.obstacle(device)
            if obstacle:
                result.status, result.message = obstacle
            elif not _lacks_reference(case, result, device):
                runnable.append((result, trial, mode.place(trial, device)))
        if not runnable:
            return results
        trials = [trial for _, trial, _ in runnable]
        tensors.spoil_free_memory(
            [(e.values.shape, e.dtype) for t in trials for e in t.expected], device.type
        )
        with device.observe() as seen:
            ran = compiled.run(trials, [[entry.tensor for entry in placed] for _, _, placed in runnable])
        for (result, trial, placed), (outputs, kernels) in zip(runnable, ran):
            result.kernels = kernels
            _conclude(result, trial, outputs, placed, seen, device)
    return results
