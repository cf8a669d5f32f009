"""Comparisons, and logical and bitwise operators."""

from __future__ import annotations

from typing import Any

import numpy as np

from opmatrix_cell.ops import (
    ALL,
    BOOL,
    INTS,
    ORDERED,
    REALS,
    WIDE,
    Operand,
    elementwise,
    operator,
)
from opmatrix_suite.common import COMPLEX_NONFINITE, NO_GRADIENT, zeros_for

# A shift by a negative count, or by the width or more, is left to the device.
SHIFT = Operand(within=(0, 7), plain=True)
TRUTH = Operand(adjust=zeros_for(2, 12))


def predicate(name: str, reference: Any, **settings: Any) -> None:
    elementwise(name, f"torch.{name}(x, y)", reference, modes=NO_GRADIENT, **settings)


predicate("eq", np.equal, dtypes=ALL, scalars="y")
predicate("ne", np.not_equal, dtypes=ALL, scalars="y")
predicate("lt", np.less, dtypes=ORDERED, scalars="y")
predicate("le", np.less_equal, dtypes=ORDERED, scalars="y")
predicate("gt", np.greater, dtypes=ORDERED, scalars="y")
predicate("ge", np.greater_equal, dtypes=ORDERED, scalars="y")
for name in ("and", "or", "xor"):
    predicate(f"logical_{name}", getattr(np, f"logical_{name}"), x=TRUTH, y=TRUTH, dtypes=ALL)
    predicate(
        f"bitwise_{name}", getattr(np, f"bitwise_{name}"), dtypes=BOOL + INTS, scalars="y", without=("*=2.5",)
    )
predicate("bitwise_left_shift", np.left_shift, y=SHIFT, dtypes=INTS)
predicate("bitwise_right_shift", np.right_shift, y=SHIFT, dtypes=INTS)

elementwise(
    "isclose",
    "torch.isclose(x, y)",
    np.isclose,
    dtypes=WIDE,
    promotes=False,
    modes="compile",
    options=[{}, {"equal_nan": True}, {"rtol": 0.25, "atol": 0.5}],
    without=("*huge*", "*extremes*", *COMPLEX_NONFINITE),
)
operator(
    "isin",
    "torch.isin(x, y)",
    np.isin,
    x="a n",
    y="k",
    dtypes=REALS,
    options=[{}, {"invert": True}],
    modes="out compile",
    large={"n": 2000, "k": 300},
)
