"""What has happened since the run that the gate judges, and that its verdict cannot show."""

from collections.abc import Iterator
from pathlib import Path

from opmatrix.compare.model import Comparison
from opmatrix.compare.report import Question, build_report
from opmatrix.errors import InputError
from opmatrix.plan.cells import OPINFO
from opmatrix.plan.matrix import Matrix
from opmatrix.provision.suite import suite_hash
from opmatrix.store.folder import RunFolder
from opmatrix.store.load import load_run
from opmatrix.store.table import Column
from opmatrix.words import listed

_NEWEST_RUNS = 10


def notices_since(later: list[RunFolder], judged: Comparison, matrix: Matrix | None) -> Iterator[str]:
    if later:
        ops = [op for run in later[-_NEWEST_RUNS:] for op in _regressed_ops(run, judged, matrix)]
        found = f" They show unwaived regressions between these cells, in {listed(ops)}." if ops else ""
        yield f"Narrowed runs since this one, up to {later[-1].path.name}, are not judged.{found}"
    if matrix and _suite_has_changed(judged.after, matrix):
        yield "The suite, or opmatrix's part in it, has changed since this run. The verdict is about it as it was."


def _regressed_ops(run: RunFolder, judged: Comparison, matrix: Matrix | None) -> list[str]:
    names = judged.before.name, judged.after.name
    if not set(names) <= set(run.read_info().cells):
        return []
    try:
        table = load_run(run)
    except InputError:
        return []  # A damaged run that is not judged must not cost the verdict.
    baseline, candidate = (next(column for column in table.columns if column.name == name) for name in names)
    question = Question(baseline, candidate, waivers=matrix.config.waiver if matrix else ())
    return [
        finding.op
        for finding in build_report(table, question).verdict.blocking
        if finding.kind == "regression"
    ]


def _suite_has_changed(candidate: Column, matrix: Matrix) -> bool:
    """Unknown, and so False, on a host that has the runs and not the suite."""
    suites = next((cell.suites for cell in matrix.cells if cell.name == candidate.name), ())
    is_here = bool(suites) and all(suite == OPINFO or Path(suite).exists() for suite in suites)
    return is_here and candidate.info.suite not in ("", suite_hash(suites))
