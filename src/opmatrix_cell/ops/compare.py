"""Found against expected, element by element. No share of outliers is forgiven."""

from __future__ import annotations

import numpy as np

from opmatrix_cell.ops.dtypes import LIMITS, Array
from opmatrix_cell.ops.tolerance import Expected

# Stands for an error that no tolerance covers, since JSON has no infinity.
WORST = 1e9


# Repro scripts carry this function's source, so it may use only NumPy, LIMITS and WORST.
def errors(found: Array, expected: Expected) -> Array:
    """Each element's error as a share of its tolerance."""
    wanted, tolerance = expected.values, expected.tolerance
    if expected.up_to_sign:
        found, wanted = np.abs(found), np.abs(wanted)
    same = (found == wanted) | ((found != found) & (wanted != wanted))
    share = np.full(wanted.shape, WORST)
    if tolerance is not None:
        limits = LIMITS[expected.dtype]
        if wanted.dtype.kind == "c":
            # Which part of a complex result is infinite or NaN depends on the formula.
            beyond = ~(np.maximum(np.abs(wanted.real), np.abs(wanted.imag)) + tolerance <= limits.largest)
            same |= beyond & ~np.isfinite(found)
        else:
            same |= np.isinf(found) & (np.sign(found) * wanted + tolerance > limits.largest)
        same |= (found == 0) & (np.abs(wanted) < limits.smallest_normal)
        share = np.fmin(np.abs(found - wanted) / tolerance, WORST)
    share = np.where(same, 0.0, share)
    if expected.signed_zero and wanted.dtype.kind == "f":
        share = np.where((wanted == 0) & (np.signbit(found) != np.signbit(wanted)), WORST, share)
    return share if expected.undefined is None else np.where(expected.undefined, 0.0, share)


def worst_error(found: Array, expected: Expected) -> float:
    if not found.size:
        return 0.0
    if expected.tolerance is None:
        if found.tobytes() == expected.values.tobytes():
            return 0.0
    elif expected.undefined is None and not expected.signed_zero:
        # Nearly every case ends here. A NaN makes the comparison false.
        worst = float((np.abs(found - expected.values) / expected.tolerance).max())
        if worst <= 1:
            return worst
    return float(errors(found, expected).max())


def describe(found: Array, expected: Expected, inputs: dict[str, Array]) -> str:
    """The worst element, with those of `inputs` that lie at the same place."""
    share = errors(found, expected)
    place = tuple(int(i) for i in np.unravel_index(share.argmax(), share.shape))
    line = f"worst at {list(place)}: found {found[place].item()}, expected {expected.values[place].item()}"
    if expected.tolerance is not None and np.isfinite(expected.values[place]):
        line += f" within {expected.tolerance[place]:.3g}"
    for name, values in inputs.items():
        line += f", {name} = {np.broadcast_to(values, found.shape)[place].item()}"
    return f"{line}\n{np.count_nonzero(share > 1)} of {share.size} elements differ"
