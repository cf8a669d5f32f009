"""Convolution, pooling and resampling, in one to three dimensions."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from opmatrix_cell.ops import (
    CHAINED,
    FACTORED,
    FLOATS,
    SUMMED,
    Array,
    Output,
    operator,
)
from opmatrix_suite.common import fixed

SPACE = {1: "w", 2: "h w", 3: "d h w"}
KERNEL = {1: "3", 2: "2 3", 3: "2 1 3"}
LARGE = {1: {"c": 16, "w": 300}, 2: {"c": 8, "h": 24, "w": 25}, 3: {"c": 4, "d": 8, "h": 9, "w": 20}}


def last(slices: Iterable[slice]) -> Any:
    """An index into the last dimensions."""
    return (..., *slices)


def windows(
    x: Array,
    kernel: tuple[int, ...],
    stride: int,
    padding: int,
    dilation: int = 1,
    fill: float = 0,
    after: int = 0,
) -> Array:
    """Batch, channel, the output's dimensions, then the kernel's."""
    rank = len(kernel)
    if padding or after:
        padded = np.full((*x.shape[:2], *(size + 2 * padding + after for size in x.shape[2:])), fill, x.dtype)
        padded[last(slice(padding, padding + size) for size in x.shape[2:])] = x
        x = padded
    spans = tuple((size - 1) * dilation + 1 for size in kernel)
    views = sliding_window_view(x, spans, tuple(range(2, 2 + rank)))
    picked: Array = views[last([slice(None, None, stride)] * rank + [slice(None, None, dilation)] * rank)]
    return picked


def conv(
    x: Array,
    w: Array,
    bias: Array | None = None,
    stride: int = 1,
    padding: int = 0,
    dilation: int = 1,
    groups: int = 1,
) -> Any:
    rank = x.ndim - 2
    patches = windows(x, w.shape[2:], stride, padding, dilation)
    space, terms = patches.shape[2 : 2 + rank], math.prod(w.shape[1:])
    columns = patches.transpose(0, 1, *range(2 + rank, 2 + 2 * rank), *range(2, 2 + rank))
    result = w.reshape(groups, -1, terms) @ columns.reshape(len(x), groups, terms, math.prod(space))
    result = result.reshape(len(x), len(w), *space)
    return result if bias is None else result + bias.reshape(-1, *[1] * rank)


def conv_transpose(
    x: Array, w: Array, bias: Array, stride: int = 1, padding: int = 0, output_padding: int = 0
) -> Any:
    space, kernel = x.shape[2:], w.shape[2:]
    full = [(size - 1) * stride + width + output_padding for size, width in zip(space, kernel)]
    result = np.zeros((len(x), *full, w.shape[1]))
    channels_last = np.moveaxis(x, 1, -1)
    for offset in np.ndindex(*kernel):
        target = (slice(at, at + (size - 1) * stride + 1, stride) for at, size in zip(offset, space))
        result[(slice(None), *target)] += channels_last @ w[(..., *offset)]
    return np.moveaxis(result + bias, -1, 1)[last(slice(padding, size - padding) for size in full)]


def pooled(
    x: Array,
    fill: float,
    kernel_size: int,
    stride: int = 0,
    padding: int = 0,
    dilation: int = 1,
    ceil_mode: bool = False,
) -> Array:
    """Each window, flattened."""
    rank, stride = x.ndim - 2, stride or kernel_size
    patches = windows(x, (kernel_size,) * rank, stride, padding, dilation, fill, (stride - 1) * ceil_mode)
    return patches.reshape(*patches.shape[: 2 + rank], kernel_size**rank)


def max_pool(x: Array, return_indices: bool = False, **window: Any) -> Any:
    patches = pooled(x, -np.inf, **window)
    best = patches.max(-1)
    if not return_indices:
        return best
    places = pooled(np.arange(math.prod(x.shape[2:])).reshape(1, 1, *x.shape[2:]), 0, **window)
    indices = np.take_along_axis(places, patches.argmax(-1)[..., None], -1)[..., 0]
    return best, Output(indices, undefined=(patches == best[..., None]).sum(-1) != 1)


def avg_pool(x: Array, count_include_pad: bool = True, **window: Any) -> Any:
    patches = pooled(x, 0, **window)
    return (
        patches.mean(-1)
        if count_include_pad
        else patches.sum(-1) / pooled(np.ones_like(x), 0, **window).sum(-1)
    )


def adaptive(reduce: Any) -> Any:
    def reference(x: Array, output_size: int) -> Array:
        for axis, size in enumerate(x.shape[2:], 2):
            ends = [(k * size // output_size, -((k + 1) * size // -output_size)) for k in range(output_size)]
            x = np.stack([reduce(x[(slice(None),) * axis + (slice(*end),)], axis) for end in ends], axis)
        return x

    return reference


def interpolate(x: Array, size: tuple[int, ...], mode: str, align_corners: bool = False) -> Array:
    for axis, (old, new) in enumerate(zip(x.shape[2:], size), 2):
        steps = np.arange(new)
        if mode == "nearest":
            x = np.take(x, steps * old // new, axis)
            continue
        source = steps * (old - 1) / (new - 1) if align_corners else (steps + 0.5) * old / new - 0.5
        weights = np.maximum(1 - np.abs(np.clip(source, 0, old - 1)[:, None] - np.arange(old)), 0)
        x = (x.swapaxes(axis, -1) @ weights.T).swapaxes(axis, -1)
    return x


def im2col(x: Array, kernel_size: tuple[int, int], stride: int = 1, padding: int = 0) -> Any:
    patches = windows(x, kernel_size, stride, padding).transpose(0, 1, 4, 5, 2, 3)
    return patches.reshape(len(x), math.prod(patches.shape[1:4]), math.prod(patches.shape[4:]))


for rank, space in SPACE.items():
    image: dict[str, Any] = {
        "x": f"b c {space}",
        "large": LARGE[rank],
        "at_least": {"d": 3, "h": 3, "w": 5},
        "empty": "b",
    }
    # Whether zero padding meets a nonfinite weight depends on the algorithm.
    filters: dict[str, Any] = {**image, "accuracy": SUMMED, "v": "o", "without": ("*padding*-in-1",)}
    operator(
        f"conv{rank}d",
        f"F.conv{rank}d(x, k, v)",
        conv,
        k=f"o c {KERNEL[rank]}",
        options=[{}, {"stride": 2, "padding": 1}, {"dilation": 2}],
        **filters,
    ).also(
        "depthwise",
        f"F.conv{rank}d(x, k, groups=3)",
        lambda x, k: conv(x, k, groups=3),
        x=f"b 3 {space}",
        k=f"6 1 {KERNEL[rank]}",
        options=[{}],
        dtypes=("bfloat16", "float32"),
    )
    operator(
        f"conv_transpose{rank}d",
        f"F.conv_transpose{rank}d(x, k, v)",
        conv_transpose,
        k=f"c o {KERNEL[rank]}",
        options=[{}, {"stride": 2, "padding": 1, "output_padding": 1}],
        **{**filters, "accuracy": CHAINED, "at_least": {"d": 2, "h": 2}},
    )
    operator(
        f"max_pool{rank}d",
        f"F.max_pool{rank}d(x)",
        max_pool,
        any_magnitude=True,
        lead=2,
        **image,
        options=[
            {"kernel_size": 2},
            {"kernel_size": 3, "stride": 2, "padding": 1, "return_indices": True},
            {"kernel_size": 2, "ceil_mode": True},
            {"kernel_size": 2, "stride": 1, "dilation": 2},
        ],
    )
    operator(
        f"avg_pool{rank}d",
        f"F.avg_pool{rank}d(x)",
        avg_pool,
        accuracy=SUMMED,
        dtypes=FLOATS if rank < 3 else FLOATS[2:],
        **image,
        options=[
            {"kernel_size": 2},
            {"kernel_size": 3, "stride": 2, "padding": 1},
            {"kernel_size": 3, "padding": 1, "count_include_pad": False},
        ],
    )
    sizes = [{"output_size": 3}, {"output_size": 1}]
    operator(
        f"adaptive_avg_pool{rank}d",
        f"F.adaptive_avg_pool{rank}d(x)",
        adaptive(np.mean),
        accuracy=CHAINED,
        options=sizes,
        **image,
    )
    operator(
        f"adaptive_max_pool{rank}d",
        f"F.adaptive_max_pool{rank}d(x)",
        adaptive(np.max),
        options=sizes,
        any_magnitude=True,
        **image,
    )

PICTURE: dict[str, Any] = {"x": "b c h w", "large": LARGE[2], "empty": "b"}
operator(
    "interpolate", "F.interpolate(x)", interpolate, options=[{"size": (8, 16), "mode": "nearest"}], **PICTURE
).also(
    "smooth",
    "F.interpolate(x)",
    interpolate,
    accuracy=FACTORED,
    without=("*nan*", "*inf*"),
    options=[
        {"size": (8, 16), "mode": "bilinear"},
        {"size": (3, 33), "mode": "bilinear", "align_corners": True},
    ],
)
operator(
    "im2col",
    "F.unfold(x)",
    im2col,
    at_least={"h": 2, "w": 3},
    options=[{"kernel_size": (2, 3)}, {"kernel_size": (2, 3), "stride": 2, "padding": 1}],
    **PICTURE,
)
operator("col2im", "F.fold(x, (4, 5), (2, 3))", None, x="b 6*c 9", dtypes=FLOATS[:3], accuracy=CHAINED)
operator(
    "grid_sample",
    "F.grid_sample(x, g, align_corners=False)",
    None,
    g=fixed("b 3 4 2", (-1.2, 1.2)),
    dtypes=("float32",),
    accuracy=FACTORED,
    options=[{}, {"padding_mode": "border"}, {"mode": "bicubic"}],
    without=("*inf*",),
    **PICTURE,
)
