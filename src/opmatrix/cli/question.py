"""Turns `[RUN:]CELL` and the rest of what was asked into a table and a question about it."""

from dataclasses import dataclass
from pathlib import Path

from opmatrix.compare.report import Question
from opmatrix.compare.trace import TraceScope
from opmatrix.errors import InputError
from opmatrix.plan.matrix import Matrix
from opmatrix.plan.names import split_reference, suggest
from opmatrix.store.folder import find_run
from opmatrix.store.load import add_cell
from opmatrix.store.table import Column, Table


@dataclass(frozen=True)
class Asked:
    baseline: str | None = None
    candidate: str | None = None
    device: str | None = None
    trace: Path | None = None


def check_reference(reference: str | None, reports: Path, own_cells: list[str]) -> None:
    run, cell = split_reference(reference)
    names = find_run(reports, run).read_info().cells if run else own_cells
    if reference and cell not in names:
        where = f"Run {run}" if run else "The run"
        raise InputError(f"{where} has no cell {cell!r}. {suggest(cell, names, 'cells')}")


def pose(table: Table, asked: Asked, matrix: Matrix | None, reports: Path) -> Question:
    """Adds to the table any cell that is named from another run."""
    own = {column.name: column for column in table.columns}
    first, last = table.columns[0], table.columns[-1]
    planned = matrix if matrix and first.info.device != "unknown" else None
    pinned = planned.config.baseline if planned else None
    gaps = []

    def resolve(reference: str | None, default: Column, role: str, position: int) -> Column:
        run, cell = split_reference(reference)
        if not run and planned and not getattr(asked, role):
            # A run that lacks a cell must not be judged on another pair in silence.
            expected = cell or planned.cells[position].name
            if expected not in own:
                gaps.append(
                    f"The {role} of {planned.path.name}, {expected}, is not in this run. Name one with --{role}."
                )
            return own.get(expected, default)
        if not reference:
            return default
        check_reference(reference, reports, list(own))
        if not run or find_run(reports, run).read_info().id == table.run:
            return own[cell]
        column = add_cell(table, find_run(reports, run), cell)
        if role == "baseline":
            table.columns.insert(0, table.columns.pop())
        return column

    references = {"baseline": asked.baseline or pinned, "candidate": asked.candidate}
    judged = {
        "baseline": resolve(references["baseline"], first, "baseline", 0),
        "candidate": resolve(references["candidate"], last, "candidate", -1),
    }
    declared_now = {cell.name: cell.declaration for cell in planned.cells} if planned else {}
    for role, column in judged.items():
        then = column.info.declaration
        # Naming a run asks about the cell as it was then.
        if then and not split_reference(references[role])[0] and then != declared_now.get(column.name, then):
            gaps.append(f"{column.name} has been edited in the matrix file since this run. Run it again.")
    return Question(
        baseline=judged["baseline"],
        candidate=judged["candidate"],
        device=asked.device,
        trace=TraceScope.load(asked.trace) if asked.trace else None,
        waivers=matrix.config.waiver if matrix else (),
        gaps=gaps,
    )
