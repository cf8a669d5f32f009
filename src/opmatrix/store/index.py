"""Counts per run, for the trend. Cached, because finished runs never change."""

from pathlib import Path

import msgspec

from opmatrix.errors import InputError
from opmatrix.store.folder import RunFolder, list_runs, read_json, write_json
from opmatrix.store.load import load_run
from opmatrix.store.table import Table

LONGEST_TREND = 30


class RunSummary(msgspec.Struct):
    id: str
    started: str
    narrowed: bool
    counts: dict[str, dict[str, int]]


def trend(reports: Path, current: Table) -> list[RunSummary]:
    """The finished runs up to the current one, oldest first."""
    earlier = [run for run in list_runs(reports) if run.read_info().started <= current.started]
    summaries = (
        _summary(reports, run, current) for run in earlier[-LONGEST_TREND:] if run.read_info().finished
    )
    return [summary for summary in summaries if summary]


def _summary(reports: Path, run: RunFolder, current: Table) -> RunSummary | None:
    info = run.read_info()
    cached = reports / "index" / f"{run.path.name}.json"
    if cached.exists():
        return read_json(cached, RunSummary)
    try:
        table = current if current.run == info.id else load_run(run)
    except InputError:
        return None  # An old damaged run must not cost the new one its report.
    counts = {c.name: {str(s): n for s, n in c.counts.items()} for c in table.columns if c.name in info.cells}
    summary = RunSummary(info.id, info.started, bool(info.scope.narrowing or info.scope.shard), counts)
    write_json(cached, summary)
    return summary
