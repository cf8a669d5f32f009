"""Sorting, ranks and searching."""

from __future__ import annotations

from typing import Any

import numpy as np

from opmatrix_cell.ops import (
    ELEMENTARY,
    ORDERED,
    REALS,
    Array,
    Operand,
    Output,
    operator,
)
from opmatrix_suite.common import WITH_OUT

RANKED: dict[str, Any] = {"x": "a n", "dtypes": REALS, "modes": WITH_OUT, "any_magnitude": True, "lead": 2}
BOUNDARIES = Operand("k", adjust=np.sort)


def order(x: Array, dim: int = -1, descending: bool = False, stable: bool = True) -> Any:
    """Stable, with NaN as the largest value."""
    if not descending:
        return np.argsort(x, axis=dim, kind="stable")
    return x.shape[dim] - 1 - np.flip(np.argsort(np.flip(x, dim), axis=dim, kind="stable"), dim)


def picked(x: Array, indices: Array, dim: int, stable: bool = False) -> tuple[Array, Output]:
    """Values and their indices. Of equal elements, any may be named unless the order is stable."""
    values = np.take_along_axis(x, indices, dim)
    if stable:
        return values, Output(indices)
    rows, chosen = np.moveaxis(x, dim, -1)[..., None, :], np.moveaxis(values, dim, -1)[..., None]
    copies = ((rows == chosen) | ((rows != rows) & (chosen != chosen))).sum(-1)
    return values, Output(indices, undefined=np.moveaxis(copies, -1, dim) > 1)


def sort(x: Array, dim: int = -1, descending: bool = False, stable: bool = False) -> Any:
    return picked(x, order(x, dim, descending), dim, stable)


def topk(x: Array, k: int, dim: int = -1, largest: bool = True) -> Any:
    return picked(x, np.take(order(x, dim, largest), range(k), dim), dim)


def ranked(x: Array, ranks: Array, dim: int) -> tuple[Array, Output]:
    values, index = picked(x, np.take_along_axis(order(x, dim), ranks, dim), dim)
    return values.squeeze(dim), Output(index.values.squeeze(dim), undefined=index.undefined.squeeze(dim))


def median(x: Array, dim: int | None = None, skip_nan: bool = False) -> Any:
    if dim is None:
        return median(x.ravel(), 0, skip_nan)[0]
    numbers = (x == x).sum(dim, keepdims=True)
    # The lower of two middle values; NaN sorts last.
    middle = np.maximum(numbers - 1, 0) // 2
    return ranked(x, middle if skip_nan else np.where(numbers < x.shape[dim], -1, middle), dim)


def mode(x: Array, dim: int = -1) -> Any:
    rows = np.moveaxis(np.sort(x, dim), dim, -1)
    commonest = (rows[..., None] == rows[..., None, :]).sum(-1).argmax(-1)
    return ranked(x, np.expand_dims(commonest, dim), dim)


def unique(x: Array, return_inverse: bool = False, return_counts: bool = False) -> Any:
    values, inverse, counts = np.unique(x, return_inverse=True, return_counts=True)
    return (values, inverse.reshape(x.shape), counts) if return_inverse else values


def unique_consecutive(x: Array, return_counts: bool) -> Any:
    starts = np.flatnonzero(np.concatenate([np.ones(min(x.size, 1), bool), x[1:] != x[:-1]]))
    return x[starts], np.diff(starts, append=x.size)


def search(boundaries: Array, x: Array, right: bool = False) -> Output:
    return Output(np.searchsorted(boundaries, x, "right" if right else "left"), undefined=x != x)


DIRECTIONS = [{"stable": True}, {"descending": True}, {"dim": 0, "descending": True, "stable": True}]
operator("sort", "torch.sort(x)", sort, options=DIRECTIONS, **{**RANKED, "dtypes": ORDERED})
operator(
    "argsort",
    "torch.argsort(x)",
    lambda *x, **how: sort(*x, **how)[1],
    options=DIRECTIONS,
    **{**RANKED, "modes": "compile"},
)
operator("msort", "torch.msort(x)", lambda x: np.sort(x, 0), **RANKED)
operator(
    "topk",
    "torch.topk(x)",
    topk,
    options=[{"k": 3}, {"k": 2, "dim": 0, "largest": False}, {"k": 1}],
    at_least={"a": 2, "n": 3},
    empty="",
    **RANKED,
)
operator(
    "kthvalue",
    "torch.kthvalue(x)",
    lambda x, k, dim: ranked(x, np.full((1, 1), k - 1), dim),
    options=[{"k": 3, "dim": -1}, {"k": 1, "dim": 0}],
    at_least={"n": 3},
    empty="",
    **RANKED,
)
MIDDLE: dict[str, Any] = {
    **RANKED,
    "options": [{"dim": -1}, {}, {"dim": 0}],
    "empty": "",
    "without": ("out/*/[!d]*",),
}
operator("median", "torch.median(x)", median, **MIDDLE)
operator("nanmedian", "torch.nanmedian(x)", lambda x, dim=None: median(x, dim, skip_nan=True), **MIDDLE)
operator(
    "mode",
    "torch.mode(x)",
    mode,
    options=[{}, {"dim": 0}],
    empty="",
    without=("*nan*",),
    **{**RANKED, "modes": "out compile"},
)
operator(
    "quantile",
    "torch.quantile(x)",
    lambda x, q, dim, interpolation="linear": np.quantile(x, q, dim, method=interpolation),
    x="a n",
    dtypes=("float32", "float64"),
    accuracy=ELEMENTARY,
    scale=lambda x, dim, **_: np.abs(x).max(dim),
    # Its check of q depends on data, which a whole graph cannot hold.
    modes="out backward",
    empty="",
    without=("*inf*",),
    options=[{"q": 0.375, "dim": -1}, {"q": 0.75, "dim": 0, "interpolation": "lower"}],
)

# The size of these results depends on the data, which a whole graph cannot hold.
operator(
    "unique",
    "torch.unique(x)",
    unique,
    x="a n",
    dtypes=ORDERED,
    modes="",
    options=[{}, {"return_inverse": True, "return_counts": True}],
    lead=2,
    without=("*nan*",),
)
operator(
    "unique_consecutive",
    "torch.unique_consecutive(x)",
    unique_consecutive,
    x="n",
    dtypes=ORDERED,
    modes="",
    options=[{"return_counts": True}],
    without=("*nan*",),
)

SEARCH: dict[str, Any] = {
    "b": BOUNDARIES,
    "x": "a n",
    "dtypes": REALS,
    "modes": "out compile",
    "options": [{}, {"right": True}],
    "lead": 2,
    "at_least": {"k": 6},
}
operator("searchsorted", "torch.searchsorted(b, x)", search, without=("*some-nan",), **SEARCH)
operator(
    "bucketize",
    "torch.bucketize(x, b)",
    lambda x, b, right=False: search(b, x, right),
    without=("*some-nan-in-1",),
    **SEARCH,
)
