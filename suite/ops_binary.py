"""Elementwise arithmetic on two or three operands."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from opmatrix_cell.ops import (
    ALL,
    ELEMENTARY,
    FLOATS,
    INEXACT,
    INTS,
    LIMITS,
    NUMBERS,
    ORDERED,
    REALS,
    ROUNDED,
    Array,
    Mask,
    Operand,
    Operator,
    Output,
    Variant,
    elementwise,
    rounded,
)
from opmatrix_suite.common import COMPLEX_NONFINITE, EVERY_MODE, NO_GRADIENT, WITH_OUT

# Integer division by zero raises.
DIVISOR = Operand(adjust=lambda y: np.where(y == 0, y.dtype.type(7), y) if y.dtype.kind in "iu" else y)
BY_ZERO = ("*int*/*+zero", "*int*/*+scalar=0", "*int*/zero")
# A half type may round the quotient to a whole number before it is truncated.
HALF_QUOTIENT = ("backward/*float16/*",)
BASE = Operand(within=(0.1, 4))


def binary(name: str, reference: Any, **settings: Any) -> Operator:
    return elementwise(
        name, f"torch.{name}(x, y)", reference, **{"modes": EVERY_MODE, "dtypes": REALS, **settings}
    )


def add(x: Array, y: Array, alpha: int = 1) -> Any:
    if alpha == 1:
        return x + y
    # The product may be rounded, or overflow, before it is added.
    return Output(x + alpha * y, scale=np.abs(alpha * y))


def sub(x: Array, y: Array, alpha: int = 1) -> Any:
    return add(x, -y, alpha)


def quotient(x: Array, y: Array, rounding_mode: str = "floor", computed_in: str = "") -> Output:
    if x.dtype.kind != "f":
        # The smallest integer has no negative.
        overflows = (x == np.iinfo(x.dtype).min) & (y == -1)
        return Output((x if rounding_mode == "floor" else x - np.fmod(x, y)) // y, undefined=overflows)
    exact = x / y
    value = np.trunc(exact) if rounding_mode == "trunc" else np.where(y == 0, exact, x // y)
    # Rounding may carry a quotient that is nearly whole to either side.
    nearly_whole = np.abs(exact - np.rint(exact)) < np.abs(exact) * LIMITS[computed_in].eps
    nearly_whole &= (exact != np.rint(exact)) & (np.abs(exact) * LIMITS[computed_in].eps < 1)
    return Output(value, undefined=nearly_whole | np.isinf(x))


def power(x: Array, y: Array) -> Any:
    if x.dtype.kind in "fc":
        # Given one exponent for all, NumPy takes a square root for 0.5, which differs at -0 and -inf.
        value = np.power(x, y + np.zeros(x.shape) if y.dtype.kind == "f" else y)
        # The rounding of y * log(x) is magnified by exp.
        return Output(value, scale=np.abs(value * y * np.log(x + 0j)) / 4)
    # A negative power of an integer truncates to zero, unless the base is 1 or -1.
    reciprocal = np.where(np.abs(x) == 1, np.power(x, y & 1), 0)
    return np.where(y < 0, reciprocal, np.power(x, np.maximum(y, 0)))


def float_power(x: Array, y: Array) -> Output:
    result: Output = power(x, y)
    return replace(result, dtype="float64")


def times_log(x: Array, y: Array, logarithm: Array) -> Any:
    return np.where((x == 0) & (y == y), 0, x * logarithm)


def nextafter(x: Array, y: Array, computed_in: str) -> Any:
    return np.nextafter(x.astype(computed_in), y.astype(computed_in))


def common_factor(function: Any) -> Any:
    # The smallest integer has no absolute value, and a multiple may not fit.
    def reference(x: Array, y: Array) -> Output:
        exact = np.frompyfunc(getattr(math, function.__name__), 2, 1)(x, y)
        limits = np.iinfo(x.dtype)
        return Output(function(x, y), undefined=(exact > limits.max) | (np.minimum(x, y) < -limits.max))

    return reference


def as_complex(real: Array, imaginary: Array) -> Any:
    return np.stack(np.broadcast_arrays(real, imaginary), axis=-1).view(np.complex128)[..., 0]


def clamp(x: Array, min: Any, max: Any) -> Any:
    return np.minimum(np.maximum(x, min), max)


ALPHA = [{}, {"alpha": 3}]
# A product that overflows by itself does not in a fused multiply-add, and torch may use either.
ALPHA_OVERFLOW = ("*alpha=*huge*", "*alpha=*float*extremes*", "*float*alpha=*extremes*", "*float*alpha=*max*")
binary(
    "add",
    add,
    dtypes=ALL,
    accuracy=ROUNDED,
    scalars="y",
    options=ALPHA,
    without=("*/bool/alpha*", *ALPHA_OVERFLOW, *COMPLEX_NONFINITE),
)
for name, reference in (("sub", sub), ("rsub", lambda x, y, alpha=1: sub(y, x, alpha))):
    binary(
        name,
        reference,
        dtypes=NUMBERS,
        accuracy=ROUNDED,
        scalars="y",
        options=ALPHA,
        modes=EVERY_MODE if name == "sub" else "backward compile",
        without=(*ALPHA_OVERFLOW, *COMPLEX_NONFINITE),
    )
binary("mul", np.multiply, dtypes=ALL, accuracy=ROUNDED, scalars="y", without=COMPLEX_NONFINITE)
binary("div", np.true_divide, dtypes=ALL, accuracy=ROUNDED, scalars="y", to_float=True).also(
    "rounded",
    "torch.div(x, y)",
    quotient,
    y=DIVISOR,
    dtypes=REALS,
    to_float=False,
    sees_dtype=True,
    modes=NO_GRADIENT,
    options=[{"rounding_mode": "floor"}, {"rounding_mode": "trunc"}],
    lead=2,
    without=BY_ZERO,
)
binary(
    "floor_divide",
    quotient,
    y=DIVISOR,
    accuracy=ROUNDED,
    scalars="y",
    sees_dtype=True,
    modes=NO_GRADIENT,
    without=BY_ZERO,
)
binary("fmod", np.fmod, y=DIVISOR, accuracy=ROUNDED, scalars="y", without=BY_ZERO + HALF_QUOTIENT)
# x - y * floor(x / y) is as good as a rounding of x allows, while the quotient is small.
binary(
    "remainder",
    np.remainder,
    scale=lambda x, y: np.minimum(np.abs(x), 16 * np.abs(y)),
    y=DIVISOR,
    accuracy=ROUNDED,
    scalars="y",
    without=BY_ZERO + HALF_QUOTIENT,
)
binary(
    "pow",
    power,
    x=BASE,
    dtypes=NUMBERS,
    accuracy=ELEMENTARY,
    scalars="x y",
    # An integer to a negative Python number raises, and a complex power of zero has no agreed value.
    without=(
        "*int*/*+scalar=-*",
        "*int*/*+scalar=min",
        "*/complex*zero*",
        "*/complex*/scalar=0+*",
        *COMPLEX_NONFINITE,
    ),
    extra=[Variant("3-dim", shapes=((1, 16, 32),))],
)
binary(
    "float_power",
    float_power,
    x=BASE,
    dtypes=FLOATS,
    accuracy=ELEMENTARY,
    promotes=False,
    modes="out compile",
)
binary("atan2", np.arctan2, dtypes=ORDERED, accuracy=ELEMENTARY, to_float=True)
binary("hypot", np.hypot, dtypes=FLOATS, accuracy=ELEMENTARY)
binary(
    "copysign",
    lambda x, y: Output(np.copysign(x, y), undefined=(y != y) & (x == x)),
    dtypes=ORDERED,
    to_float=True,
    scalars="y",
    signed_zero=True,
)
binary("nextafter", nextafter, dtypes=("float32", "float64"), sees_dtype=True, modes=NO_GRADIENT)
binary(
    "xlogy",
    lambda x, y: times_log(x, y, np.log(y)),
    y=BASE,
    dtypes=ORDERED,
    accuracy=ELEMENTARY,
    to_float=True,
    scalars="y",
)
binary(
    "special.xlog1py",
    lambda x, y: times_log(x, y, np.log1p(y)),
    y=BASE,
    dtypes=FLOATS,
    accuracy=ELEMENTARY,
    modes=WITH_OUT,
    without=("backward/*/steps",),
)
binary(
    "heaviside",
    lambda x, y: Output(np.where(x == 0, y, (x > 0).astype(x.dtype)), undefined=x != x),
    promotes=False,
    modes=NO_GRADIENT,
)
binary("gcd", common_factor(np.gcd), dtypes=INTS, modes=NO_GRADIENT)
binary("lcm", common_factor(np.lcm), dtypes=INTS, modes=NO_GRADIENT)
binary(
    "ldexp",
    np.ldexp,
    y=Operand(dtype="int32", within=(-8, 8), plain=True),
    dtypes=FLOATS,
    accuracy=ROUNDED,
    modes=NO_GRADIENT,
)
binary("complex", as_complex, dtypes=("float32", "float64"), promotes=False, modes=WITH_OUT)
binary(
    "polar",
    lambda x, y: x * np.exp(1j * y),
    x=Operand(within=(0.1, 4), adjust=np.abs),
    dtypes=("float32", "float64"),
    accuracy=ELEMENTARY,
    promotes=False,
    modes=WITH_OUT,
    without=("backward/*/steps", "*inf*"),
)
for name in ("logaddexp", "logaddexp2"):
    binary(
        name,
        getattr(np, name),
        dtypes=FLOATS,
        accuracy=ELEMENTARY,
        modes=WITH_OUT,
        scale=lambda x, y: np.abs(np.maximum(x, y)),
    )
for name in ("maximum", "minimum", "fmax", "fmin"):
    binary(name, getattr(np, name), dtypes=ORDERED, modes=WITH_OUT, any_subgradient=True)
binary("clamp_min", np.maximum, scalars="y", any_subgradient=True)
binary("clamp_max", np.minimum, scalars="y", any_subgradient=True)

# Enough elements for a device to spread over all of its cores. Only the 32-bit dtypes take it.
MILLION = Variant("million", shapes=((8, 16, 256, 32),))
elementwise(
    "clamp",
    "torch.clamp(x, y, z)",
    clamp,
    dtypes=REALS,
    modes=EVERY_MODE,
    any_subgradient=True,
    extra=[MILLION],
    without=("*[!2]/million", "backward/*/exp-limit"),
).also("min", "torch.clamp(x, min=y)", np.maximum, scalars="y", extra=()).also(
    "max", "torch.clamp(x, max=y)", np.minimum, scalars="y", extra=()
).also(
    "numbers",
    "torch.clamp(x)",
    lambda x, min, max: clamp(x, x.dtype.type(min), x.dtype.type(max)),
    extra=(),
    breakpoints=(0, 3),
    options=[{"min": 0, "max": 3}, {"min": 3, "max": 1}, {"min": 2, "max": 100}],
)

# With nonfinite or huge operands, these results depend on an order of evaluation that torch leaves open.
OPEN_ORDER = ("*inf*", "*nonfinite*", "*huge*", "*float*extremes*", "*float*=max*", "*/complex*nan*")
elementwise(
    "lerp",
    "torch.lerp(x, y, w)",
    lambda x, y, w: x + w * (y - x),
    w=Operand(within=(-0.5, 1.5)),
    dtypes=INEXACT,
    accuracy=ELEMENTARY,
    scale=lambda x, y, w: (np.abs(x) + np.abs(y)) * (1 + np.abs(w)),
    scalars="w",
    promotes=False,
    modes=EVERY_MODE,
    without=OPEN_ORDER,
)
elementwise(
    "addcmul",
    "torch.addcmul(x, y, z)",
    lambda x, y, z, value=1: Output(x + value * y * z, scale=np.abs(x)),
    dtypes=NUMBERS,
    accuracy=ELEMENTARY,
    options=[{}, {"value": 3}],
    modes=EVERY_MODE,
    without=OPEN_ORDER[2:] + COMPLEX_NONFINITE,
)
elementwise(
    "addcdiv",
    "torch.addcdiv(x, y, z)",
    lambda x, y, z, value=1: Output(x + value * y / z, scale=np.abs(x)),
    dtypes=INEXACT,
    accuracy=ELEMENTARY,
    options=[{}, {"value": 3}],
    modes=EVERY_MODE,
    without=OPEN_ORDER[2:] + COMPLEX_NONFINITE,
)
elementwise(
    "where",
    "torch.where(m, x, y)",
    np.where,
    m=Mask(),
    dtypes=ALL,
    scalars="y",
    modes="backward compile",
    signed_zero=True,
)
elementwise(
    "masked_fill",
    "torch.masked_fill(x, m)",
    lambda x, m, value: np.where(m, rounded(value, x.dtype.name), x),
    m=Mask(),
    dtypes=ALL,
    options=[{"value": 3}, {"value": -np.inf}],
    modes="inplace backward compile",
    without=("*int*/value=-inf*",),
)
