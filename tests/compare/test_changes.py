import itertools
import random

import pytest
from render.runs import Cell, report_of

from opmatrix.causes import normalise
from opmatrix.compare.changes import kind_of_move
from opmatrix.store.table import NAMES
from opmatrix_cell.records import STATUSES, Result

CASE = "add/eager/float32/a"
# Rows are before and columns after, in the order of NAMES. r: regression, f: fix, c: changed, n: new, l: lost.
CONTRACT = {
    "absent":      ". n n n n n n n n . .",
    "pass":        "l . r r r r r r r l l",
    "fallback":    "l f . r r r r r r l l",
    "unsupported": ". f f . c c c r r . .",
    "fail":        ". f f c . c c r r . .",
    "flaky":       ". f f c c . c r r . .",
    "error":       ". f f c c c . r r . .",
    "crash":       ". f f c c c c . r . .",
    "timeout":     ". f f c c c c r . . .",
    "skipped":     ". n n n n n n n n . .",
    "missing":     ". . . . . . . . . . .",
}  # fmt: skip


def test_every_move_between_statuses():
    assert {
        before: " ".join((kind_of_move(before, after) or ".")[0] for after in NAMES) for before in NAMES
    } == CONTRACT


def changes(tmp_path, before, after, **info):
    report = report_of(tmp_path, [Cell("a", before), Cell("b", after, info)])
    (comparison,) = report.comparisons
    return comparison, {(report.table.cases.ids[change.row], change.kind) for change in comparison.changes}


@pytest.mark.parametrize("seed", range(25))
def test_random_cells_obey_the_rules_case_by_case(tmp_path, seed):
    rng = random.Random(seed)
    ids = [f"op{n % 3}/eager/int8/{n}" for n in range(rng.choice([3, 60]))]
    choices = rng.choice([STATUSES, ("pass",) * 12 + ("fail", "fallback")])
    cells = [
        {
            case: Result(case, rng.choice(choices), inputs=rng.choice("1112"))
            for case in ids
            if rng.random() < 0.95
        }
        for _ in range(3)
    ]
    report = report_of(tmp_path, [Cell(name, results) for name, results in zip("abc", cells, strict=True)])
    assert [(each.before.name, each.after.name) for each in report.comparisons] == [
        ("a", "b"),
        ("b", "c"),
        ("a", "c"),
    ]
    for comparison, (old, new) in zip(
        report.comparisons, [*itertools.pairwise(cells), cells[::2]], strict=True
    ):
        expected = set()
        for case in ids:
            before, after = (results[case].status if case in results else "absent" for results in (old, new))
            both_ran = not {before, after} & {"absent", "skipped", "missing"}
            if kind_of_move(before, after) and not (both_ran and old[case].inputs != new[case].inputs):
                expected.add((case, kind_of_move(before, after)))
        assert {
            (report.table.cases.ids[change.row], change.kind) for change in comparison.changes
        } == expected
        assert sum(len(finding.changes) for finding in comparison.findings) == len(expected)
    # Whatever the inputs, nothing that worked may stop working under a green verdict.
    worse = [
        case
        for case, result in cells[0].items()
        if result.status in ("pass", "fallback")
        and getattr(cells[2].get(case), "status", "") not in ("pass", "fallback")
    ]
    assert not (worse and report.verdict.state == "qualified")


def test_other_inputs_or_devices_are_counted_and_not_compared(tmp_path):
    comparison, found = changes(
        tmp_path, {CASE: Result("", "pass", inputs="1")}, {CASE: Result("", "fail", inputs="2")}
    )
    assert (found, comparison.note) == (set(), "1 case not compared: their inputs differ.")
    comparison, found = changes(tmp_path, {CASE: "pass"}, {CASE: "fail"}, device="cuda")
    assert (found, len(comparison.uncompared)) == (set(), 1)


def test_a_broken_cell_is_not_a_flood_of_changes(tmp_path):
    assert changes(tmp_path, {CASE: "pass"}, {}, cause="no such wheel")[1] == set()


def test_a_mode_left_out_on_purpose_is_not_lost(tmp_path):
    before = {CASE: "pass", "add/out/float32/a": "pass", "mul/eager/float32/a": "pass"}
    assert changes(tmp_path, before, {CASE: "pass"}, modes=["eager"])[1] == {("mul/eager/float32/a", "lost")}


@pytest.mark.parametrize(
    ("before", "after", "kinds"),
    [
        ({"error": 0.1}, {"error": 0.45}, {"drift"}),
        ({"error": 0.2}, {"error": 0.7}, set()),
        ({"error": 0.01}, {"error": 0.2}, set()),
        ({"kernels": ("aclnnAdd",)}, {"kernels": ("legacy:Add",)}, {"changed"}),
        ({"kernels": ("legacy:Add",)}, {"kernels": ("aclnnAdd",)}, set()),
        ({"timings": (1.0, 1.1, 1.2)}, {"timings": (2.0, 2.1, 2.3)}, {"slower"}),
        ({"timings": (1.0, 1.1, 1.2)}, {"timings": (1.1, 4.0, 4.0)}, set()),
        ({}, {"timings": (9.0,)}, set()),
    ],
)
def test_changes_between_two_passes(tmp_path, before, after, kinds):
    _, found = changes(tmp_path, {CASE: Result("", "pass", **before)}, {CASE: Result("", "pass", **after)})
    assert {kind for _, kind in found} == kinds


def test_four_hundred_cases_with_one_cause_are_one_finding(tmp_path):
    ids = [f"add/eager/float32/{n}" for n in range(400)]
    message = (
        "Error: 2027-01-02-10:11:{0:02} (PID:{0}) at 0x7f{0:x} in /tmp/t{0}/k.cpp, code is 507015\nline {0}"
    )
    after = {case: Result("", "error", message.format(n)) for n, case in enumerate(ids)}
    (finding,) = changes(tmp_path, dict.fromkeys(ids, "pass"), after)[0].findings
    assert (len(finding.changes), "507015" in finding.cause) == (400, True)


def test_causes_that_differ_stay_apart():
    assert normalise("error code is 507015") != normalise("error code is 161002")
    assert normalise("not implemented for float16") != normalise("not implemented for float32")


def test_a_failed_canary_is_one_finding(tmp_path):
    ids = [f"{op}/compile/float32/a" for op in ("add", "mul", "div")]
    comparison, _ = changes(
        tmp_path,
        dict.fromkeys(ids, "pass"),
        dict.fromkeys(ids, "missing"),
        mode_faults={"compile": "no triton"},
    )
    assert [(f.kind, f.op, f.cause) for f in comparison.findings] == [
        ("lost", "*", "mode compile does not work: no triton")
    ]
