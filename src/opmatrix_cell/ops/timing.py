"""Seconds per call of a case that has passed."""

from __future__ import annotations

import time

from opmatrix_cell.devices import Device
from opmatrix_cell.ops import tensors
from opmatrix_cell.ops.trial import Trial

_ROUNDS = 7
_SHORTEST_ROUND = 0.002


def rounds(trial: Trial, device: Device) -> tuple[float, ...]:
    call = tensors.function(trial.source, trial.names)
    arguments = [tensors.place(entry, device.type).tensor for entry in trial.inputs]

    def timed(calls: int) -> float:
        device.synchronize()
        started = time.perf_counter()
        for _ in range(calls):
            call(*arguments)
        device.synchronize()
        return time.perf_counter() - started

    # Finding the number of calls is the warm-up.
    calls = 1
    timed(calls)
    while timed(calls) < _SHORTEST_ROUND:
        calls *= 2
    return tuple(timed(calls) / calls for _ in range(_ROUNDS))
