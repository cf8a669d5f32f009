"""Elementwise functions of one operand."""

from __future__ import annotations

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from opmatrix_cell.ops import (
    ALL,
    BOOL,
    COMPLEX,
    COMPOSED,
    ELEMENTARY,
    INTS,
    LIMITS,
    NUMBERS,
    ORDERED,
    REALS,
    ROUNDED,
    Array,
    Operand,
    Operator,
    Output,
    elementwise,
)
from opmatrix_suite.common import (
    COMPLEX_NONFINITE,
    EVERY_MODE,
    NO_GRADIENT,
    WITH_OUT,
    each,
    erf,
    erfc,
    sigmoid,
    zeros_for,
)

POSITIVE, UNIT = Operand(within=(0.05, 8)), Operand(within=(-0.99, 0.99))


def spotted(x: Array) -> Any:
    """Ordinary values alone would give these tests one answer everywhere."""
    if x.dtype.kind == "c":
        x = np.where(x.imag > 2, x.real, x)
    if x.dtype.kind not in "fc":
        return x
    size = np.abs(x.real)
    return np.where((size > 1) & (size < 2), np.where(size < 1.5, np.nan, np.copysign(np.inf, x.real)), x)


SPOTTED = Operand(adjust=spotted)


def unary(name: str, reference: Any, **settings: Any) -> Operator:
    return elementwise(name, f"torch.{name}(x)", reference, **{"modes": EVERY_MODE, **settings})


def real_function(name: str, reference: Any, **settings: Any) -> None:
    """Takes integers too, and answers them in float32."""
    unary(name, reference, **{"dtypes": ORDERED, "to_float": True, "accuracy": ELEMENTARY, **settings})


def analytic(name: str, reference: Any, **settings: Any) -> None:
    real_function(name, reference, **{"dtypes": ALL, "without": COMPLEX_NONFINITE, **settings})


def special(name: str, reference: Any, **settings: Any) -> None:
    real_function(f"special.{name}", reference, **{"modes": WITH_OUT, "accuracy": COMPOSED, **settings})


def sign(x: Array) -> Any:
    if x.dtype.kind == "c":
        return np.where(x == 0, 0, x / np.abs(x))
    return x if x.dtype == bool else Output(np.sign(x), undefined=x != x)


def whole(function: Any) -> Any:
    return lambda x: function(x) if x.dtype.kind == "f" else x


def normal_quantile(p: float) -> float:
    if not 0 < p < 1:
        return {0: -math.inf, 1: math.inf}.get(p, math.nan)  # type: ignore[call-overload,no-any-return]
    return NormalDist().inv_cdf(p)


def erfinv(x: Array) -> Any:
    guess = each(normal_quantile)((1 - np.abs(x)) / 2) / -math.sqrt(2)
    # Newton's step restores the digits that 1 - |x| loses near zero.
    step = (erf(guess) - np.abs(x)) * math.sqrt(math.pi) / 2 * np.exp(guess**2)
    return np.copysign(np.where(np.abs(x) < 0.5, guess - step, guess), x)


def lgamma(x: float) -> float:
    try:
        return math.lgamma(x)
    except (ValueError, OverflowError):
        return math.inf


def digamma(x: Array) -> Output:
    base = np.where(x < 0, 1 - x, x)
    z = base + 20
    series = np.polyval([-1 / 132, 1 / 240, -1 / 252, 1 / 120, -1 / 12, 0], 1 / z**2)
    value = np.log(z) - 0.5 / z + series - sum(1 / (base + k) for k in range(20))
    reflection = np.where(x < 0, np.pi / np.tan(np.pi * (x - np.round(x))), 0)
    pole = (x < 0) & (x == np.floor(x))
    value = np.where(x == 0, -1 / x, value)
    return Output(np.where(pole, np.nan, value - reflection), scale=1 + np.abs(value) + reflection**2)


def sinc(x: Array) -> Output:
    # Beyond this, pi * x overflows a float32.
    return Output(np.sinc(x), undefined=np.abs(x) > 2.0**125, scale=np.cosh(np.pi * x.imag))


def logit(x: Array, eps: float | None = None) -> Output:
    p = x if eps is None else np.clip(x, eps, 1 - eps)
    return Output(np.log(p / (1 - p)), scale=np.ones(x.shape))


def nan_to_num(x: Array, computed_in: str, **given: float) -> Any:
    largest = LIMITS[computed_in].largest if computed_in in LIMITS else 0
    return np.nan_to_num(x, **{"posinf": largest, "neginf": -largest, **given})  # type: ignore[call-overload]


def frexp(x: Array) -> tuple[Array, Output]:
    mantissa, exponent = np.frexp(x)
    return mantissa, Output(exponent, undefined=~np.isfinite(x))


unary("abs", np.abs, dtypes=REALS, signed_zero=True, breakpoints=(0,)).also(
    "complex", "torch.abs(x)", np.abs, dtypes=COMPLEX, accuracy=ELEMENTARY, modes=WITH_OUT
)
unary("neg", np.negative, dtypes=NUMBERS, signed_zero=True)
unary("sign", sign, dtypes=ORDERED)
unary("sgn", sign, dtypes=ALL, accuracy=ELEMENTARY, without=COMPLEX_NONFINITE)
unary("ceil", whole(np.ceil), dtypes=REALS)
unary("floor", whole(np.floor), dtypes=REALS)
unary("trunc", whole(np.trunc), dtypes=REALS)
unary("round", whole(np.rint), dtypes=REALS, breakpoints=(0.5, 1.5, -2.5))
unary("frac", lambda x: x - np.trunc(x))
unary("square", lambda x: x * x, dtypes=NUMBERS, accuracy=ROUNDED, without=COMPLEX_NONFINITE)
unary("conj_physical", np.conj, dtypes=NUMBERS)
unary("real", np.real, dtypes=COMPLEX, modes="backward compile")
unary("imag", np.imag, dtypes=COMPLEX, modes="backward compile")
unary("frexp", frexp, modes="out compile")
unary(
    "nan_to_num",
    nan_to_num,
    x=SPOTTED,
    dtypes=REALS,
    modes=NO_GRADIENT,
    sees_dtype=True,
    options=[{}, {"nan": 2.0, "posinf": 3.0, "neginf": -5.0}],
)
unary("logical_not", np.logical_not, x=Operand(adjust=zeros_for(2, 12)), dtypes=ALL, modes=NO_GRADIENT)
unary("bitwise_not", np.invert, dtypes=BOOL + INTS, modes=NO_GRADIENT)
unary("signbit", lambda x: Output(np.signbit(x), undefined=x != x), dtypes=ORDERED, modes="out compile")
unary("isposinf", lambda x: x == np.inf, x=SPOTTED, dtypes=ORDERED, modes="out compile")
unary("isneginf", lambda x: x == -np.inf, x=SPOTTED, dtypes=ORDERED, modes="out compile")
for name in ("isnan", "isinf", "isfinite", "isreal"):
    unary(name, getattr(np, name), x=SPOTTED, dtypes=ALL, modes="compile")

analytic("reciprocal", lambda x: 1 / x, accuracy=ROUNDED)
analytic("sqrt", np.sqrt, x=POSITIVE, accuracy=ROUNDED)
analytic("rsqrt", lambda x: 1 / np.sqrt(x), x=POSITIVE)
analytic("exp", np.exp)
analytic("exp2", np.exp2, scale=lambda x: np.abs(np.exp2(x) * x.imag))
analytic("expm1", np.expm1)
analytic("log", np.log, x=POSITIVE, breakpoints=(1,))
analytic("log2", np.log2, x=POSITIVE, breakpoints=(1,))
analytic("log10", np.log10, x=POSITIVE, breakpoints=(1,))
analytic(
    "log1p",
    lambda x: np.log1p(x) if x.dtype.kind == "f" else 2 * np.arctanh(x / (2 + x)),
    x=Operand(within=(-0.9, 8)),
    breakpoints=(-1,),
)
analytic("sin", np.sin)
analytic("cos", np.cos)
analytic("tan", np.tan)
analytic("asin", np.arcsin, x=UNIT, breakpoints=(-1, 1))
analytic("acos", np.arccos, x=UNIT, breakpoints=(-1, 1))
analytic("atan", np.arctan)
analytic("sinh", np.sinh)
analytic("cosh", np.cosh)
analytic("tanh", np.tanh)
analytic("asinh", np.arcsinh)
analytic("acosh", np.arccosh, x=Operand(within=(1.05, 8)), breakpoints=(1,))
analytic("atanh", np.arctanh, x=UNIT, breakpoints=(-1, 1))
analytic("sigmoid", sigmoid, scale=lambda x: np.abs(sigmoid(x) ** 2 * x.imag))
# The gradient cancels near zero, and sin(pi * x) overflows for a large imaginary part.
analytic(
    "sinc", sinc, accuracy=COMPOSED, without=("backward/*float16/*", "*/complex64/large", *COMPLEX_NONFINITE)
)
analytic("angle", lambda x: np.angle(x if x.dtype.kind == "c" else x + 0.0), modes=WITH_OUT)

real_function("deg2rad", np.deg2rad)
real_function("rad2deg", np.rad2deg)
real_function("erf", erf, accuracy=COMPOSED)
real_function("erfc", erfc, accuracy=COMPOSED)
real_function("erfinv", erfinv, x=UNIT, breakpoints=(-1, 1))
real_function(
    "logit",
    logit,
    x=Operand(within=(0.01, 0.99)),
    options=[{}, {"eps": 0.25}],
    breakpoints=(0, 1),
    any_subgradient=True,
)
real_function(
    "lgamma", lambda x: Output(each(lgamma)(x), scale=np.ones(x.shape)), x=POSITIVE, accuracy=COMPOSED
)
real_function("digamma", digamma, x=POSITIVE, accuracy=COMPOSED, without=("backward/*/large",))
real_function("i0", lambda x: Output(np.i0(x), undefined=np.isinf(x)), accuracy=COMPOSED)

special("ndtr", lambda x: Output(erfc(-x / math.sqrt(2)) / 2, scale=np.ones(x.shape)), accuracy=ELEMENTARY)
special("entr", lambda x: np.where(x < 0, -np.inf, np.where(x == 0, 0, -x * np.log(x))), x=POSITIVE)
special("ndtri", each(normal_quantile), x=Operand(within=(0.01, 0.99)), dtypes=("float32", "float64"))
# NumPy has none of these, so float64 on the CPU stands in, and float64 itself cannot be checked.
for name in ("erfcx", "log_ndtr", "i0e", "i1", "i1e"):
    special(name, None, dtypes=("float32",))
for name in ("bessel_j0", "bessel_j1"):
    special(name, None, dtypes=("float32",), modes="out compile", scale=np.ones_like, without=("*/vast",))
