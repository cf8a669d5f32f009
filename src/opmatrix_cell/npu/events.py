"""Reads from torch's CPU profiler what torch_npu did. Its own warnings come only once per process."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

# The profiler's tree of calls. Its types are private to torch.
Event = Any

# torch_npu names each launch after its kernel. The others are CamelCase, as are these two that launch nothing.
_LEGACY = re.compile(r"(?!(Lazy)?InitAclops$)[A-Z][A-Za-z0-9]*")
_MOVES_DATA = re.compile(
    r"aclnn(InplaceCopy|Cast|InplaceZero|InplaceFillScalar)|legacy:(Identity|Cast|TransData)"
)
_TRANSFERS = ("aten::to", "aten::_to_copy", "aten::copy_", "aten::_copy_from")
_NO_ARITHMETIC = re.compile(
    r"aten::(to|_to_copy|copy_|contiguous|clone|item|is_nonzero|select|slice|view|reshape|expand\w*|empty\w*)"
)
_FLOAT64 = 7
_FORMAT_ARGUMENT = {"npu::npu_format_cast": 1, "npu::npu_format_cast_": 1, "npu::empty_with_format": 5}
_BASE_FORMATS = (-1, 0, 1, 2, 30)


@dataclass
class Activity:
    # In order of first launch. `cpu:` prefixes an operator that ran on the CPU.
    kernels: dict[str, None] = field(default_factory=dict)
    touched_npu: bool = False
    # The caller itself asked for an NPU tensor to become float64, or to take a private format.
    cast_to_float64: bool = False
    cast_to_format: bool = False

    @property
    def fell_back(self) -> bool:
        return any(kernel.startswith("cpu:") for kernel in self.kernels)


def read(roots: Iterable[Event]) -> Activity:
    activity = Activity()
    for root in roots:
        for event in _walk(root):
            devices = _devices(event)
            name = _kernel(event) or (_ran_on_cpu(event, devices) and f"cpu:{event.name.partition('::')[2]}")
            if name:
                activity.kernels[name] = None
            activity.touched_npu |= bool(name) or "npu" in devices
        if root.name == "aten::to":
            activity.cast_to_float64 |= _casts_to_float64(root)
        elif root.name in _FORMAT_ARGUMENT:
            wanted = _inputs(root)[_FORMAT_ARGUMENT[root.name]]
            activity.cast_to_format |= isinstance(wanted, int) and wanted not in _BASE_FORMATS
    return activity


def _walk(event: Event) -> Iterator[Event]:
    waiting = [event]
    while waiting:
        event = waiting.pop()
        yield event
        waiting += reversed(event.children)


def _inputs(event: Event) -> list[Any]:
    return getattr(event.extra_fields, "inputs", [])


def _devices(event: Event) -> list[str]:
    """Of its tensor arguments."""
    flat = (each for entry in _inputs(event) for each in (entry if isinstance(entry, list) else [entry]))
    return [entry.device.type for entry in flat if hasattr(entry, "device")]


def _kernel(event: Event) -> str:
    name: str = event.name
    if name.startswith("aclnn"):
        return name
    # Autograd's nodes and users' own labels are CamelCase too.
    fields = event.extra_fields
    if not _LEGACY.fullmatch(name) or fields.scope.name != "FUNCTION" or fields.sequence_number >= 0:
        return ""
    return f"atb:{name}" if name.endswith("Operation") else f"legacy:{name}"


def _copies(event: Event, to: str, source: str) -> bool:
    return any(each.name == "aten::copy_" and _devices(each) == [to, source] for each in _walk(event))


def _computes_on_npu(events: Iterable[Event]) -> bool:
    return any(not _MOVES_DATA.fullmatch(kernel) for kernel in filter(None, map(_kernel, events)))


def _ran_on_cpu(event: Event, devices: list[str]) -> bool:
    """Either the dispatcher fell back for want of a kernel, or the operator's own kernel uses the CPU."""
    if "::" not in event.name or event.name in _TRANSFERS:
        return False
    children = event.children
    if any(child.name == "aten::_to_cpu" for child in children):
        return True
    transfers = [child for child in children if child.name in _TRANSFERS and "npu" in devices]
    # A kernel may prepare a small argument on the CPU, and still do its work on the NPU.
    if not any(_copies(child, "cpu", "npu") for child in transfers) or _computes_on_npu(children):
        return False
    if any(
        set(_devices(child)) == {"cpu"} and not _NO_ARITHMETIC.fullmatch(child.name) for child in children
    ):
        return True
    # Some call torch's CPU code directly, which leaves no event but the way there and back.
    return any(_copies(child, "npu", "cpu") for child in transfers) and not _computes_on_npu(_walk(event))


def _casts_to_float64(event: Event) -> bool:
    """Wherever an overload of `to` has its dtype, no other argument can be 7."""
    source, *arguments = _inputs(event)
    if _devices(event)[:1] != ["npu"] or source.dtype == torch.float64 or _copies(event, "cpu", "npu"):
        return False
    return any(entry == _FLOAT64 or getattr(entry, "dtype", None) == torch.float64 for entry in arguments)
