"""The release verdict. It fails closed: whatever is not shown to work is a gap."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from opmatrix.compare.model import Comparison, Finding, Verdict
from opmatrix.compare.trace import TraceScope
from opmatrix.store.table import ABSENT, Cases, Column
from opmatrix.words import listed, plural
from opmatrix_cell.records import MODES, NO_TESTS, OPERATOR_FILES, RIGHT, TEST_MODE, WRONG

_NEVER_COVERED = ("collectives", "graph mode")


def judge(cases: Cases, comparison: Comparison, device: str | None, trace: TraceScope | None) -> Verdict:
    baseline, candidate = comparison.before, comparison.after
    in_scope = np.ones(len(cases), bool)
    if trace:
        in_scope[:] = [trace.includes(cases, row) for row in range(len(cases))]
    blocking = [scoped for f in comparison.findings if f.blocks and (scoped := _within(f, in_scope)).changes]
    gaps = [gap for column in (baseline, candidate) for gap in _cell_gaps(column, device)]
    if "broken" not in (baseline.state, candidate.state):
        gaps += _pair_gaps(cases, comparison, in_scope)
    if lost := sum(len(finding.changes) for finding in blocking if finding.kind == "lost"):
        gaps.append(
            f"{candidate.name} has no result for {plural(lost, 'case')} that worked in {baseline.name}."
        )
    return Verdict(
        comparison=comparison,
        gaps=list(dict.fromkeys(gaps)),
        blocking=blocking,
        scope=_scope(cases, candidate, trace),
        not_covered=_not_covered(cases, candidate, trace),
        cautions=list(_cautions(cases, comparison, in_scope)),
    )


def _within(finding: Finding, in_scope: np.ndarray) -> Finding:
    return replace(finding, changes=[change for change in finding.changes if in_scope[change.row]])


def _cell_gaps(column: Column, device: str | None) -> Iterator[str]:
    info, name = column.info, column.name
    if info.cause:
        yield f"{name} is broken: {info.cause.splitlines()[0]}"
        return
    yield from (f"{name} is incomplete: {gap}." for gap in info.gaps)
    if missing := column.counts.get("missing"):
        told = (result for result in column.details.values() if result.status == "missing")
        example = next((f", such as {r.case}: {r.message.splitlines()[0]}" for r in told if r.message), ".")
        yield f"{name} is incomplete: {plural(missing, 'case')} missing{example}"
    if column.scope.narrowing:
        yield f"The run was narrowed by {column.scope.narrowing}. Only a whole run qualifies."
    if info.loaded.stand_in:
        yield f"{name} ran on a stand-in runtime, not on an NPU."
    if device and device != info.device:
        yield f"The device of {name} is {info.device}, not {device}."
    elif not device and info.device == "unknown":
        yield f"{name} was imported, so its device is unknown. Accept that with `gate --device unknown`."
    elif not device and info.is_ascend and info.device != "npu":
        yield (
            f"{name} is an Ascend stack but ran on {info.device}. "
            f"`gate --device {info.device}` judges torch on that device alone."
        )


def _pair_gaps(cases: Cases, comparison: Comparison, in_scope: np.ndarray) -> Iterator[str]:
    baseline, candidate = comparison.before, comparison.after
    executions = [set(column.info.execution.split()) for column in (baseline, candidate)]
    if baseline is candidate or executions[0] & executions[1]:
        yield f"The baseline {baseline.name} and the candidate {candidate.name} are one execution."
    passed = _modes(cases, candidate.has(["pass"]))
    planned = ~candidate.has([ABSENT])
    planned[_empty_files(candidate)] = False
    for mode in dict.fromkeys([*_modes(cases, planned), *(candidate.info.modes or ())]):
        if mode not in passed:
            yield f"No {mode} case passed in {candidate.name}{_first_reason(cases, candidate, mode)}"
    for file in _uncollected(cases, candidate):
        if PurePath(file).match(OPERATOR_FILES) or not file.endswith(".py"):
            yield f"{file} could not be collected in {candidate.name}, so what it holds did not run."
    if len(cases) and not in_scope.any():
        yield "The suite has no case for any operator of the trace. Declare some, or judge without it."
        return
    compared = in_scope.copy()
    compared[comparison.uncompared] = False
    if not (compared & baseline.has(RIGHT) & ~candidate.has([ABSENT])).any():
        yield f"No case that worked in {baseline.name} could be compared. {comparison.note}".strip()
        return
    # Changed inputs must not let a newly failing case through unseen.
    unjudged = in_scope & ~compared & baseline.has(RIGHT) & candidate.has(WRONG | {"unsupported"})
    unjudged[list(cases.varying)] = False
    if unjudged.any():
        yield (
            f"{unjudged.sum():,} cases worked in {baseline.name} and not in {candidate.name}, but on other inputs. "
            "Run the baseline again with this suite."
        )


def _uncollected(cases: Cases, column: Column) -> list[str]:
    """Files and folders that stand as one case, because their own cases could not be listed."""
    if column.info.device == "unknown":
        return []
    rows = np.flatnonzero(column.has(WRONG)).tolist()
    return [cases.ids[row] for row in rows if cases.modes[row] == TEST_MODE and "::" not in cases.ids[row]]


def _empty_files(column: Column) -> list[int]:
    return [row for row, result in column.details.items() if result.message == NO_TESTS]


def _modes(cases: Cases, rows: np.ndarray) -> list[str]:
    present = {cases.modes[row] for row in np.flatnonzero(rows).tolist()}
    return [mode for mode in (*MODES, TEST_MODE) if mode in present]


def _first_reason(cases: Cases, column: Column, mode: str) -> str:
    messages = (result.message for row, result in column.details.items() if cases.modes[row] == mode)
    reason = next(filter(None, messages), "").partition("\n")[0]
    return f": {reason}" if reason else "."


def _scope(cases: Cases, candidate: Column, trace: TraceScope | None) -> str:
    modes = ", ".join(_modes(cases, ~candidate.has([ABSENT]))) or "none"
    parts = (
        [f"profile {candidate.scope.profile}"] if candidate.info.device != "unknown" else ["imported results"]
    )
    parts += [f"device {candidate.info.device}", f"modes {modes}"]
    if trace:
        parts.append(f"the {len(trace.dtypes)} operators of {trace.name}")
    return "; ".join(parts)


def _not_covered(cases: Cases, candidate: Column, trace: TraceScope | None) -> list[str]:
    info = candidate.info
    ran = _modes(cases, ~candidate.has([ABSENT, "skipped", "missing"]))
    missing = [*_NEVER_COVERED, *(f"mode {mode}" for mode in MODES if mode not in ran)]
    if info.leaves_cann_untested:
        missing.insert(0, "CANN and the NPU")
    if "compile" in ran and candidate.scope.profile == "quick":
        missing.append("all but about one compile case of each operator")
    if not candidate.scope.timing:
        missing.append("speed")
    if trace and (uncovered := trace.uncovered(cases, candidate)):
        missing.append(f"of the trace: {'; '.join(uncovered)}")
    return missing


def _cautions(cases: Cases, comparison: Comparison, in_scope: np.ndarray) -> Iterator[str]:
    baseline, candidate = comparison.before, comparison.after
    if "broken" in (baseline.state, candidate.state):
        return

    def ops(rows: np.ndarray) -> set[str]:
        return {cases.ops[row] for row in np.flatnonzero(rows).tolist()}

    if files := _uncollected(cases, candidate):
        yield f"test files that could not be collected: {listed(files)}"
    if empty := _empty_files(candidate):
        yield f"files in which pytest finds no test: {listed(cases.ids[row] for row in empty)}"
    if never_right := ops(in_scope & ~candidate.has([ABSENT, "missing"])) - ops(candidate.has(RIGHT)):
        yield f"operators with no right answer in the candidate: {listed(sorted(never_right))}"
    no_baseline = in_scope & candidate.has(WRONG) & baseline.has([ABSENT, "skipped"])
    if no_baseline.any():
        count = plural(int(no_baseline.sum()), "failing case")
        yield f"{count} with no baseline result, in {listed(sorted(ops(no_baseline)))}"
    blocking = (change.row for finding in comparison.findings if finding.blocks for change in finding.changes)
    if set_aside := {cases.ops[row] for row in blocking if not in_scope[row]}:
        yield f"what regressed or was lost outside the trace, in {listed(sorted(set_aside))}"
