"""Writes every output of a report."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from opmatrix.compare.model import Report
from opmatrix.render.html import render_page
from opmatrix.render.junit import write_gate, write_merged
from opmatrix.render.markdown import render_markdown
from opmatrix.render.tables import write_csv, write_json
from opmatrix.store.index import RunSummary


def write_outputs(report: Report, folder: Path, *, trend: Sequence[RunSummary], gate: bool) -> None:
    # lxml does most of the merge, and lets other threads run meanwhile.
    with ThreadPoolExecutor(1) as beside:
        merge = beside.submit(write_merged, report, folder / "junit.xml")
        (folder / "index.html").write_text(render_page(report, trend), encoding="utf-8")
        (folder / "matrix.md").write_text(render_markdown(report), encoding="utf-8")
        write_csv(report.table, folder / "matrix.csv")
        write_json(report, folder / "matrix.json")
        if gate:
            write_gate(report, folder / "gate.xml")
        merge.result()
