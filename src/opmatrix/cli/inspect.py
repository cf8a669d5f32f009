"""`opmatrix inspect`."""

import tempfile
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from rich.console import Console
from rich.text import Text

from opmatrix.cli.progress import show_progress
from opmatrix.cli.publish import withdraw_latest
from opmatrix.compare.model import Report
from opmatrix.compare.report import Question, build_report
from opmatrix.compare.trace import TraceScope
from opmatrix.errors import EvidenceError, InputError
from opmatrix.execute.run import Execution, unstarted_info
from opmatrix.investigate.prune import cache_in_use
from opmatrix.plan.matrix import load_matrix
from opmatrix.render import summary
from opmatrix.render.outputs import write_outputs
from opmatrix.store.folder import RunFolder
from opmatrix.store.manifest import Scope
from opmatrix.store.merge import load_runs

_NO_RESULTS = "This is an inspection: no case was run, and CANN was not exercised."


def inspect_matrix(config: Path, globs: list[str], trace: Path | None) -> None:
    matrix = load_matrix(config)
    # On the CPU, so that no CANN is installed for it.
    cells = [
        replace(cell, device="cpu") for cell in matrix.select(globs) if cell.torch_npu or cell.interpreter
    ]
    if not cells:
        raise InputError(
            f"No chosen cell of {config.name} has a torch_npu to inspect. Add `torch_npu` to one."
        )
    matrix.check_paths(cells)
    question = Question(trace=TraceScope.load(trace) if trace else None, waivers=matrix.config.waiver)
    matrix.reports.mkdir(exist_ok=True)
    # Not among the runs, where `gate` would take it for the newest.
    with tempfile.TemporaryDirectory(prefix=".inspect-", dir=matrix.reports) as scratch:
        run = RunFolder.create(Path(scratch), [unstarted_info(cell) for cell in cells], Scope())
        with cache_in_use(matrix.cache), show_progress() as progress:
            if stopped_by := Execution(matrix, cells, Scope(), run, progress, inspect_only=True).carry_out():
                raise EvidenceError(f"The inspection was stopped ({stopped_by}).")
        table = load_runs([run])
        pinned = next((column for column in table.columns if column.name == matrix.config.baseline), None)
        report = build_report(table, replace(question, baseline=pinned))
        report.notices, report.verdict.gaps = [_NO_RESULTS], [_NO_RESULTS]
        report.verdict.scope = "an inspection alone"
        for column in table.columns:
            column.info.device = "no device"
        for comparison in report.comparisons:
            comparison.note = "No case was run."
        (draft := Path(scratch, "latest")).mkdir()
        write_outputs(report, draft, trend=[], gate=False)
        withdraw_latest(matrix.reports, draft)
    _print(report, matrix.reports / "latest" / "index.html")


def _print(report: Report, page: Path) -> None:
    console = Console(highlight=False, soft_wrap=True)

    def say(text: str, style: str = "", indent: int = 0) -> None:
        console.print(Text(" " * indent + summary.one_line(text, 2000), style))

    say(summary.STATIC_TITLE, "bold")
    say(report.inspection.get("note", _NO_RESULTS), "dim")
    inspected = {cell["cell"]: cell for cell in report.inspection.get("cells", ())}
    for column in report.table.columns:
        cell = inspected.get(column.name, {"summary": "not inspected"})
        say(f"{column.name}: {cell['summary']}", indent=2)
        for problem in cell.get("problems", [column.info.cause or "it has no torch_npu"]):
            say(problem, "red", 4)
    breaking, harmless = summary.static_changes(report)
    order = [column.name for column in report.table.columns]
    breaking.sort(key=lambda change: (order.index(change["to"]), order.index(change["from"])))
    for pair, changes in groupby(breaking, lambda change: f"{change['from']} -> {change['to']}"):
        console.print()
        say(pair, "bold")
        for change in changes:
            mark = " (waived)" if change["waiver"] else " (blocks)" if change["blocks"] else ""
            say(
                f"{change['kind']}{mark}: {change['op']}: {change['detail']}",
                "red" if change["blocks"] else "",
                2,
            )
    console.print()
    if not breaking:
        say(
            "No breaking change was found."
            if len(inspected) > 1
            else "It takes two inspected cells to compare."
        )
    if harmless:
        say(harmless)
    say(f"Report: {page}")
