"""Finds a case in the stored runs."""

from pathlib import Path

from opmatrix.store.folder import list_runs
from opmatrix.store.manifest import CellInfo
from opmatrix.store.parts import parts_of
from opmatrix_cell.records import Result


def newest_outcomes(reports: Path, case: str) -> list[tuple[CellInfo, Result]]:
    """The case in each cell of the newest run that has a result for it. Empty if none has."""
    for run in reversed(list_runs(reports)):
        outcomes = [(part.info, part.folder.results_of([case])[case]) for part in parts_of(run)]
        if found := [(info, result) for info, result in outcomes if result.status != "missing"]:
            return found
    return []
