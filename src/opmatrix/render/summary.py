"""What the terminal, the Markdown and the page all say, worded once."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from opmatrix.compare.model import KINDS, Comparison, Finding, Kind, Report
from opmatrix.store.table import ABSENT, Column
from opmatrix.words import one_line, plural

# The order in which statuses deserve attention.
WORST_FIRST = (
    *("crash", "timeout", "error", "fail", "flaky", "missing"),
    *("unsupported", "fallback", "pass", "skipped", ABSENT),
)
STATIC_TITLE = "Static evidence from the torch_npu wheels"


def counts_text(counts: Mapping[Any, int]) -> str:
    return ", ".join(f"{count:,} {status}" for status, count in counts.items()) or "no results"


def device_text(column: Column) -> str:
    """The device that really ran the cell."""
    info = column.info
    if info.loaded.stand_in:
        return "a stand-in runtime (no NPU)"
    device = "an unknown device" if info.device == "unknown" else info.device
    return f"{device} ({info.loaded.soc})" if info.loaded.soc else device


def ran_on(report: Report) -> str:
    devices = dict.fromkeys(device_text(c) for c in report.table.columns if c.state != "broken")
    return f"Ran on {' and '.join(devices)}" if devices else "Nothing ran"


def versions(column: Column) -> dict[str, str]:
    info = column.info
    named = {"torch": info.torch, "torch_npu": info.torch_npu, "CANN": info.cann, "Python": info.python}
    return {name: version for name, version in named.items() if version}


def faults(column: Column) -> list[str]:
    """Why the cell is broken or incomplete, a line per cause."""
    info = column.info
    if info.cause:
        return [one_line(info.cause, 600)]
    modes = [f"mode {mode} does not work: {cause}" for mode, cause in info.mode_faults.items()]
    return [one_line(line, 600) for line in modes + info.gaps]


def headline(report: Report) -> str:
    """The verdict in a sentence, to follow its state."""
    verdict = report.verdict
    blockers = len(verdict.blocking) + len(verdict.static_breaks)
    blocked = f"{plural(blockers, 'finding')} {'blocks' if blockers == 1 else 'block'} the release"
    if verdict.state == "incomplete":
        return "The evidence is not enough to decide" + (f", and {blocked}." if blockers else ".")
    if verdict.state == "regressed":
        return f"{blocked}."
    waived = sum(bool(finding.waiver) for finding in verdict.comparison.findings)
    return "Nothing in scope blocks the release" + (
        f", with {plural(waived, 'finding')} waived." if waived else "."
    )


def verdict_line(report: Report) -> str:
    return f"{report.verdict.state.capitalize()}: {headline(report)}"


def pair_text(comparison: Comparison) -> str:
    return f"{comparison.before.name} -> {comparison.after.name}"


def moves_text(finding: Finding) -> str:
    """Such as `3 cases, crash -> pass`."""
    moves = Counter((change.before, change.after) for change in finding.changes).most_common()
    shown = [f"{before} -> {after}" for (before, after), _ in moves[:2]] + ["..."] * (len(moves) > 2)
    return ", ".join([plural(len(finding.changes), "case"), *shown])


@dataclass(frozen=True)
class Listed:
    """A finding as a reader meets it."""

    finding: Finding
    comparison: Comparison
    # One of the findings that the verdict rests on.
    blocks: bool
    example: str

    @property
    def cause(self) -> str:
        """The example's own words. The finding's have lost their figures, so that cases group."""
        finding = self.finding
        if finding.op == "*" or not re.search("#|…/", finding.cause):
            return finding.cause
        side = self.comparison.before if finding.kind == "fix" else self.comparison.after
        words = side.message(finding.changes[0].row).lstrip().partition("\n")[0]
        return f"{finding.cause.partition(': ')[0]}: {words}" if words else finding.cause


def attribution(listed: Listed, previous: Listed | None) -> str:
    text = listed.finding.attribution
    repeats = len(text) > 80 and previous and previous.finding.attribution == text
    return "Attribution as above." if repeats else one_line(text, 600)


def identity(finding: Finding) -> tuple[str, ...]:
    """The verdict holds copies of findings, cut down to its scope."""
    return finding.kind, finding.op, finding.cause, finding.waiver


def list_findings(report: Report) -> list[Listed]:
    """Baseline against candidate first, then what the steps between them add to that."""
    verdict = report.verdict
    blocking = set(map(identity, verdict.blocking))
    ids = report.table.cases.ids

    def listed(finding: Finding, comparison: Comparison) -> Listed:
        example = ids[finding.changes[0].row] if finding.changes else ""
        return Listed(finding, comparison, identity(finding) in blocking, example)

    others = [finding for finding in verdict.comparison.findings if identity(finding) not in blocking]
    decisive = [listed(finding, verdict.comparison) for finding in verdict.blocking + others]
    told = {identity(each.finding) for each in decisive}
    on_the_way = [
        listed(finding, comparison)
        for comparison in report.comparisons
        for finding in comparison.findings
        if identity(finding) not in told
    ]
    return decisive + sorted(on_the_way, key=lambda each: KINDS.index(each.finding.kind))


@dataclass
class ChangedOp:
    """One row of the table of what changed: the cases of an operator that changed in the same ways."""

    op: str
    # Worst first.
    kinds: list[Kind]
    rows: list[int]

    @property
    def kinds_text(self) -> str:
        return ", ".join(self.kinds)

    def statuses(self, column: Column) -> list[tuple[str, int]]:
        if column.state == "broken":
            return [("broken", 0)]
        counts = Counter(column.status_of(row) for row in self.rows)
        return [(status, counts[status]) for status in WORST_FIRST if status in counts]


def changed_ops(report: Report, columns: list[Column]) -> list[ChangedOp]:
    """What changed between the given cells, worst first. In one row, a fix would cancel a regression."""
    names = {column.name for column in columns}
    # By row, a bit for each of KINDS.
    ways: dict[int, int] = defaultdict(int)
    for comparison in report.comparisons:
        if {comparison.before.name, comparison.after.name} <= names:
            for change in comparison.changes:
                ways[change.row] |= 1 << KINDS.index(change.kind)
    groups: dict[tuple[str, int], list[int]] = defaultdict(list)
    for row, bits in ways.items():
        groups[report.table.cases.ops[row], bits].append(row)
    changed = [
        ChangedOp(op, [kind for bit, kind in enumerate(KINDS) if bits >> bit & 1], rows)
        for (op, bits), rows in groups.items()
    ]
    return sorted(changed, key=lambda each: (KINDS.index(each.kinds[0]), -len(each.rows), each.op))


def columns_that_fit(report: Report, most: int) -> list[Column]:
    """In the table's order. The baseline and the candidate always fit; then the newest cells do."""
    pair = report.verdict.comparison
    columns = report.table.columns
    wanted = dict.fromkeys(
        [pair.before.name, pair.after.name, *(column.name for column in reversed(columns))]
    )
    kept = list(wanted)[: max(most, 2)]
    return [column for column in columns if column.name in kept]


def static_changes(report: Report) -> tuple[list[dict[str, Any]], str]:
    """Inspection's breaking changes, each once, and the harmless ones as counts in a sentence."""
    changes = report.inspection.get("changes", [])
    breaking: dict[tuple[str, ...], dict[str, Any]] = {}
    for change in sorted((c for c in changes if c["breaking"]), key=lambda c: not c["blocks"]):
        breaking.setdefault((change["kind"], change["op"], change["detail"]), change)
    harmless = Counter(kind for kind, _ in {(c["kind"], c["op"]): 0 for c in changes if not c["breaking"]})
    return list(breaking.values()), f"Not breaking: {counts_text(harmless)}." if harmless else ""


def no_change_text(report: Report) -> str:
    """Having found no change says little where little was compared."""
    if len(report.table.columns) < 2:
        return "There is one cell, so nothing was compared."
    if any(comparison.note for comparison in report.comparisons):
        return "No change among the cases that could be compared."
    return "No case changed."
