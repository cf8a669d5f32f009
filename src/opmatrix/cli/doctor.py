"""`opmatrix doctor`."""

import os
import platform
from collections.abc import Iterable
from pathlib import Path

from rich.console import Console
from rich.text import Text

from opmatrix import __version__
from opmatrix.cli.progress import show_progress
from opmatrix.cli.report import surroundings
from opmatrix.doctor.cells import check_cell
from opmatrix.doctor.host import check_host
from opmatrix.doctor.remarks import Remark, exit_code
from opmatrix.doctor.smoke import anonymous, smoke_test
from opmatrix.errors import Exit, InputError
from opmatrix.plan.cells import Cell
from opmatrix.plan.matrix import Matrix
from opmatrix.plan.pairings import source_of_pairings
from opmatrix.redact import Redactor
from opmatrix.store.folder import write_atomically
from opmatrix.words import one_line

_STYLES = {"ok": "green", "note": "yellow", "error": "red"}


class _Sheet:
    """Prints each remark as it comes, and keeps it."""

    def __init__(self, redactor: Redactor) -> None:
        self.console, self._redactor = Console(highlight=False, soft_wrap=True), redactor
        self.remarks: list[Remark] = []
        self.lines: list[str] = []

    def add(self, title: str, remarks: Iterable[Remark]) -> None:
        self.console.print(Text(title, "bold"))
        self.lines += ["", title]
        for remark in remarks:
            text = one_line(self._redactor.text(remark.text), 1000)
            self.console.print(Text.assemble("  ", (f"{remark.level:7}", _STYLES[remark.level]), text))
            self.remarks.append(remark)
            self.lines.append(f"  {remark.level:7}" + remark.text.replace("\n", "\n" + " " * 9))


def examine(config: Path, globs: list[str], *, smoke: bool) -> Exit:
    matrix, _ = surroundings(config)
    if not matrix and (smoke or globs):
        raise InputError(f"There is no {config} to take a cell from. Write one with `opmatrix init`.")
    cells = matrix.select(globs) if matrix else []
    variables = [os.environ, *(cell.env for cell in cells)]
    sheet = _Sheet(Redactor(*variables))
    sheet.add("This host", check_host(matrix, cells, os.environ))
    if not matrix:
        sheet.console.print(
            Text(f"There is no {config}, so no cell was checked. `opmatrix init` writes one.")
        )
        return exit_code(sheet.remarks)
    for cell in cells:
        sheet.add(cell.name, check_cell(cell, matrix, os.environ))
    sheet.console.print(Text(f"The official pairs are from {source_of_pairings()}.", "dim"))
    if smoke:
        _smoke(sheet, matrix, cells if globs else _first_for_npu(cells))
        heading = f"opmatrix {__version__} doctor --smoke, on {platform.system()} {platform.machine()}"
        file = matrix.reports / "doctor.txt"
        write_atomically(
            file, anonymous("\n".join([heading, *sheet.lines, ""]), matrix.root, *variables).encode()
        )
        sheet.console.print(Text(f"To attach to a bug report: {file}"))
    return exit_code(sheet.remarks)


def _first_for_npu(cells: list[Cell]) -> list[Cell]:
    return [next((cell for cell in cells if cell.torch_npu or cell.interpreter), cells[0])]


def _smoke(sheet: _Sheet, matrix: Matrix, cells: list[Cell]) -> None:
    for cell in cells:
        with show_progress() as progress:
            remarks = smoke_test(cell, matrix, progress)
        sheet.add(f"Smoke test of {cell.name}", remarks)
