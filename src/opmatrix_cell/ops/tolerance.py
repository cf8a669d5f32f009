"""The one table of tolerances, and how it turns a reference's answer into what is expected."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from opmatrix_cell.ops.dtypes import HALVES, INEXACT, LIMITS, REAL_PART, Array, complex_of, rounded


class Accuracy(NamedTuple):
    """An error of `half` (16-bit floats) or `full` epsilons is allowed, relative to the measure."""

    name: str
    half: float
    full: float
    # `value`: the element itself. `terms`: the reference applied to absolute values, which is the sum of
    # the magnitudes that were added. `largest`: the largest element of that output.
    measure: Literal["value", "terms", "largest"] = "value"


EXACT = Accuracy("exact", 0, 0)
ROUNDED = Accuracy("rounded", 1, 8)
ELEMENTARY = Accuracy("elementary", 2, 16)
COMPOSED = Accuracy("composed", 4, 64)
# Half types accumulate in float32 and round once.
SUMMED = Accuracy("summed", 1, 32, "terms")
CHAINED = Accuracy("chained", 4, 64, "terms")
NORMWISE = Accuracy("normwise", 4, 64, "largest")
FACTORED = Accuracy("factored", 16, 512, "largest")
GRADIENT = Accuracy("gradient", 8, 128)


@dataclass
class Output:
    """An answer of a reference that has more to say than its values."""

    values: Any
    # By default, the dtype follows from the inputs' dtype and the kind of the values.
    dtype: str = ""
    # True where torch promises no value.
    undefined: Any = None
    # Only magnitudes are compared, as for an eigenvector.
    up_to_sign: bool = False
    # The magnitude of what cancels on the way to each element; errors are relative to it too.
    scale: Any = None


@dataclass
class Expected:
    values: Array
    dtype: str
    # The error allowed in each element. None asks for equality.
    tolerance: Array | None = None
    undefined: Array | None = None
    up_to_sign: bool = False
    signed_zero: bool = False


def result_dtype(values: Array, computed_in: str) -> str:
    kind = values.dtype.kind
    if kind == "c":
        return complex_of(computed_in)
    if kind == "f":
        return REAL_PART.get(computed_in, computed_in) if computed_in in INEXACT else "float32"
    # NumPy sums unsigned integers as uint64, and torch as int64.
    return "int64" if values.dtype == np.uint64 else _INTEGER_NAMES[values.dtype]


# dtype.name is computed in Python at each use.
_INTEGER_NAMES = {np.dtype(name): name for name in ("bool", "uint8", "int8", "int16", "int32", "int64")}


def allowance(accuracy: Accuracy, dtype: str, magnitude: Array, scale: Any = None) -> Array:
    limits = LIMITS[dtype]
    relative = limits.eps * (accuracy.half if dtype in HALVES else accuracy.full)
    # Subnormals are spaced as the smallest normal numbers are.
    allowed: Array = np.maximum(magnitude, limits.smallest_normal) * relative
    if scale is None:
        return allowed
    if accuracy is SUMMED and dtype in HALVES:
        relative = LIMITS["float32"].eps * accuracy.full
    allowed = allowed + np.where(np.isfinite(scale), scale, 0) * relative
    return allowed


def expect(output: Output, computed_in: str, accuracy: Accuracy, signed_zero: bool) -> Expected:
    values = np.asarray(output.values)
    dtype = output.dtype or result_dtype(values, computed_in)
    undefined = None if output.undefined is None else np.broadcast_to(output.undefined, values.shape)
    if accuracy is EXACT or dtype not in INEXACT:
        return Expected(rounded(values, dtype), dtype, None, undefined, signed_zero=signed_zero)
    magnitude = np.abs(values)
    if accuracy.measure == "largest":
        largest = magnitude.max(initial=0, where=np.isfinite(magnitude))
        magnitude = np.full(values.shape, largest)
    tolerance = allowance(accuracy, dtype, magnitude, output.scale)
    return Expected(values, dtype, tolerance, undefined, output.up_to_sign, signed_zero)
