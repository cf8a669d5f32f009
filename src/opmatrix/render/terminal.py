"""The summary that ends a command. It is built from `Text`, never markup, so test names stay text."""

from itertools import groupby
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from opmatrix.compare.model import Report
from opmatrix.plan.names import split_reference
from opmatrix.render import summary
from opmatrix.words import one_line, plural, printable
from opmatrix_cell.records import WRONG

MOST_FINDINGS = 10
MOST_STATIC_CHANGES = 8
MOST_SENTENCES = 10
MOST_OPS = 25
# What the operator and change columns need, with their padding.
_BESIDE_THE_CELLS = 26
_WIDEST_HEADING = 20
_RULE_UNDER_HEADINGS = box.Box("    \n    \n -  \n    \n    \n    \n    \n    \n", ascii=True)

_STYLES = {
    **dict.fromkeys([*WRONG, "broken", "regression", "lost", "regressed"], "red"),
    **dict.fromkeys(["missing", "incomplete", "fallback", "slower", "drift", "changed"], "yellow"),
    **dict.fromkeys(["pass", "fix", "qualified"], "green"),
}


def print_summary(report: Report, console: Console, page: Path, *, gate: bool) -> None:
    console.print()
    for notice in report.notices:
        _say(console, Text(one_line(notice, 1000), "bold yellow"), indent=0)
    _print_cells(report, console)
    _print_findings(report, console)
    if report.inspection:
        breaking = summary.static_changes(report)[0]
        # The wheels are not what a verdict or a run of a few cases is asked about.
        brief = gate or report.verdict.comparison.after.scope.narrowing
        decisive = [change for change in breaking if change["blocks"] or change["waiver"] or not brief]
        _print_static(report, console, decisive[:MOST_STATIC_CHANGES], width=200)
    _print_verdict(report, console, gate=gate)
    _print_changed_ops(report, console)
    _print_path(console, page)


def print_inspection(report: Report, page: Path) -> None:
    """Every breaking change, and no line wrapped, so that it can be searched."""
    console, order = Console(width=10_000), [column.name for column in report.table.columns]
    if report.inspection:
        breaking = summary.static_changes(report)[0]
        breaking.sort(key=lambda change: (order.index(change["to"]), order.index(change["from"])))
        _print_static(report, console, breaking, width=2000)
        if not breaking:
            several = len(report.inspection["cells"]) > 1
            _say(
                console,
                "No breaking change was found." if several else "It takes two inspected cells to compare.",
            )
    for column in report.table.columns:
        if column.info.inspection is None:
            cause = column.info.cause or "it has no torch_npu"
            _say(console, Text(one_line(f"{column.name}: not inspected: {cause}", 2000), "red"))
    _print_path(console, page)


def _print_path(console: Console, page: Path) -> None:
    console.print(Text(f"\nReport: {printable(str(page))}"), soft_wrap=True)


def _print_cells(report: Report, console: Console) -> None:
    _heading(console, "Cells")
    for column in report.table.columns:
        state = Text(column.state, _STYLES.get(column.state, ""))
        where = "" if column.state == "broken" else f" on {one_line(summary.device_text(column))}"
        _say(console, Text.assemble((one_line(column.name), "bold"), ": ", state, where))
        if column.state != "broken":
            _say(console, summary.counts_text(column.counts), indent=4)
        _say_each(console, summary.faults(column), indent=4, style="red")


def _print_findings(report: Report, console: Console) -> None:
    listed = summary.list_findings(report)
    if not listed:
        return
    _heading(console, "Findings")
    for previous, each in zip([None, *listed], listed[:MOST_FINDINGS], strict=False):
        finding = each.finding
        if not previous or previous.comparison is not each.comparison:
            _say(console, Text(one_line(summary.pair_text(each.comparison)), "dim"))
        kind = Text(finding.kind, _STYLES.get(finding.kind, ""))
        op = "" if finding.op == "*" else Text.assemble(" in ", (one_line(finding.op, 80), "bold"))
        _say(console, Text.assemble(kind, op, f": {summary.moves_text(finding)}"))
        _say(console, one_line(each.cause), indent=4)
        console.print(Text(f"    e.g. {one_line(each.example, 200)}", "dim"), soft_wrap=True)
        waiver = finding.waiver and f"Waived: {finding.waiver}"
        _say_each(console, list(filter(None, (summary.attribution(each, previous), waiver))), indent=4)
    _say_more(console, len(listed) - MOST_FINDINGS, "more finding")


def _print_static(report: Report, console: Console, shown: list[dict[str, Any]], *, width: int) -> None:
    _heading(console, summary.STATIC_TITLE)
    _say(console, Text(one_line(report.inspection["note"], 1000), "dim"))
    for cell in report.inspection["cells"]:
        _say(console, Text(one_line(f"{cell['cell']}: {cell['summary']}"), "" if cell["loads"] else "red"))
        _say_each(console, cell["problems"], indent=4, style="red")
    for pair, changes in groupby(shown, lambda change: f"{change['from']} -> {change['to']}"):
        _say(console, Text(one_line(pair), "dim"))
        for change in changes:
            kind = Text(one_line(change["kind"]), "red" if change["blocks"] else "yellow")
            mark = " (waived)" if change["waiver"] else " (blocks)" if change["blocks"] else ""
            _say(
                console,
                Text.assemble(kind, mark, ": ", one_line(f"{change['op']}: {change['detail']}", width)),
            )
    breaking, harmless = summary.static_changes(report)
    if breaking and not shown:
        _say(
            console,
            f"Nothing here blocks. The report lists {plural(len(breaking), 'breaking change')}.",
        )
    else:
        _say_more(console, len(breaking) - len(shown), "more breaking change")
    if harmless:
        _say(console, one_line(harmless))


def _print_verdict(report: Report, console: Console, *, gate: bool) -> None:
    verdict = report.verdict
    pair = verdict.comparison
    console.print()
    state = Text(verdict.state, f"bold {_STYLES[verdict.state]}")
    _say(console, Text.assemble(("Verdict: ", "bold"), state, f". {summary.headline(report)}"), indent=0)
    _say_each(console, verdict.gaps + verdict.static_breaks, bullet="- ")
    facts = {
        "Run": report.table.run,
        "Baseline": pair.before.name,
        "Candidate": pair.after.name,
        "Its results": summary.counts_text(pair.after.counts),
        "Scope": verdict.scope,
        "Not covered": "; ".join(verdict.not_covered),
        "Note": pair.note,
    }
    for name, value in facts.items():
        if value:
            _say(console, one_line(value, 1000), bullet=f"{name + ':':<13}")
    _say_each(console, verdict.cautions, bullet="Not judged:  ", style="yellow")
    _say_each(console, verdict.waiver_notes, style="yellow")
    if gate and verdict.suggested_waivers:
        _heading(console, "To accept these findings, give each a reason and add it to matrix.toml:")
        console.print(Text(printable(verdict.suggested_waivers).rstrip()), soft_wrap=True)


def _print_changed_ops(report: Report, console: Console) -> None:
    every = report.table.columns
    headings = {column.name: _heading_lines(one_line(column.name)) for column in every}
    width = min(_WIDEST_HEADING, max(11, *(len(part) for parts in headings.values() for part in parts)))
    columns = summary.columns_that_fit(report, (console.width - _BESIDE_THE_CELLS) // (width + 3))
    changed = summary.changed_ops(report, columns)

    _heading(console, "What changed")
    if changed:
        _say(console, Text("Counting only the cases that changed.", "dim"))
        table = Table(box=_RULE_UNDER_HEADINGS, show_edge=False, collapse_padding=True, padding=(0, 1))
        table.add_column("op", overflow="fold")
        for column in columns:
            table.add_column(
                Text("\n".join(headings[column.name])), overflow="fold", max_width=_WIDEST_HEADING
            )
        table.add_column("change", overflow="fold", max_width=11)
        for each in changed[:MOST_OPS]:
            statuses = [Text("\n").join(map(_status, each.statuses(column))) for column in columns]
            table.add_row(Text(one_line(each.op, 60), "bold"), *statuses, Text(each.kinds_text))
        console.print(table)
    _say_more(console, len(changed) - MOST_OPS, "more row")
    notes = list(dict.fromkeys(comparison.note for comparison in report.comparisons if comparison.note))
    if not changed:
        _say(console, summary.no_change_text(report))
    _say_each(console, notes)
    _say_more(console, len(every) - len(columns), "more cell")


def _heading_lines(name: str) -> list[str]:
    """A long name breaks into its run and its versions."""
    run, cell = split_reference(name)
    return [*filter(None, [run]), *(cell.split("-") if len(cell) > _WIDEST_HEADING else [cell])]


def _status(counted: tuple[str, int]) -> Text:
    status, count = counted
    return Text(f"{count:,} {status}" if count else status, _STYLES.get(status, "dim"))


def _heading(console: Console, title: str) -> None:
    console.print(Text(f"\n{title}", "bold"), soft_wrap=True)


def _say(console: Console, text: Text | str, *, indent: int = 2, bullet: str = "") -> None:
    """Wraps under a hanging indent, and pads nothing, so that logs have no trailing spaces."""
    margin = " " * indent + bullet
    lines = (Text(text) if isinstance(text, str) else text).wrap(
        console, max(20, console.width - len(margin))
    )
    for line in lines:
        line.rstrip()
        console.print(Text.assemble(margin, line), soft_wrap=True)
        margin = " " * len(margin)


def _say_each(
    console: Console, lines: list[str], *, indent: int = 2, bullet: str = "", style: str = ""
) -> None:
    for line in lines[:MOST_SENTENCES]:
        _say(console, Text(one_line(line, 600), style), indent=indent, bullet=bullet)
    _say_more(console, len(lines) - MOST_SENTENCES, "more line")


def _say_more(console: Console, count: int, noun: str) -> None:
    if count > 0:
        _say(console, Text(f"... and {plural(count, noun)} in the report.", "dim"))
