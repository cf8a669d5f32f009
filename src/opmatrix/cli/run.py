"""`opmatrix run`."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from opmatrix.cli.progress import show_progress
from opmatrix.cli.publish import VERDICT_EXITS, publish, withdraw_latest
from opmatrix.cli.question import Asked, check_reference, pose
from opmatrix.cli.ray import run_on_ray
from opmatrix.cli.request import Request, chosen_cells, overridden
from opmatrix.compare.report import build_report
from opmatrix.compare.trace import TraceScope
from opmatrix.errors import EvidenceError, Exit, InputError
from opmatrix.execute.run import Execution, new_run
from opmatrix.plan.cells import Cell
from opmatrix.plan.matrix import Matrix, load_matrix
from opmatrix.plan.names import matcher, split_reference, suggest
from opmatrix.store.folder import RunFolder, list_runs
from opmatrix.store.load import finish_run, load_run
from opmatrix.store.manifest import Scope
from opmatrix.store.table import Column, Table
from opmatrix_cell.records import MODES, TEST_MODE


def run_matrix(config: Path, request: Request, asked: Asked) -> Exit:
    matrix = load_matrix(config)
    earlier = _run_to_resume(matrix, request) if request.resume else None
    scope = earlier.read_info().scope if earlier else request.scope
    cells = _cells_of(earlier, matrix, request) if earlier else chosen_cells(matrix, request)
    if (request.cells or scope.shard) and not request.gate:
        # One job of many: the pinned run may be on the host that merges them.
        matrix = replace(matrix, config=matrix.config.model_copy(update={"baseline": None}))
    _check_before_installing(matrix, cells, scope, asked)
    if request.ray:
        table, stopped_by = run_on_ray(matrix, cells, request), ""
    else:
        matrix.check_paths(cells)
        run = earlier or new_run(matrix.reports, cells, scope)
        with _sole_writer(run):
            withdraw_latest(matrix.reports)
            table, stopped_by = _execute(matrix, cells, run, request)
    _mention_unmatched(table, scope)
    is_whole = all(map(_did_its_part, table.columns))
    report = build_report(table, pose(table, asked, matrix, matrix.reports))
    if stopped_by:
        with suppress(OSError):  # The disk may be what stopped it.
            publish(report, matrix.reports, gate=request.gate)
        raise EvidenceError(
            f"The run was stopped ({stopped_by}). Its results are kept: `opmatrix run --resume` does the rest."
        )
    publish(report, matrix.reports, gate=request.gate)
    if not is_whole:
        return Exit.INCOMPLETE
    return VERDICT_EXITS[report.verdict.state] if request.gate else Exit.DONE


def run_for_cluster(config: Path, request: Request, reports: Path) -> Exit:
    """A node's part of `run --ray`."""
    matrix = load_matrix(config)
    cells = chosen_cells(matrix, request)
    matrix.check_paths(cells)
    _execute(matrix, cells, new_run(reports, cells, request.scope), request)
    return Exit.DONE


def _execute(matrix: Matrix, cells: list[Cell], run: RunFolder, request: Request) -> tuple[Table, str]:
    """The results, and what stopped the run if anything did."""
    scope = run.read_info().scope
    with show_progress() as progress:
        stopped_by = Execution(matrix, cells, scope, run, progress, request.jobs, request.batch).carry_out()
    return load_run(run) if stopped_by else finish_run(run), stopped_by


def _check_before_installing(matrix: Matrix, cells: list[Cell], scope: Scope, asked: Asked) -> None:
    pinned = matrix.config.baseline if split_reference(matrix.config.baseline)[0] else None
    for reference in (asked.baseline or pinned, asked.candidate):
        check_reference(reference, matrix.reports, [cell.name for cell in cells])
    for glob in scope.modes:
        if not any(map(matcher([glob]), modes := (*MODES, TEST_MODE))):
            raise InputError(f"--mode {glob} matches no mode. {suggest(glob, modes, 'modes')}")
    if asked.trace:
        TraceScope.load(asked.trace)
    if scope.npu_as_cpu and (other := next((cell for cell in cells if cell.device != "cpu"), None)):
        raise InputError(
            f"--npu-as-cpu rehearses on the CPU, but {other.name} runs on {other.device}. Add --device cpu."
        )


def _run_to_resume(matrix: Matrix, request: Request) -> RunFolder:
    unfinished = [run for run in list_runs(matrix.reports) if not run.read_info().finished]
    # With no options, it continues whatever was cut short last.
    matching = [run for run in unfinished if request.scope in (Scope(), run.read_info().scope)]
    if not matching:
        why = "the unfinished runs had other options" if unfinished else "every run here has finished"
        raise InputError(f"Cannot resume: {why}. Leave out --resume to start a new one.")
    return matching[-1]


def _cells_of(run: RunFolder, matrix: Matrix, request: Request) -> list[Cell]:
    by_name = {cell.name: cell for cell in matrix.cells}
    cells = []
    for name in run.read_info().cells:
        stored = run.cell(name).read_info()
        if name not in by_name:
            raise InputError(
                f"Cannot resume: {matrix.path.name} no longer has the cell {name}. Start a new run."
            )
        cells.append(overridden(by_name[name], request.device or stored.device, request.timeout))
    return cells


@contextmanager
def _sole_writer(run: RunFolder) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(run.lock, blocking=False))
        except Timeout:
            raise InputError(
                f"Cannot resume: run {run.path.name} is still going. Wait for it, or stop it."
            ) from None
        yield


def _did_its_part(column: Column) -> bool:
    """A shard has, even though the other shards are not here."""
    own = column.folder.read_info()
    return not (own.cause or own.gaps or "missing" in column.counts)


def _mention_unmatched(table: Table, scope: Scope) -> None:
    if scope.shard or not any(column.state != "broken" for column in table.columns):
        return
    cases = table.cases
    for flag, globs, names in (
        ("--op", scope.ops, cases.ops),
        ("--mode", scope.modes, cases.modes),
        ("--case", scope.cases, cases.ids),
    ):
        for glob in globs:
            if not any(map(matcher([glob]), names)):
                advice = f" For a whole file, write --case '{glob}*'." if glob.endswith(".py") else ""
                print(f"opmatrix: {flag} {glob} selected no case.{advice}", file=sys.stderr)
        if not len(cases) and globs:
            return  # The later options had nothing left to select from.
