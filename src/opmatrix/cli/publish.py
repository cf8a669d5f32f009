"""Puts a report in reports/latest, and on the terminal."""

import secrets
import shutil
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock
from rich.console import Console

from opmatrix.compare.model import Report
from opmatrix.errors import Exit
from opmatrix.render.outputs import write_outputs
from opmatrix.render.terminal import print_summary
from opmatrix.store.index import RunSummary, trend

VERDICT_EXITS = {"qualified": Exit.DONE, "regressed": Exit.REGRESSED, "incomplete": Exit.INCOMPLETE}


def withdraw_latest(reports: Path, replacement: Path | None = None) -> None:
    """An earlier report must not stand in for a run that dies, and two runs must not mix their files."""
    reports.mkdir(exist_ok=True)
    with FileLock(reports / ".lock"):
        if (reports / "latest").exists():
            shutil.rmtree(reports / "latest")
        if replacement:
            replacement.rename(reports / "latest")


def write_latest(report: Report, reports: Path, runs: Sequence[RunSummary], *, gate: bool) -> Path:
    """Returns the page."""
    draft = reports / f".draft-{secrets.token_hex(4)}"
    draft.mkdir(parents=True)
    try:
        write_outputs(report, draft, trend=runs, gate=gate)
        withdraw_latest(reports, draft)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return reports / "latest" / "index.html"


def publish(report: Report, reports: Path, *, gate: bool) -> None:
    page = write_latest(report, reports, trend(reports, report.table), gate=gate)
    print_summary(report, Console(), page, gate=gate)
