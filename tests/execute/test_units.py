import random

import pytest

from opmatrix.execute.units import Source, divide, longest_first, may_select, select
from opmatrix.store.manifest import Scope
from opmatrix_cell.records import Planned, operator_of_test

SUITE = Source(("ops_a.py",), operators=True)


def random_listing(rng):
    return [
        (SUITE, Planned(f"op{op}", mode, [f"op{op}/{mode}/int8/{n}" for n in range(rng.randint(1, 40))]))
        for op in range(30)
        for mode in ("eager", "compile")
    ]


def batches(units):
    return {tuple(unit.cases) for unit in units if unit.together}


@pytest.mark.parametrize("seed", range(10))
def test_shards_partition_the_cases_and_never_change_a_batch(seed):
    rng = random.Random(seed)
    listing, total = random_listing(rng), rng.randint(2, 7)
    whole = divide(listing, lanes=2, batch=True, shard=None)
    # Each shard runs on a host of its own, with its own cores and collection order.
    sharded = [
        unit
        for number in range(1, total + 1)
        for unit in divide(
            rng.sample(listing, len(listing)), lanes=rng.randint(1, 64), batch=True, shard=(number, total)
        )
    ]
    planned = sorted(case for _, group in listing for case in group.cases)
    assert sorted(case for unit in sharded for case in unit.cases) == planned
    assert batches(sharded) == batches(whole)


def test_a_new_case_leaves_most_batches_as_they_were():
    listing = random_listing(random.Random(0))
    before = batches(divide(listing, lanes=2, batch=True, shard=None))
    listing.append((SUITE, Planned("abs", "compile", ["abs/compile/int8/0"])))
    assert len(before - batches(divide(listing, lanes=2, batch=True, shard=None))) <= 2 < len(before)


def test_asking_for_a_case_shows_that_its_file_could_not_be_collected():
    listing = [(Source((), False), Planned(op, "test", [f"test_{op}.py"])) for op in "ab"]
    assert select(listing, Scope(cases=("test_b.py::test_it",)), None) == listing[1:]


def test_what_took_longest_last_time_starts_first():
    listing = [(SUITE, Planned(op, "eager", [f"{op}/eager/int8/0"])) for op in ("quick", "slow")]
    units = longest_first(
        divide(listing, lanes=1, batch=True, shard=None), {"slow/eager": 5, "quick/eager": 1}
    )
    assert [unit.name for unit in units] == ["slow/eager", "quick/eager"]


def test_a_file_with_a_wanted_case_is_never_left_unlisted():
    rng, spared = random.Random(0), 0
    files = ["tests/test_add.py", "tests/test_addmm.py", "../t/mul_test.py", "test_add.py"]
    cases = [f"{file}::{test}" for file in files for test in ("test_a", "TestB::test_c[x/y]")]

    def glob_from(text):
        start, end = sorted(rng.choices(range(len(text) + 1), k=2))
        return rng.choice([text, f"{text[:start]}*{text[end:]}", f"{text[:start]}?{text[start + 1 :]}"])

    for _ in range(500):
        scope = Scope(
            ops=tuple(map(glob_from, rng.sample(["add", "mul"], rng.randrange(2)))),
            modes=tuple(map(glob_from, rng.sample(["test", "eager"], rng.randrange(2)))),
            cases=tuple(map(glob_from, rng.sample(cases, rng.randrange(3)))),
        )
        for file in files:
            group = Planned(operator_of_test(file), "test", [case for case in cases if case.startswith(file)])
            if not may_select(file, scope):
                spared += 1
                assert not select([(SUITE, group)], scope, None)
    assert spared > 500
