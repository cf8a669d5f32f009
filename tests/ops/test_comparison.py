"""The checks of the checks: each accepts a right answer and rejects a wrong one."""

import numpy as np
import pytest

from opmatrix_cell.ops import (
    ELEMENTARY,
    EXACT,
    FLOATS,
    LIMITS,
    NORMWISE,
    ROUNDED,
    SUMMED,
    Output,
    compare,
    rounded,
)
from opmatrix_cell.ops.tolerance import expect
from opmatrix_cell.ops.values import draw

INF, NAN = np.inf, np.nan


def error(found, wanted, accuracy=ROUNDED, dtype="float32", signed_zero=False, **output):
    with np.errstate(all="ignore"):
        expected = expect(Output(np.array(wanted), **output), dtype, accuracy, signed_zero)
        return compare.worst_error(rounded(found, expected.dtype), expected)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("kind", ["ordinary", "tiny", "small", "vast", "huge"])
def test_one_bad_element_fails_at_any_magnitude(dtype, kind):
    wanted = draw(kind, dtype, (5000,), "seed").astype(np.float64) * (1 + LIMITS[dtype].eps / 3)
    assert error(wanted, wanted, dtype=dtype) <= 0.5
    found = wanted.copy()
    found[-1] *= 1 - 20 * LIMITS[dtype].eps
    assert 1 < error(found, wanted, ELEMENTARY, dtype) <= compare.WORST


@pytest.mark.parametrize("accuracy", [EXACT, ROUNDED, NORMWISE])
def test_special_values_match_only_themselves(accuracy):
    specials = [NAN, INF, -INF, 0.0, 1.0]
    for i, found in enumerate(specials):
        for j, wanted in enumerate(specials):
            assert (error([found, 2], [wanted, 2.0], accuracy) <= 1) == (i == j), (found, wanted)


def test_overflow_must_give_infinity_of_the_right_sign():
    assert error([INF], [7e4], dtype="float16") == 0
    assert error([-INF], [7e4], dtype="float16") > 1
    assert error([65504], [7e4], dtype="float16") > 1
    assert error([INF], [6e4], dtype="float16") > 1


def test_only_a_subnormal_may_be_flushed():
    assert error([0], [1e-39]) == 0
    assert error([0], [1e-37]) > 1
    assert error([5e-39], [1e-39]) > 1


def test_the_sign_of_zero_counts_where_declared():
    assert error([0.0], [-0.0], EXACT) == 0
    assert error([0.0], [-0.0], EXACT, signed_zero=True) > 1


def test_integers_are_exact_in_every_class():
    assert error([2**62 + 1], [2**62], NORMWISE, "int64") > 1


def test_a_half_sum_gets_float32s_allowance_for_what_cancels():
    assert error([1.002], [1.0], SUMMED, "float16", scale=np.array([1000.0])) <= 1
    assert error([1.02], [1.0], SUMMED, "float16", scale=np.array([1000.0])) > 1


def test_an_undefined_element_excuses_no_other():
    assert error([9, 2], [1.0, 2.0], undefined=np.array([True, False])) == 0
    assert error([9, 3], [1.0, 2.0], undefined=np.array([True, False])) > 1


def test_a_lost_conjugate_fails():
    assert error([1 - 2j], [1 + 2j], dtype="complex64") > 1


def test_a_mismatch_names_the_worst_element_and_the_count():
    expected = expect(Output(np.array([[1.0, 2.0, 3.0]])), "float32", ROUNDED, False)
    text = compare.describe(np.array([[1.0, 2.5, 3.125]]), expected, {"x": np.array([7, 8, 9])})
    assert text == "worst at [0, 1]: found 2.5, expected 2.0 within 1.91e-06, x = 8\n2 of 3 elements differ"
