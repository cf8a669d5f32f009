import pytest
from generated import cases, check


@pytest.mark.parametrize(("op", "dtype", "number"), cases())
def test_case(op, dtype, number):
    check(op, dtype, number)
