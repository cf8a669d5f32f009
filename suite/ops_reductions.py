"""Reductions and scans."""

from __future__ import annotations

from typing import Any

import numpy as np

from opmatrix_cell.ops import (
    ALL,
    BOOL,
    CHAINED,
    COMPOSED,
    ELEMENTARY,
    FLOATS,
    INEXACT,
    INTS,
    NUMBERS,
    ORDERED,
    REALS,
    ROUNDED,
    SUMMED,
    WIDE,
    Array,
    DType,
    Index,
    Operand,
    Operator,
    Output,
    operator,
)
from opmatrix_suite.common import EVERY_MODE, WITH_OUT, zeros_for

Options = list[dict[str, Any]]
ALONG: Options = [{"dim": -1}, {"dim": 0}, {"dim": 1, "keepdim": True}]
WHOLE_OR_ALONG: Options = [{}, *ALONG]
SEVERAL: Options = [*WHOLE_OR_ALONG, {"dim": (0, 2)}]
CASTS: Options = [{"dtype": DType(name)} for name in ("bool", "int32", "float32", "float64")]
UNDEFINED_CASTS = (
    # A float beyond an integer's range, and a complex number as a real one.
    "*float*/*dtype=int32,[!o]*",
    "*/*dtype=int32,offset",
    "*/complex*dtype=*",
    # These outputs have no gradient, or a less precise one than the input.
    "backward/*dtype=[bi]*",
    "backward/float64/dtype=float32*",
)
NEAR_ONE = Operand("a b n", within=(0.75, 1.25))
# Partial products overflow or not, depending on their order.
PRODUCT_RANGE = ("*float*/*scaled-*", "*float*/*offset", "*float*/*negative", "*float*/*ties", "*large-shape")


def reducing(function: Any) -> Any:
    """Gives a NumPy reduction torch's keywords."""

    def reference(x: Array, dim: Any = None, keepdim: bool = False, dtype: str = "", **more: Any) -> Any:
        if not dtype:
            return function(x, axis=dim, keepdims=keepdim, **more)
        cast = x.astype(np.float64 if dtype in FLOATS else dtype)
        return Output(function(cast, axis=dim, keepdims=keepdim, dtype=cast.dtype), dtype)

    return reference


def reduction(name: str, reference: Any, **settings: Any) -> Operator:
    # out= needs a dim.
    without = ("out/*/[!d]*", "out/*/dtype=*", *settings.pop("without", ()))
    defaults = {"x": "a b n", "modes": WITH_OUT, "options": SEVERAL, "lead": 3, "without": without}
    declared = operator(name, f"torch.{name}(x)", reference, **{**defaults, **settings})
    if {} in declared.forms[0].options:
        declared.also("0-dim", f"torch.{name}(x)", reference, x="", options=[{}], modes="compile")
    return declared


def selection(name: str, reference: Any, **settings: Any) -> Operator:
    """Picks elements: any magnitude is safe, and an empty tensor has no answer."""
    return reduction(name, reference, **{"dtypes": ORDERED, "any_magnitude": True, "empty": "", **settings})


def with_index(value: Any, index: Any) -> Any:
    return lambda x, **where: (
        (reducing(value)(x, **where), reducing(index)(x, **where)) if where else value(x)
    )


def variance(x: Array, dim: Any = None, keepdim: bool = False, correction: int = 1) -> Output:
    value = np.var(x, axis=dim, keepdims=keepdim, ddof=correction)
    # Each deviation carries the rounding of the mean.
    return Output(value, scale=np.sqrt(value) * mean_magnitude(x, dim, keepdim))


def mean_magnitude(x: Array, dim: Any, keepdim: bool) -> Any:
    return np.mean(np.abs(x), axis=dim, keepdims=keepdim)


def deviation(x: Array, dim: Any = None, keepdim: bool = False, correction: int = 1) -> Output:
    return Output(
        np.sqrt(variance(x, dim, keepdim, correction).values), scale=mean_magnitude(x, dim, keepdim)
    )


def with_mean(spread: Any) -> Any:
    def reference(x: Array, dim: Any = None, keepdim: bool = False, correction: int = 1) -> Any:
        mean = np.mean(x, axis=dim, keepdims=keepdim)
        # A running mean meets inf - inf.
        undefined = np.isinf(x).any(axis=dim, keepdims=keepdim)
        return spread(x, dim, keepdim, correction), Output(
            mean, undefined=undefined, scale=mean_magnitude(x, dim, keepdim)
        )

    return reference


def logsumexp(x: Array, dim: Any, keepdim: Any = False) -> Output:
    value = np.logaddexp.reduce(x, axis=dim, keepdims=keepdim)
    return Output(value, scale=np.ones(value.shape))


def vector_norm(x: Array, ord: float = 2, dim: Any = None, keepdim: bool = False) -> Any:
    size = np.abs(x)
    if ord in (np.inf, -np.inf):
        return (np.max if ord > 0 else np.min)(size, axis=dim, keepdims=keepdim)
    total = np.sum(size**ord if ord else (size != 0) * 1.0, axis=dim, keepdims=keepdim)
    return total ** (1 / ord) if ord else total


def scan(name: str, reference: Any, **settings: Any) -> None:
    defaults = {"x": "a b n", "modes": WITH_OUT, "options": [{"dim": -1}, {"dim": 0}, {"dim": 1}], "lead": 2}
    operator(name, f"torch.{name}(x)", reference, **{**defaults, **settings})


def running_extreme(function: Any) -> Any:
    def reference(x: Array, dim: int) -> tuple[Array, Array]:
        best = function.accumulate(x, axis=dim)
        # Of equal elements, the last so far is named.
        places = np.where((x == best) | (x != x), np.indices(x.shape)[dim], 0)
        return best, np.maximum.accumulate(places, axis=dim)

    return reference


reduction(
    "sum",
    reducing(np.sum),
    dtypes=ALL,
    accuracy=SUMMED,
    options=SEVERAL + CASTS,
    empty="a n",
    without=UNDEFINED_CASTS,
)
reduction("nansum", reducing(np.nansum), dtypes=ORDERED, accuracy=SUMMED)
reduction(
    "mean",
    reducing(np.mean),
    dtypes=INEXACT,
    accuracy=SUMMED,
    options=SEVERAL + CASTS[2:],
    empty="a n",
    without=UNDEFINED_CASTS,
)
reduction("nanmean", reducing(np.nanmean), accuracy=CHAINED)
reduction(
    "prod",
    reducing(np.prod),
    x=NEAR_ONE,
    dtypes=BOOL + INTS + ("float32", "float64"),
    accuracy=COMPOSED,
    options=WHOLE_OR_ALONG + CASTS[:1],
    without=PRODUCT_RANGE + UNDEFINED_CASTS,
)
# Each gets rows of both answers.
for name, zeroed in (("all", zeros_for(3.75, 4)), ("any", zeros_for(0.25, 3.75))):
    # For uint8 alone, the answer is uint8.
    reduction(
        name,
        lambda x, name=name, **where: Output(
            reducing(getattr(np, name))(x, **where), "uint8" if x.dtype == np.uint8 else "bool"
        ),
        x=Operand("a b n", within=(-4, 4), adjust=zeroed),
        dtypes=ALL,
        options=WHOLE_OR_ALONG,
        modes="out compile",
        empty="a n",
    )
reduction(
    "count_nonzero",
    lambda x, dim=None: np.sum(x != 0, axis=dim),
    x=Operand("a b n", adjust=zeros_for(2, 12)),
    dtypes=ALL,
    options=[{}, *ALONG[:2]],
    modes="compile",
)
selection("amax", reducing(np.max))
selection("amin", reducing(np.min))
selection(
    "aminmax",
    lambda x, **where: (reducing(np.min)(x, **where), reducing(np.max)(x, **where)),
    options=WHOLE_OR_ALONG,
    modes="out compile",
)
selection("max", with_index(np.max, np.argmax), options=WHOLE_OR_ALONG)
selection("min", with_index(np.min, np.argmin), options=WHOLE_OR_ALONG)
selection("argmax", reducing(np.argmax), dtypes=REALS, options=WHOLE_OR_ALONG, modes="out compile")
selection("argmin", reducing(np.argmin), dtypes=REALS, options=WHOLE_OR_ALONG, modes="out compile")

SPREAD: dict[str, Any] = {
    "dtypes": INEXACT,
    "accuracy": ELEMENTARY,
    "options": [*SEVERAL, {"dim": -1, "correction": 0}],
    "empty": "",
    "at_least": {"a": 3},
}
reduction("var", variance, **SPREAD)
reduction("std", deviation, **SPREAD)
reduction("var_mean", with_mean(variance), modes="backward compile", **SPREAD)
reduction("std_mean", with_mean(deviation), modes="backward compile", **SPREAD)
reduction("logsumexp", logsumexp, accuracy=COMPOSED, options=SEVERAL[1:], any_magnitude=True)
reduction(
    "linalg.vector_norm",
    vector_norm,
    dtypes=INEXACT,
    accuracy=COMPOSED,
    empty="",
    without=("backward/*ord=0*",),
    options=[*SEVERAL, *({"dim": -1, "ord": order} for order in (0, 1, 3, np.inf, -np.inf))],
)
reduction(
    "norm",
    lambda x, p=2, **where: vector_norm(x, p, **where),
    accuracy=COMPOSED,
    options=[{}, {"dim": -1}, {"dim": 0, "p": 1}],
    lead=1,
)
operator(
    "dist",
    "torch.dist(x, y)",
    lambda x, y, p=2: vector_norm(x - y, p),
    x="a n",
    y="a n",
    accuracy=COMPOSED,
    options=[{}, {"p": 1}],
)
operator("trace", "torch.trace(x)", np.trace, x="m n", dtypes=INTS + WIDE, accuracy=SUMMED)
operator(
    "bincount",
    "torch.bincount(i)",
    np.bincount,
    i=Index("n", "k"),
    dtypes=("int64",),
    modes="",
    options=[{}, {"minlength": 90}],
    empty="",
).also(
    "weights",
    "torch.bincount(i, w)",
    np.bincount,
    w="n",
    dtypes=("float32", "float64"),
    accuracy=SUMMED,
    options=[{}],
)
operator(
    "histc",
    "torch.histc(x)",
    lambda x, bins, min, max: np.histogram(x, bins, (min, max))[0] * 1.0,
    x="a n",
    dtypes=("float32", "float64"),
    options=[{"bins": 8, "min": -2, "max": 2}],
    modes="out compile",
    # Rounding may put a value next to an edge into either bin.
    without=("*scaled-down", "*some-small"),
)

scan(
    "cumsum",
    lambda x, dim: np.cumsum(x, dim),
    dtypes=ALL,
    accuracy=SUMMED,
    modes=EVERY_MODE,
    without=("inplace/bool*", "inplace/*int[!6]*", "inplace/int16*"),
)
scan(
    "cumprod",
    lambda x, dim: np.cumprod(x, dim),
    x=NEAR_ONE,
    dtypes=NUMBERS,
    accuracy=COMPOSED,
    without=PRODUCT_RANGE,
)
scan("cummax", running_extreme(np.maximum), dtypes=ORDERED, any_magnitude=True)
scan("cummin", running_extreme(np.minimum), dtypes=ORDERED, any_magnitude=True)
scan(
    "logcumsumexp",
    lambda x, dim: np.logaddexp.accumulate(x, dim),
    accuracy=COMPOSED,
    scale=lambda x, dim: np.ones(x.shape),
    any_magnitude=True,
)
scan("diff", lambda x, dim: np.diff(x, axis=dim), dtypes=ALL, accuracy=ROUNDED, empty="")
operator(
    "trapezoid",
    "torch.trapezoid(x)",
    lambda x, dx=1.0: (x[..., 1:] + x[..., :-1]).sum(-1) * dx / 2,
    x="a n",
    dtypes=INEXACT,
    accuracy=CHAINED,
    options=[{}, {"dx": 0.5}],
)
