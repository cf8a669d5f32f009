"""Runs torch's CPU profiler around a block."""

from __future__ import annotations

import functools
import sys
import warnings
from collections.abc import Callable
from typing import Any

import torch

from opmatrix_cell.npu import events

# Where each profiler begins. A thread can have only one, so ours must stop first.
_PROFILERS = {
    "torch.autograd.profiler": "_prepare_profiler",
    "torch_npu.profiler.profiler_interface": "_init_profiler",
}


class Recorder:
    def __init__(self) -> None:
        self._profile: Any = None
        self._roots: list[events.Event] = []
        # The block started a profiler of its own, and the rest of it was not recorded.
        self.gave_way = False
        for module, name in _PROFILERS.items():
            if start := getattr(sys.modules.get(module), name, None):
                setattr(sys.modules[module], name, self._giving_way(start))

    def start(self) -> None:
        self._roots, self.gave_way = [], False
        profile = torch.autograd.profiler.profile(record_shapes=True, use_kineto=True)
        self._profile = profile.__enter__()

    def finish(self) -> events.Activity:
        self._stop()
        roots, self._roots = self._roots, []
        return events.read(roots)

    def _stop(self) -> None:
        profile, self._profile = self._profile, None
        if profile is not None:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                profile.__exit__(None, None, None)
            self._roots = profile.kineto_results.experimental_event_tree()

    def _giving_way(self, start: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(start)
        def wrapper(*arguments: Any, **keywords: Any) -> Any:
            self.gave_way |= self._profile is not None
            self._stop()
            return start(*arguments, **keywords)

        return wrapper
