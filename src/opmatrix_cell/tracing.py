"""Runs a user's script, and records the operators that it calls.

The profiler sees every level at once (linear, and the addmm behind it), in the backward pass too, and unlike
a dispatch or function mode it does not make torch take other paths.
"""

from __future__ import annotations

import json
import re
import runpy
import sys
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from opmatrix_cell.records import Trace, TracedCall

_MOST_SHAPES = 32
_DTYPES = {
    "bool": "bool",
    "unsigned char": "uint8",
    "signed char": "int8",
    "short int": "int16",
    "short": "int16",
    "int": "int32",
    "long int": "int64",
    "long": "int64",
    "c10::Half": "float16",
    "c10::BFloat16": "bfloat16",
    "float": "float32",
    "double": "float64",
    "c10::complex<float>": "complex64",
    "c10::complex<double>": "complex128",
}
# aten's names for what torch's documentation calls otherwise.
_PUBLIC_NAMES = {
    "to_copy": "to",
    "cross_entropy_loss": "cross_entropy",
    "nll_loss_nd": "nll_loss",
    "log_sigmoid": "logsigmoid",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "unique2": "unique",
    "constant_pad_nd": "pad",
    "grid_sampler": "grid_sample",
}
# Written in Python over other operators, so the profiler would see only their parts.
_COMPOSED = ("local_response_norm", "normalize", "softmin", "softsign", "tanhshrink")
# They allocate or look at metadata, and compute nothing.
_BOOKKEEPING = re.compile(
    r"empty.*|new_empty.*|detach|resolve_\w+|lift_fresh|alias|result_type|is_\w+|resize|set"
)


def public_name(event: str) -> str:
    """`aten::_foreach_add_` is `add`, and `aten::linalg_inv` is `linalg.inv`. Empty for what is no operator."""
    library, _, name = event.partition("::")
    if library not in ("aten", "npu", "atb"):
        return ""
    name = re.sub(r"^(?:foreach|native|safe|unsafe)_|_(?:backward|forward)(?:_data)?$", "", name.strip("_"))
    name = re.sub(r"^upsample_.*", "interpolate", _PUBLIC_NAMES.get(name, name))
    return "" if _BOOKKEEPING.fullmatch(name) else re.sub(r"^(linalg|fft|special)_", r"\1.", name)


def _with_context(events: list[Any]) -> Iterator[tuple[Any, bool, bool]]:
    """Each event, with whether it is part of a backward pass, and whether another operator called it."""
    unit = "ns" if events and hasattr(events[0], "start_ns") else "us"
    spans = [
        (e.start_thread_id(), getattr(e, f"start_{unit}")(), -getattr(e, f"duration_{unit}")(), n)
        for n, e in enumerate(events)
    ]
    ends = {"backward": (None, 0), "operator": (None, 0)}
    for thread, start, shortness, number in sorted(spans):
        event = events[number]
        inside = {kind: owner == thread and start < end for kind, (owner, end) in ends.items()}
        kind = (
            "backward"
            if event.name().startswith("autograd::engine")
            else "operator"
            if public_name(event.name())
            else ""
        )
        if kind and not inside[kind]:
            ends[kind] = (thread, start - shortness)
        yield event, inside["backward"], inside["operator"]


def summarise(events: list[Any]) -> list[TracedCall]:
    calls: dict[str, TracedCall] = {}
    for event, in_backward, is_nested in _with_context(events):
        op = public_name(event.name())
        if not op:
            continue
        call = calls.setdefault(op, TracedCall(op, []))
        tensors = [
            (_DTYPES[dtype], shape)
            for dtype, shape in zip(event.dtypes(), event.shapes())
            if dtype in _DTYPES
        ]
        # A Python number arrives as a 0-dim tensor of its own dtype, which is not the one computed in.
        dtypes = {dtype for place, (dtype, shape) in enumerate(tensors) if shape or not place}
        # The profiler gives no dtype for a list of tensors or for a new one, so every dtype has to count.
        call.dtypes = sorted({*call.dtypes, *(dtypes or [TracedCall.ANY_DTYPE])})
        shapes = [list(shape) for _, shape in tensors]
        if shapes and shapes not in call.shapes and len(call.shapes) < _MOST_SHAPES:
            call.shapes.append(shapes)
        call.backward += in_backward
        call.forward += not in_backward
        call.direct = call.direct or not is_nested
    return [calls[op] for op in sorted(calls)]


def main(command: list[str], device: str, output: str) -> None:
    if device == "npu":
        import torch_npu  # noqa: F401
    for name in _COMPOSED:
        labelled = torch.autograd.profiler.record_function(f"aten::{name}")
        setattr(torch.nn.functional, name, labelled(getattr(torch.nn.functional, name)))
    sys.argv[:] = command
    sys.path.insert(0, str(Path(command[0]).resolve().parent))
    with torch.autograd.profiler.profile(record_shapes=True, use_kineto=True) as profile:
        try:
            runpy.run_path(command[0], run_name="__main__")
        except SystemExit as end:
            if end.code:
                raise
    trace = Trace(summarise(profile.kineto_results.events()), str(torch.__version__))
    lines = ",\n".join(json.dumps(asdict(call)) for call in trace.calls)
    Path(output).write_text(f'{{"torch": {json.dumps(trace.torch)}, "calls": [\n{lines}\n]}}\n')
