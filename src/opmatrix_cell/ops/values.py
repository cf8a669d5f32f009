"""Classes of input values.

Bits come from SHAKE-128 and pass only through exactly rounded arithmetic, so a seed gives the same bytes
with every NumPy and on every CPU.
"""

from __future__ import annotations

import hashlib
import math
from typing import Callable

import numpy as np

from opmatrix_cell.ops.dtypes import COMPLEX, FLOATS, HOST, LIMITS, REAL_PART, Array, rounded

Range = tuple[float, float]
INF, NAN = math.inf, math.nan

_STEPS = tuple(quarter / 4 for quarter in range(-26, 27))
_FLOAT_CHOICES: dict[str, tuple[float, ...]] = {
    "zero": (0.0, -0.0),
    "inf": (INF, -INF),
    "plus-inf": (INF,),
    "minus-inf": (-INF,),
    "nan": (NAN,),
    "nonfinite": (INF, -INF, NAN),
    "units": (1.0, -1.0, 2.0, -2.0, 0.5, -0.5, 3.0, -3.0),
    "ties": (-1.5, 0.0, 0.5, 2.0),
}


def _bits(seed: str, count: int) -> Array:
    return np.frombuffer(hashlib.shake_128(seed.encode()).digest(8 * count), dtype="<u8")


def uniform(seed: str, count: int) -> Array:
    """Values in [0, 1) with a full float64 mantissa."""
    fractions: Array = (_bits(seed, count) >> 11) * 2.0**-53
    return fractions


def _choose(choices: object, draws: Array, dtype: str = "float64") -> Array:
    table = np.array(choices, dtype=dtype)
    chosen: Array = table[(draws * len(table)).astype(np.intp)]
    return chosen


def _magnitudes(seed: str, count: int, low: int, high: int) -> Array:
    """Both signs, spread evenly over the exponents from 2**low up to 2**high."""
    mantissa, exponent, sign = uniform(seed, 3 * count).reshape(3, count)
    # A mantissa short of 2 cannot round up to infinity.
    spread = np.ldexp(1 + mantissa * 0.984375, (low + np.floor(exponent * (high - low))).astype(np.int32))
    signed: Array = np.where(sign < 0.5, -spread, spread)
    return signed


def _exponents(kind: str, dtype: str) -> tuple[int, int] | None:
    limits = LIMITS[dtype]
    bottom, top = math.frexp(limits.smallest_normal)[1] - 1, math.frexp(limits.largest)[1]
    return {
        "subnormal": (bottom - 6, bottom),
        "tiny": (bottom, bottom + 3),
        "small": (max(bottom + 3, -40), -2),
        "large": (2, 6),
        "vast": (7, min(top - 2, 40)),
        "huge": (top - 2, top),
    }.get(kind)


def _floats(kind: str, dtype: str, seed: str, count: int, within: Range | None) -> Array:
    if kind in _FLOAT_CHOICES:
        return _choose(_FLOAT_CHOICES[kind], uniform(seed, count))
    if kind == "steps":
        return np.resize(np.array(_STEPS)[np.argsort(_bits(seed, len(_STEPS)), kind="stable")], count)
    if kind.startswith("at="):
        return np.full(count, float(kind[3:]))
    if kind.startswith("near="):
        point = float(kind[5:])
        step = abs(point) * LIMITS[dtype].eps or LIMITS[dtype].smallest_normal
        return _choose((point - step, point + step), uniform(seed, count))
    if kind == "exp-limit":
        edge = {"float16": 11, "float64": 709}.get(dtype, 88)
        around = [sign * (edge + past) for sign in (1, -1) for past in (-1, 0, 0.5, 1, 2, 12)]
        return _choose(around, uniform(seed, count))
    if kind == "extremes":
        limits = LIMITS[dtype]
        ends = (limits.largest, -limits.largest, limits.smallest_normal, -limits.smallest_normal)
        return _choose(ends, uniform(seed, count))
    exponents = None if kind == "ordinary" else _exponents(kind, dtype)
    if exponents:
        return _magnitudes(seed, count, *exponents)
    low, high = within or (-4.0, 4.0)
    ordinary: Array = uniform(seed, count) * (high - low) + low
    if low < 0 < high:
        # Small magnitudes are a class of their own.
        gap = (high - low) / 32
        ordinary += np.copysign(gap, ordinary) * (np.abs(ordinary) < gap)
    return _FROM_ORDINARY[kind](ordinary, dtype)


_FROM_ORDINARY: dict[str, Callable[[Array, str], Array]] = {
    "ordinary": lambda values, dtype: values,
    "negative": lambda values, dtype: -np.abs(values) - 0.25,
    # Far from zero compared with their spread, and beyond where exp overflows float32.
    "offset": lambda values, dtype: values + 100,
    # A square leaves float16's range, but not that of the float32 in which half types accumulate.
    "scaled-up": lambda values, dtype: values * (2.0**7 if dtype == "float16" else 2.0**24),
    "scaled-down": lambda values, dtype: values * (2.0**-10 if dtype == "float16" else 2.0**-24),
}


def _complexes(kind: str, dtype: str, seed: str, count: int, within: Range | None) -> Array:
    real, imaginary = {
        "real-axis": ("ordinary", "at=0"),
        "imaginary-axis": ("at=0", "ordinary"),
        "zero": ("at=0", "at=0"),
        "inf": ("inf", "at=0"),
        "nan": ("nan", "ordinary"),
    }.get(kind, (kind, kind))
    values = np.empty(count, dtype=np.complex128)
    values.real = _floats(real, REAL_PART[dtype], seed, count, within)
    values.imag = _floats(imaginary, REAL_PART[dtype], seed + "i", count, within)
    return values


def _integers(kind: str, dtype: str, seed: str, count: int, within: Range | None) -> Array:
    if dtype == "bool":
        return uniform(seed, count) < {"zero": 0, "one": 1}.get(kind, 0.5)
    if kind == "large":
        return _bits(seed, count).astype(dtype)
    if kind == "ordinary":
        low, high = within or (-20, 20)
        low, high = math.ceil(max(low, 0) if dtype == "uint8" else low), math.floor(high)
        drawn: Array = np.floor(uniform(seed, count) * (high - low + 1)) + low
        # Minus one is a class of its own, since the smallest integer cannot be divided by it.
        return drawn if within else np.where(drawn == -1, low, drawn)
    info = np.iinfo(dtype)
    choices = {
        "zero": (0,),
        "one": (1,),
        "minus-one": (-1,),
        "min": (info.min,),
        "max": (info.max,),
        "extremes": (info.min, info.min + 1, info.max - 1, info.max),
        "ties": (0, 1, 2, 5),
        "units": (1, 2, 3),
        "negative": tuple(range(-20, 0)),
    }[kind]
    return _choose(choices, uniform(seed, count), dtype)


def draw(kind: str, dtype: str, shape: tuple[int, ...], seed: str, within: Range | None = None) -> Array:
    """Values of a class. `some-` before its name scatters a few among ordinary ones, and `most-` many."""
    count = math.prod(shape)
    if kind.startswith(("some-", "most-")):
        special = draw(kind[5:], dtype, (count,), seed, within)
        ordinary = draw("ordinary", dtype, (count,), seed + "o", within)
        if kind.startswith("most-"):
            # Ordinary neighbours keep the case able to fail where the special result is undefined.
            special[4::5] = ordinary[4::5]
            return special.reshape(shape)
        places = (uniform(seed + "p", 1 + count // 48) * count).astype(np.intp)
        ordinary[places] = special[places]
        return ordinary.reshape(shape)
    if dtype in FLOATS:
        return rounded(_floats(kind, dtype, seed, count, within), dtype).reshape(shape)
    make = _complexes if dtype in COMPLEX else _integers
    return make(kind, dtype, seed, count, within).astype(HOST[dtype], copy=False).reshape(shape)


def indices(shape: tuple[int, ...], below: int, unique: bool, seed: str) -> Array:
    if not unique:
        return (uniform(seed, math.prod(shape)) * below).astype(np.int64).reshape(shape)
    keys = _bits(seed, math.prod(shape[:-1]) * below).reshape(*shape[:-1], below)
    return np.argsort(keys, kind="stable")[..., : shape[-1]].astype(np.int64)
