"""`opmatrix inspect`."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from opmatrix.cli.progress import show_progress
from opmatrix.cli.publish import write_latest
from opmatrix.compare.report import Question, inspection_report
from opmatrix.compare.trace import TraceScope
from opmatrix.errors import InputError
from opmatrix.execute.run import unstored_run
from opmatrix.plan.matrix import load_matrix
from opmatrix.render.terminal import print_inspection
from opmatrix.store.manifest import Scope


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
    with ExitStack() as stack:
        with show_progress() as progress:
            table = stack.enter_context(unstored_run(matrix, cells, Scope(), progress, inspect_only=True))
        pinned = next((column for column in table.columns if column.name == matrix.config.baseline), None)
        report = inspection_report(table, replace(question, baseline=pinned))
        page = write_latest(report, matrix.reports, [], gate=False)
    print_inspection(report, page)
