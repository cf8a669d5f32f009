"""What a file of operator declarations imports. docs/operators.md is the manual."""

from __future__ import annotations

from opmatrix_cell.ops.declare import Operator, elementwise, include, operator
from opmatrix_cell.ops.dtypes import (
    ALL,
    BOOL,
    COMPLEX,
    FLOATS,
    INEXACT,
    INTS,
    LIMITS,
    NUMBERS,
    ORDERED,
    REALS,
    WIDE,
    Array,
    DType,
    rounded,
)
from opmatrix_cell.ops.operands import Index, Mask, Operand
from opmatrix_cell.ops.rules import Variant
from opmatrix_cell.ops.tolerance import (
    CHAINED,
    COMPOSED,
    ELEMENTARY,
    EXACT,
    FACTORED,
    NORMWISE,
    ROUNDED,
    SUMMED,
    Output,
)

__all__ = [
    "ALL",
    "BOOL",
    "CHAINED",
    "COMPLEX",
    "COMPOSED",
    "ELEMENTARY",
    "EXACT",
    "FACTORED",
    "FLOATS",
    "INEXACT",
    "INTS",
    "LIMITS",
    "NORMWISE",
    "NUMBERS",
    "ORDERED",
    "REALS",
    "ROUNDED",
    "SUMMED",
    "WIDE",
    "Array",
    "DType",
    "Index",
    "Mask",
    "Operand",
    "Operator",
    "Output",
    "Variant",
    "elementwise",
    "include",
    "operator",
    "rounded",
]
