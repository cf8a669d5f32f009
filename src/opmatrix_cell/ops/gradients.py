"""Expected gradients, from finite differences of the reference. They owe nothing to autograd."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from opmatrix_cell.ops.cases import Case
from opmatrix_cell.ops.dtypes import LIMITS, Array
from opmatrix_cell.ops.tolerance import GRADIENT, Expected, allowance

# What rounding inside a float64 reference may contribute to a difference, relative to its values.
_NOISE = 16 * LIMITS["float64"].eps
# Slopes that differ by more than this share meet at a kink. Steeper ones than the second mark a jump or pole.
_KINK, _STEEPEST = 1e-4, 16.0
_STEP = 2.0**-18


def _directions(values: Array) -> tuple[complex, ...]:
    return (1.0, 1j) if values.dtype.kind == "c" else (1.0,)


def _sum_to(values: Array, shape: tuple[int, ...]) -> Array:
    """Undoes broadcasting."""
    lead = values.ndim - len(shape)
    axes = (*range(lead), *(lead + axis for axis, size in enumerate(shape) if size == 1))
    return np.asarray(values.sum(axis=axes)).reshape(shape)


def _elementwise(case: Case, place: int, incoming: Array, dtype: str) -> Expected:
    given = case.arguments()
    arguments = list(np.broadcast_arrays(*given))
    x = arguments[place]
    step = 2.0**-15 * np.clip(np.abs(x), 2.0**-4, 4)
    centre = case.answer(arguments)[0]
    slope, slack = np.zeros_like(x), np.zeros(x.shape)
    undefined = ~(np.abs(centre.values) <= LIMITS[dtype].largest)
    if centre.undefined is not None:
        undefined = undefined | centre.undefined
    for direction in _directions(x):
        f = {}
        for k in (-2, -1, 0, 1, 2):
            arguments[place] = x + k * step * direction
            f[k] = np.real(np.conj(incoming) * case.answer(arguments)[0].values)
        left = (3 * f[0] - 4 * f[-1] + f[-2]) / (2 * step)
        right = (4 * f[1] - 3 * f[0] - f[2]) / (2 * step)
        central = (8 * (f[1] - f[-1]) - (f[2] - f[-2])) / (12 * step)
        doubt = np.maximum(np.abs(left - central), np.abs(right - central))
        noise = _NOISE * np.abs(incoming) * (np.abs(centre.values) + np.abs(x)) / step
        smooth = doubt <= _KINK * (np.abs(central) + np.abs(incoming)) + noise
        # Breakpoints lie on quarters. Elsewhere, unequal slopes mean only that one is nearby.
        kink = (
            ~smooth
            & (np.maximum(np.abs(left), np.abs(right)) < _STEEPEST * np.abs(incoming))
            & (x.dtype.kind == "f")
        )
        kink = kink & (np.real(x) % 0.25 == 0)
        low, high = np.minimum(left, right), np.maximum(left, right)
        if case.form.any_subgradient:
            at_kink, width = (low + high) / 2, (high - low) / 2
        else:
            # Autograd documents that it takes the subgradient of least magnitude.
            at_kink, width = np.clip(0, low, high), np.zeros(x.shape)
        slope = slope + direction * np.where(kink, at_kink, central)
        slack = slack + noise + np.where(kink, width + 1e-7, 2 * doubt)
        undefined = undefined | ~(smooth | kink)
    tolerance = allowance(GRADIENT, dtype, np.abs(slope), np.abs(incoming)) + slack
    shape = given[place].shape
    return Expected(_sum_to(slope, shape), dtype, _sum_to(tolerance, shape), _sum_to(undefined, shape) > 0)


@dataclass(frozen=True)
class _Point:
    """Where a reference is differentiated. Cases that differ in dtype or layout share one."""

    key: tuple[object, ...]
    case: Case = field(compare=False)


@lru_cache(maxsize=32)
def _jacobians(point: _Point, place: int, outputs: int) -> tuple[Array, Array, Array]:
    """The outputs, then their slopes to the right and to the left, by direction and input element."""
    case, arguments = point.case, point.case.arguments()
    x = arguments[place] = np.array(arguments[place], order="C")

    def evaluate() -> Array:
        return np.concatenate([output.values for output in case.answer(arguments)[:outputs]], axis=None)

    centre, elements, directions = evaluate(), x.reshape(-1), _directions(x)
    moved = np.empty((2, len(directions), x.size, centre.size), centre.dtype)
    for index, value in enumerate(elements.tolist()):
        for (side, sign), (number, direction) in itertools.product(enumerate((1, -1)), enumerate(directions)):
            elements[index] = value + sign * _STEP * direction
            moved[side, number, index] = evaluate()
        elements[index] = value
    return centre, (moved[0] - centre) / _STEP, (centre - moved[1]) / _STEP


def _shaped(case: Case, place: int, incoming: Sequence[Array], dtype: str) -> Expected:
    arguments = case.arguments()
    x, weights = arguments[place], np.concatenate(incoming, axis=None).conj()
    key = (case.source(), case.form.reference, *((entry.shape, entry.tobytes()) for entry in arguments))
    centre, *slopes = _jacobians(_Point(key, case), place, len(incoming))
    right, left = ((side * weights).real for side in slopes)
    slope = np.array(_directions(x)) @ (right + left).sum(axis=-1) / 2
    terms = np.abs(right + left).sum(axis=-1).max(axis=0) / 2
    # At a tie, any slope between the two sides is right. Elsewhere their gap bounds the truncation.
    gap = np.abs(right - left).sum(axis=(0, -1)) / 2
    tied = gap > _KINK * 10 * (terms + 1)
    slack = np.where(tied, gap, gap * 1e-2) + _NOISE * np.abs(centre * weights).sum() / _STEP
    scale = terms.max(initial=0, where=~tied & np.isfinite(terms))
    tolerance = allowance(GRADIENT, dtype, np.full(x.size, scale)) + slack
    undefined = ~(slack < _STEEPEST)
    return Expected(slope.reshape(x.shape), dtype, tolerance.reshape(x.shape), undefined.reshape(x.shape))


def expected_gradient(case: Case, name: str, incoming: Sequence[Array], dtype: str) -> Expected:
    """The gradient for one operand, given that of each differentiable output."""
    place = list(case.form.operands).index(name)
    if case.form.is_elementwise:
        return _elementwise(case, place, incoming[0], dtype)
    return _shaped(case, place, incoming, dtype)
