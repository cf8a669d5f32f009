"""Normalisation layers."""

from __future__ import annotations

from typing import Any

import numpy as np

from opmatrix_cell.ops import (
    COMPOSED,
    ELEMENTARY,
    Array,
    Output,
    operator,
)
from opmatrix_suite.common import fixed, rms_norm

# Which elements an infinity turns into NaN depends on the algorithm, and the gradient of a lone element is
# all cancellation.
LAYER: dict[str, Any] = {"accuracy": ELEMENTARY, "without": ("*inf*", "backward/*size=1")}


def affine(x: Array, mean: Any, variance: Any, w: Any, bias: Any, eps: float, size: Any) -> Output:
    gain = w / np.sqrt(variance + eps)
    return Output((x - mean) * gain + bias, scale=(np.abs(x) + size) * np.abs(gain) + np.abs(bias))


def standardised(x: Array, axes: Any, w: Any = 1, bias: Any = 0, eps: float = 1e-5) -> Output:
    mean = x.mean(axes, keepdims=True)
    variance = np.square(x - mean).mean(axes, keepdims=True)
    return affine(x, mean, variance, w, bias, eps, np.abs(mean) + np.sqrt(variance))


def group_norm(x: Array, w: Array, bias: Array) -> Output:
    batch, channels, length = x.shape
    w, bias = (entry.reshape(2, -1, 1) for entry in (w, bias))
    grouped = standardised(x.reshape(batch, 2, channels // 2, length), (2, 3), w, bias)
    return Output(grouped.values.reshape(x.shape), scale=grouped.scale.reshape(x.shape))


def batch_norm(x: Array, *per_channel: Array) -> Output:
    mean, variance, w, bias = (entry[:, None, None] for entry in per_channel)
    return affine(x, mean, variance, w, bias, 1e-5, np.abs(mean))


def normalize(x: Array, p: float = 2, dim: int = 1) -> Any:
    return x / np.maximum((np.abs(x) ** p).sum(dim, keepdims=True) ** (1 / p), 2.0**-14)


def local_response_norm(x: Array) -> Any:
    squares = np.pad(x * x, ((0, 0), (1, 1), (0, 0)))
    return x / (1 + (squares[:, :-2] + squares[:, 1:-1] + squares[:, 2:]) / 6) ** 0.75


operator(
    "layer_norm",
    "F.layer_norm(x, x.shape[-1:], w, v)",
    lambda x, w, v, eps=1e-5: standardised(x, -1, w, v, eps),
    x="a b n",
    w="n",
    v="n",
    options=[{}, {"eps": 0.25}],
    **LAYER,
).also("bare", "F.layer_norm(x, x.shape[1:])", lambda x: standardised(x, (1, 2)), options=[{}])
operator(
    "rms_norm",
    "F.rms_norm(x, x.shape[-1:], w)",
    rms_norm,
    x="a b n",
    w="n",
    options=[{"eps": 1e-6}, {"eps": 0.25}],
    **LAYER,
).also("bare", "F.rms_norm(x, x.shape[-1:])", rms_norm, options=[{"eps": 1e-6}])
operator(
    "group_norm",
    "F.group_norm(x, 2, w, v)",
    group_norm,
    x="b 2*c n",
    w="2*c",
    v="2*c",
    at_least={"n": 2},
    **LAYER,
).also("image", "F.group_norm(x, 1)", lambda x: standardised(x, (1, 2, 3)), x="b c h n")
operator(
    "instance_norm",
    "F.instance_norm(x, weight=w, bias=v)",
    lambda x, w, v: standardised(x, 2, w[:, None], v[:, None]),
    x="b c n",
    w="c",
    v="c",
    at_least={"n": 3},
    empty="",
    **LAYER,
)
operator(
    "batch_norm",
    "F.batch_norm(x, m, s, w, v)",
    batch_norm,
    x="b c h n",
    m=fixed("c"),
    s=fixed("c", (0.25, 4)),
    w="c",
    v="c",
    accuracy=ELEMENTARY,
    without=("*inf-in-*",),
).also(
    "training",
    "F.batch_norm(x, None, None, w, v, training=True)",
    lambda x, w, v: standardised(x, (0, 2, 3), w[:, None, None], v[:, None, None]),
    at_least={"n": 3},
    empty="",
    without=("*inf*",),
)
operator(
    "normalize",
    "F.normalize(x, eps=2.0**-14)",
    normalize,
    x="a n",
    accuracy=COMPOSED,
    options=[{}, {"p": 1, "dim": 0}],
    modes="out backward compile",
)
operator(
    "local_response_norm",
    "F.local_response_norm(x, 3, alpha=0.5)",
    local_response_norm,
    x="b c n",
    accuracy=COMPOSED,
)
