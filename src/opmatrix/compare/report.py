"""Compares the cells of a table and reaches the verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import pairwise

from opmatrix.compare.attribution import attribute, single_axis_pairs
from opmatrix.compare.changes import compare
from opmatrix.compare.findings import group_changes
from opmatrix.compare.inspection import weigh_inspections
from opmatrix.compare.model import Report
from opmatrix.compare.trace import TraceScope
from opmatrix.compare.verdict import judge
from opmatrix.compare.waivers import Waivers, suggest_waivers
from opmatrix.plan.config import Waiver
from opmatrix.store.table import Column, Table


@dataclass(frozen=True)
class Question:
    """What the verdict is asked. By default: the last cell against the first."""

    baseline: Column | None = None
    candidate: Column | None = None
    # The device that the asker accepts as evidence.
    device: str | None = None
    trace: TraceScope | None = None
    waivers: Sequence[Waiver] = ()
    today: date = field(default_factory=date.today)
    # Reasons against qualifying that the table itself cannot show.
    gaps: Sequence[str] = ()


def build_report(table: Table, question: Question | None = None) -> Report:
    question = question or Question()
    baseline, candidate = question.baseline or table.columns[0], question.candidate or table.columns[-1]
    pairs = {(a.name, b.name): (a, b) for a, b in [*pairwise(table.columns), (baseline, candidate)]}
    comparisons = {names: compare(table.cases, *pair) for names, pair in pairs.items()}
    evidence, waivers = single_axis_pairs(table.columns), Waivers(question.waivers, table.cases)
    for comparison in comparisons.values():
        waivers.apply(comparison, question.today)
        comparison.findings = group_changes(table.cases, comparison)
        attribute(comparison, evidence)

    verdict = judge(table.cases, comparisons[baseline.name, candidate.name], question.device, question.trace)
    verdict.gaps += question.gaps
    static = weigh_inspections(
        table, pairs.values(), (baseline, candidate), question.trace, question.waivers, question.today
    )
    verdict.static_breaks = static.breaks
    verdict.not_covered += static.not_covered
    if not (candidate.scope.narrowing or candidate.info.cause or candidate.info.gaps):
        verdict.waiver_notes = waivers.review(candidate, question.today, static.waived_ops)
    waivable = [finding for finding in verdict.blocking if finding.op != "*"]
    verdict.suggested_waivers = suggest_waivers(waivable, static.blocking_ops, table.cases, candidate)
    between_cells = [each for each in comparisons.values() if each.before is not each.after]
    return Report(table, between_cells, verdict, list(_notices(table.columns)), static.section)


def inspection_report(table: Table, question: Question) -> Report:
    """For cells that were inspected and ran no case."""
    report = build_report(table, question)
    no_results = "This is an inspection: no case was run, and CANN was not exercised."
    report.notices, report.verdict.gaps = [no_results], [no_results]
    report.verdict.scope = "an inspection alone"
    for column in table.columns:
        column.info.device = "no device"
    for comparison in report.comparisons:
        comparison.note = "No case was run."
    return report


def _notices(columns: Sequence[Column]) -> Iterator[str]:
    def named(found: list[Column]) -> str:
        return "every cell" if len(found) == len(columns) else ", ".join(column.name for column in found)

    ascend = [column for column in columns if column.info.is_ascend]
    for device in ("cpu", "cuda"):
        if found := [column for column in ascend if column.info.device == device]:
            yield f"CANN was not exercised: the suite ran on {device}, without torch_npu, in {named(found)}."
    if found := [column for column in columns if column.info.loaded.stand_in]:
        yield f"CANN was not exercised: a stand-in runtime, not an NPU, served {named(found)}."
    if found := [column for column in columns if column.scope.npu_as_cpu]:
        yield f"Rehearsal (--npu-as-cpu): tests written for an NPU ran on the CPU in {named(found)}."
    if found := [column for column in columns if column.info.device == "unknown"]:
        yield f"Imported results: the device is unknown in {named(found)}."
    first_with: dict[str, Column] = {}
    for column in columns:
        first = first_with.setdefault(column.info.execution or column.name, column)
        if first is not column and column.info.device != "unknown":
            yield f"{column.name} has the same environment as {first.name}, and shares its results."
