"""torch's dtypes, described without torch: limits, rounding and promotion."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

BOOL = ("bool",)
INTS = ("uint8", "int8", "int16", "int32", "int64")
HALVES = ("float16", "bfloat16")
FLOATS = (*HALVES, "float32", "float64")
COMPLEX = ("complex64", "complex128")
WIDE = ("float32", "float64", *COMPLEX)
INEXACT = FLOATS + COMPLEX
REALS = INTS + FLOATS
ORDERED = BOOL + REALS
NUMBERS = REALS + COMPLEX
ALL = BOOL + NUMBERS


class DType(str):
    """A dtype as the value of an option: torch's in the call, and its name in the reference."""

    def __repr__(self) -> str:
        return f"torch.{self}"


class Limits(NamedTuple):
    eps: float
    smallest_normal: float
    largest: float


LIMITS = {
    "float16": Limits(2.0**-10, 2.0**-14, 65504.0),
    "bfloat16": Limits(2.0**-7, 2.0**-126, (2 - 2.0**-7) * 2.0**127),
    "float32": Limits(2.0**-23, 2.0**-126, (2 - 2.0**-23) * 2.0**127),
    "float64": Limits(2.0**-52, 2.0**-1022, (2 - 2.0**-52) * 2.0**1023),
}
REAL_PART = {"complex64": "float32", "complex128": "float64"}
LIMITS.update({name: LIMITS[part] for name, part in REAL_PART.items()})

# NumPy has no bfloat16, so the host holds its values as float32.
HOST = {name: np.dtype("float32" if name == "bfloat16" else name) for name in ALL}
_KIND = {name: rank for rank, group in enumerate((BOOL, INTS, FLOATS, COMPLEX)) for name in group}
_SCALAR_DTYPE = {bool: "bool", int: "int64", float: "float32", complex: "complex64"}


def rounded(values: Any, dtype: str) -> Array:
    """The nearest values of a dtype, held in its host type."""
    if dtype != "bfloat16":
        return np.asarray(values).astype(HOST[dtype], copy=False)
    single = np.array(values, dtype=np.float32)
    bits = single.reshape(-1).view(np.uint32)
    nearest_even = (bits + (((bits >> 16) & 1) + 0x7FFF)) & 0xFFFF0000
    return np.where(np.isnan(single), single, nearest_even.view(np.float32).reshape(single.shape))


def widened(values: Array) -> Array:
    """References compute in float64 or complex128. Integers keep their type, and so wrap as torch's do."""
    kind = values.dtype.kind
    return values.astype(np.float64 if kind == "f" else np.complex128 if kind == "c" else values.dtype)


def complex_of(dtype: str) -> str:
    return "complex128" if dtype in ("float64", "complex128") else "complex64"


def _promote_pair(a: str, b: str) -> str:
    if a == b:
        return a
    low, high = sorted((a, b), key=ALL.index)
    if (low, high) == ("uint8", "int8"):
        return "int16"
    if (low, high) == HALVES:
        return "float32"
    return "complex128" if (low, high) == ("float64", "complex64") else high


def promote(tensors: Iterable[str], zero_dim: Iterable[str] = (), scalars: Iterable[complex] = ()) -> str:
    """torch's rule: a 0-dim tensor, and after it a Python number, counts only if it is of a higher kind."""
    result = ""
    for group in (list(tensors), list(zero_dim), [_SCALAR_DTYPE[type(value)] for value in scalars]):
        if not group:
            continue
        other = reduce(_promote_pair, group)
        if not result or _KIND[other] > _KIND[result]:
            result = complex_of(result) if result in FLOATS else other
    return result
