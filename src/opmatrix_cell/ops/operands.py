"""The tensor arguments of a declaration."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Callable

from opmatrix_cell.ops.dtypes import Array


@dataclass(frozen=True)
class Operand:
    # Sizes apart by spaces: a number, a name that the rules choose a size for, or a sum such as `2*n+1`.
    shape: str = ""
    # Where ordinary values lie. Special values ignore it.
    within: tuple[float, float] | None = None
    # A dtype of its own, whatever the case's.
    dtype: str = ""
    # Only ordinary values are valid here, as for a variance or a probability.
    plain: bool = False
    # Makes drawn values valid. It may use only exactly rounded arithmetic, or the bytes would vary by CPU.
    adjust: Callable[[Array], Array] | None = None
    differentiable: bool = True
    # For indices: the size that they stay below, and whether each occurs once along the last dimension.
    below: str = ""
    unique: bool = False


def Index(
    shape: str, below: str, *, unique: bool = False, adjust: Callable[[Array], Array] | None = None
) -> Operand:
    return Operand(shape, dtype="int64", plain=True, adjust=adjust, below=below, unique=unique)


def Mask(shape: str = "", adjust: Callable[[Array], Array] | None = None) -> Operand:
    return Operand(shape, dtype="bool", plain=True, adjust=adjust)
