"""The commands that work on stored runs: `report`, `import` and `gate`."""

from pathlib import Path

from opmatrix.cli.publish import VERDICT_EXITS, publish
from opmatrix.cli.question import Asked, pose
from opmatrix.cli.since import notices_since
from opmatrix.compare.report import build_report
from opmatrix.errors import EvidenceError, Exit, InputError
from opmatrix.plan.matrix import Matrix, load_matrix, reports_beside
from opmatrix.plan.names import split_reference
from opmatrix.store.folder import RunFolder, find_run, list_runs
from opmatrix.store.load import load_run
from opmatrix.store.merge import merge_runs


def surroundings(config: Path) -> tuple[Matrix | None, Path]:
    """The matrix and the reports folder. Stored runs need no matrix file, unless one was named."""
    optional = config == Path("matrix.toml") and not config.exists()
    return None if optional else load_matrix(config), reports_beside(config)


def rebuild_reports(config: Path, names: list[str]) -> None:
    matrix, reports = surroundings(config)
    runs = list({run.read_info().id: run for run in (find_run(reports, name) for name in names)}.values())
    order = [cell.name for cell in matrix.cells] if matrix else []
    table = load_run(runs[0]) if len(runs) == 1 else merge_runs(runs, reports, order)
    publish(build_report(table, pose(table, Asked(), matrix, reports)), reports, gate=False)


def import_results(config: Path, arguments: list[str]) -> None:
    from opmatrix.importing.run import import_junit

    sources = []
    for argument in arguments:
        name, _, path = argument.partition("=")
        if not name or not path:
            raise InputError(f"{argument!r} is not NAME=PATH. Write it as cann9.0=results.xml.")
        sources.append((name, Path(path).expanduser()))
    reports = reports_beside(config)
    publish(build_report(import_junit(sources, reports)), reports, gate=False)


def judge_stored(config: Path, asked: Asked) -> Exit:
    matrix, reports = surroundings(config)
    (baseline_run, _), (candidate_run, _) = split_reference(asked.baseline), split_reference(asked.candidate)
    from_named_run = candidate_run and (baseline_run or not asked.baseline)
    table = load_run(find_run(reports, candidate_run) if from_named_run else _newest_whole_run(reports))
    report = build_report(table, pose(table, asked, matrix, reports))
    if not from_named_run:
        later = [run for run in list_runs(reports) if run.read_info().started > table.started]
        report.notices += notices_since(later, report.verdict.comparison, matrix)
    publish(report, reports, gate=True)
    return VERDICT_EXITS[report.verdict.state]


def _newest_whole_run(reports: Path) -> RunFolder:
    """Or the newest narrowed one, which the verdict then refuses."""
    runs = list_runs(reports)
    if not runs:
        raise EvidenceError(f"There is no run in {reports / 'runs'} to judge. Make one with `opmatrix run`.")
    return next((run for run in reversed(runs) if not run.read_info().scope.narrowing), runs[-1])
