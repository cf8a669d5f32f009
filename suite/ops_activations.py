"""Activation functions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opmatrix_cell.ops import (
    COMPOSED,
    ELEMENTARY,
    EXACT,
    REALS,
    ROUNDED,
    Array,
    Output,
    elementwise,
    operator,
)
from opmatrix_suite.common import WITH_INPLACE, WITH_OUT, erfc, log_softmax, sigmoid, softplus

SELU_ALPHA, SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def activation(name: str, reference: Any, **settings: Any) -> None:
    elementwise(name, f"F.{name}(x)", reference, **{"accuracy": ELEMENTARY, **settings})


def elu(x: Array, alpha: float = 1.0) -> Any:
    return np.where(x > 0, x, alpha * np.expm1(x))


def gated(x: Array, gate: Array, scale: Any = None) -> Output:
    # The limit at minus infinity is 0, and the formula gives NaN.
    return Output(x * gate, undefined=x == -np.inf, scale=scale)


def gelu(x: Array, approximate: str = "none") -> Output:
    # Kernels compute 1 + erf or 1 + tanh, which cancels for negative x.
    if approximate == "tanh":
        return gated(x, sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)), np.abs(x) / 2)
    return gated(x, erfc(-x / math.sqrt(2)) / 2, np.abs(x) / 2)


def hardsigmoid(x: Array) -> Any:
    return np.clip(x + 3, 0, 6) / 6


def leaky_relu(x: Array, negative_slope: float = 0.01) -> Any:
    return np.where(x > 0, x, x * negative_slope)


def hardtanh(x: Array, min_val: float = -1, max_val: float = 1) -> Any:
    return np.clip(x, min_val, max_val)


def smooth_relu(x: Array, beta: float = 1, threshold: float = 20) -> Any:
    return np.where(x * beta > threshold, x, softplus(beta * x) / beta)


def glu(x: Array, dim: int = -1) -> Any:
    value, gate = np.split(x, 2, axis=dim)
    return value * sigmoid(gate)


def normalised_exponential(x: Array, dim: int) -> Output:
    logarithm = log_softmax(x, dim)
    # The rounding of x - max(x) is magnified by exp.
    return Output(np.exp(logarithm), scale=np.exp(logarithm) * np.abs(logarithm) / 8)


activation(
    "relu", lambda x: np.maximum(x, 0), dtypes=REALS, accuracy=EXACT, modes=WITH_INPLACE, breakpoints=(0,)
)
activation(
    "relu6", lambda x: np.clip(x, 0, 6), dtypes=REALS, accuracy=EXACT, modes=WITH_INPLACE, breakpoints=(0, 6)
)
activation(
    "hardtanh",
    hardtanh,
    accuracy=EXACT,
    modes=WITH_INPLACE,
    breakpoints=(-1, 1),
    options=[{}, {"min_val": -2.5, "max_val": 0.5}],
)
activation(
    "threshold",
    lambda x, threshold, value: np.where(x <= threshold, value, x),
    dtypes=REALS,
    accuracy=EXACT,
    modes=WITH_INPLACE,
    breakpoints=(1,),
    options=[{"threshold": 1, "value": 7}],
)
activation(
    "leaky_relu", leaky_relu, modes=WITH_INPLACE, breakpoints=(0,), options=[{}, {"negative_slope": 0.25}]
)
activation("rrelu", lambda x: leaky_relu(x, (1 / 8 + 1 / 3) / 2), modes=WITH_INPLACE, breakpoints=(0,))
activation("elu", elu, modes=WITH_INPLACE, breakpoints=(0,), options=[{}, {"alpha": 0.5}])
activation(
    "celu",
    lambda x, alpha=1.0: np.where(x > 0, x, alpha * np.expm1(x / alpha)),
    modes=WITH_INPLACE,
    breakpoints=(0,),
    options=[{}, {"alpha": 0.5}],
)
activation(
    "selu",
    lambda x: SELU_SCALE * elu(x, SELU_ALPHA),
    modes=WITH_INPLACE,
    breakpoints=(0,),
    any_subgradient=True,
)
activation("gelu", gelu, options=[{}, {"approximate": "tanh"}], lead=2)
activation("silu", lambda x: gated(x, sigmoid(x)), modes=WITH_INPLACE)
activation("mish", lambda x: gated(x, np.tanh(softplus(x))), modes=WITH_INPLACE)
activation("hardsigmoid", hardsigmoid, modes=WITH_INPLACE, breakpoints=(-3, 3))
activation("hardswish", lambda x: gated(x, hardsigmoid(x)), modes=WITH_INPLACE, breakpoints=(-3, 3))
activation("softplus", smooth_relu, breakpoints=(20,), options=[{}, {"beta": 2, "threshold": 5}])
activation("logsigmoid", lambda x: -softplus(-x), breakpoints=(0,))
activation("softsign", lambda x: Output(x / (1 + np.abs(x)), undefined=np.isinf(x)))
activation("tanhshrink", lambda x: x - np.tanh(x), scale=np.abs)
activation(
    "hardshrink",
    lambda x, lambd=0.5: np.where(np.abs(x) <= lambd, 0, x),
    accuracy=EXACT,
    breakpoints=(-0.5, 0.5),
    options=[{}, {"lambd": 2.0}],
)
activation(
    "softshrink",
    lambda x, lambd=0.5: x - np.clip(x, -lambd, lambd),
    accuracy=ROUNDED,
    breakpoints=(-0.5, 0.5),
    options=[{}, {"lambd": 2.0}],
)

operator(
    "prelu",
    "F.prelu(x, w)",
    lambda x, w: np.where(x > 0, x, x * w[:, None]),
    x="b c n",
    w="c",
    accuracy=ROUNDED,
)
operator(
    "glu",
    "F.glu(x)",
    glu,
    x="2*a 2*n",
    accuracy=ELEMENTARY,
    options=[{}, {"dim": 0}],
    without=("*scaled-up",),
)

ROWS: dict[str, Any] = {
    "x": "a b n",
    "accuracy": COMPOSED,
    "options": [{"dim": -1}, {"dim": 1}, {"dim": 0}],
    "lead": 2,
    "any_magnitude": True,
}
operator("softmax", "torch.softmax(x)", normalised_exponential, modes=WITH_OUT, **ROWS)
operator("softmin", "F.softmin(x)", lambda x, dim: normalised_exponential(-x, dim), **ROWS)
operator(
    "log_softmax",
    "torch.log_softmax(x)",
    log_softmax,
    scale=lambda x, dim: np.ones(x.shape),
    modes=WITH_OUT,
    **ROWS,
)
