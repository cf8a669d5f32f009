"""Between host arrays and tensors. Only copies and views are used, so no other kernel can take the blame."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import Any, Callable, NamedTuple

import numpy as np
import torch

from opmatrix_cell.ops.dtypes import ALL, HOST, Array

# Fills memory that a kernel has yet to write, or must leave alone. It is not a valid bool.
SENTINEL = 0x5B
TORCH_DTYPES = {name: getattr(torch, name) for name in ALL}


class Input(NamedTuple):
    name: str
    # In logical order. None of its bytes depend on the layout.
    values: Array
    dtype: str
    layout: str = "contiguous"
    requires_grad: bool = False


class Placed(NamedTuple):
    """An input on its device, and the whole allocation that it is a view of."""

    tensor: Any
    memory: Any
    original: bytes


def namespace(source: str) -> dict[str, Any]:
    names = {"torch": torch, "F": torch.nn.functional}
    if "torch_npu." in source:
        import torch_npu

        names["torch_npu"] = torch_npu
    return names


@lru_cache(maxsize=4096)
def function(source: str, names: tuple[str, ...]) -> Callable[..., Any]:
    made: Callable[..., Any] = eval(f"lambda {', '.join(names)}: {source}", namespace(source))
    return made


def flatten(result: Any) -> list[Any]:
    if isinstance(result, (tuple, list)):
        return [tensor for entry in result for tensor in flatten(entry)]
    return [result]


def geometry(shape: tuple[int, ...], layout: str) -> tuple[tuple[int, ...], int, int]:
    """The strides, the offset and the size of the allocation, in elements."""
    order = list(range(len(shape)))
    if layout == "transposed":
        order.reverse()
    elif layout == "channels-last" and len(shape) >= 4:
        order.append(order.pop(1))
    repeated = {"expanded": order[:1], "constant": order}.get(layout, [])
    offset = {"strided": 3, "unaligned": 1}.get(layout, 0)
    strides, span = [0] * len(shape), 2 if layout == "strided" else 1
    for dimension in reversed(order):
        if dimension not in repeated:
            strides[dimension] = span
            span = span * max(shape[dimension], 1) + (layout == "strided")
    return tuple(strides), offset, offset + span


def sentinels(shape: tuple[int, ...], dtype: str) -> Array:
    values = np.empty(shape, HOST[dtype])
    values.reshape(-1).view(np.uint8).fill(SENTINEL)
    return values


def window(memory: Array, shape: tuple[int, ...], strides: tuple[int, ...], offset: int) -> Array:
    size = memory.itemsize
    return np.ndarray(shape, memory.dtype, memory, offset * size, [stride * size for stride in strides])


def allocation(entry: Input) -> Array:
    """The bytes to copy to the device, typed as NumPy can hold them."""
    values = entry.values.conj() if entry.layout == "conjugated" else entry.values
    if entry.layout in ("contiguous", "conjugated"):
        memory = np.array(values, order="C")
    else:
        strides, offset, size = geometry(values.shape, entry.layout)
        memory = sentinels((size,), entry.dtype)
        window(memory, values.shape, strides, offset)[...] = values
    if entry.dtype == "bfloat16":
        return (memory.reshape(-1).view(np.int32) >> 16).astype(np.int16).reshape(memory.shape)
    return memory


def place(entry: Input, device_type: str) -> Placed:
    host = allocation(entry)
    original = host.tobytes()
    # NumPy's strides for an empty array differ between its versions.
    memory = torch.from_numpy(host) if host.size else torch.empty(host.shape, dtype=TORCH_DTYPES[entry.dtype])
    if entry.dtype == "bfloat16":
        memory = memory.view(torch.bfloat16)
    if device_type != "cpu":
        memory = memory.to(device_type)
    tensor = memory
    if entry.layout == "conjugated":
        tensor = memory.conj()
    elif entry.layout != "contiguous":
        strides, offset, _ = geometry(entry.values.shape, entry.layout)
        tensor = memory.as_strided(entry.values.shape, strides, offset).detach()
    if entry.requires_grad:
        tensor = tensor.detach().requires_grad_()
    return Placed(tensor, memory, original)


def stored(tensor: Any) -> Array:
    """A tensor's elements on the host, bit for bit."""
    if tensor.requires_grad:
        tensor = tensor.detach()
    if tensor._is_zerotensor():  # a gradient of zeros, with no memory behind it
        tensor = torch.zeros(tensor.shape, dtype=tensor.dtype)
    if not tensor.is_cpu:
        if tensor.is_contiguous():
            tensor = tensor.cpu()
        else:
            # Copying a view would first run a kernel to pack it.
            shape, strides = tensor.shape, tensor.stride()
            span = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides))
            tensor = tensor.as_strided((span,), (1,)).cpu().as_strided(shape, strides)
    if tensor.dtype is torch.bfloat16:
        tensor = tensor.view(torch.int16)
    values: Array = tensor.numpy(force=True)
    return values


def fetch(tensor: Any) -> Array:
    values = stored(tensor)
    if tensor.dtype is torch.bfloat16:
        return np.asarray(values.astype(np.int32) << 16, dtype=np.int32).view(np.float32)
    # As bytes, so that a sentinel is not taken for True.
    return values.view(np.uint8) if tensor.dtype is torch.bool else values


def spoil_free_memory(shapes: list[tuple[tuple[int, ...], str]], device_type: str) -> None:
    """An allocator hands out what was freed last, which might still hold an earlier right answer."""
    sizes = (math.prod(shape) * TORCH_DTYPES[dtype].itemsize for shape, dtype in shapes)
    held = [torch.full((size,), SENTINEL, dtype=torch.uint8).to(device_type) for size in sizes]
    held.clear()


def on_cpu(source: str, arguments: dict[str, Array]) -> list[Array]:
    """The stand-in for a reference that NumPy cannot express: the same call on the widened values."""
    given = [torch.from_numpy(np.array(values)) for values in arguments.values()]
    return [fetch(tensor) for tensor in flatten(function(source, tuple(arguments))(*given))]
