import random

import pytest

from opmatrix.plan.names import matcher
from opmatrix.plan.versions import CannVersion, cann_in_range, package_in_range

OLDEST_FIRST = [
    "8.0.RC3", "8.0.0", "8.1.RC1", "8.2.RC1.alpha003", "8.2.RC1", "8.3.RC1", "8.3.RC2", "8.5.0.alpha001",
    "8.5.0", "9.0.0-beta.1", "9.0.0-beta.2", "9.0.0", "9.1.T6", "9.1.0", "9.10.0",
]  # fmt: skip


def test_cann_versions_sort_in_release_order_and_keep_their_spelling():
    shuffled = random.Random(1).sample(OLDEST_FIRST, len(OLDEST_FIRST))
    assert [
        str(version) for version in sorted(CannVersion.parse(text.lower()) for text in shuffled)
    ] == OLDEST_FIRST


@pytest.mark.parametrize(
    ("version", "allowed", "expected"),
    [
        ("9.0.0", ">=9.0.0,<9.1.0", True),
        ("9.1.0", ">=9.0.0, <9.1.0", False),
        ("8.3.RC1", ">=8.3", True),
        ("8.3.RC1", "<8.3", False),
        ("9.0.0", ">=9", True),
        ("8.3.RC2", "8.3.*", True),
        ("8.3.RC1", "8.3.rc1", True),
        ("9.0.0-beta.1", ">=9.0.0", False),
        ("8.5.0", "!=8.5.0", False),
    ],
)
def test_cann_ranges(version, allowed, expected):
    assert cann_in_range(version, allowed) is expected


def test_a_package_range_admits_local_builds_and_release_candidates():
    assert package_in_range("2.7.1+cpu", "2.7.1")
    assert package_in_range("2.8.0rc1", ">=2.7")
    assert not package_in_range("2.7.1.post2", "==2.7.1")


def test_brackets_in_a_glob_are_text():
    assert matcher(["t.py::test[a-b]*"])("t.py::test[a-b]")
    assert not matcher(["t.py::test[a-b]"])("t.py::testa")
