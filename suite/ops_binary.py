"""Elementwise arithmetic on two or three operands."""

from __future__ import annotations

import numpy as np

from opmatrix_cell.ops import (
    ALL,
    ELEMENTARY,
    NUMBERS,
    REALS,
    ROUNDED,
    SUMMED,
    Array,
    Operand,
    elementwise,
    operator,
)

EVERY = "out inplace backward compile"
DIVISOR = Operand(adjust=lambda y: np.where(y == 0, 7, y) if y.dtype.kind in "iu" else y)
# Integer division by zero raises.
BY_ZERO = ("*int*/*+zero", "*int*/*+scalar=0")


def power(x: Array, y: Array) -> Array:
    if x.dtype.kind != "i":
        return np.asarray(np.power(x, y))
    # A negative power of an integer truncates to zero, unless the base is 1 or -1.
    return np.where(
        y < 0, np.where((x == 1) | (x == -1), np.power(x, y & 1), 0), np.power(x, np.maximum(y, 0))
    )


elementwise(
    "fmod",
    "torch.fmod(x, y)",
    np.fmod,
    y=DIVISOR,
    dtypes=REALS,
    accuracy=ROUNDED,
    scalars="y",
    modes=EVERY,
    without=BY_ZERO,
)
elementwise(
    "pow",
    "torch.pow(x, y)",
    power,
    x=Operand(within=(0.1, 4)),
    dtypes=REALS,
    accuracy=ELEMENTARY,
    scalars="x y",
    modes=EVERY,
    without=("*int*/*+scalar=-*", "*int*/*+scalar=min"),
)
elementwise("eq", "torch.eq(x, y)", np.equal, dtypes=ALL, scalars="y", modes="out inplace compile")
elementwise(
    "clamp",
    "torch.clamp(x, y, z)",
    lambda x, y, z: np.minimum(np.maximum(x, y), z),
    dtypes=REALS,
    modes=EVERY,
    any_subgradient=True,
).also("min", "torch.clamp(x, min=y)", np.maximum, scalars="y").also(
    "max", "torch.clamp(x, max=y)", np.minimum, scalars="y"
)
operator(
    "vdot",
    "torch.vdot(x, y)",
    lambda x, y: (x.conj() * y).sum(dtype=x.dtype),
    x="n",
    y="n",
    dtypes=NUMBERS,
    accuracy=SUMMED,
    modes="out backward compile",
)
