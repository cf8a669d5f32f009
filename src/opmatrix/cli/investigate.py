"""`history`, `bisect`, `repro`, `trace` and `prune`."""

import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

from rich.console import Console

from opmatrix.cli.report import surroundings
from opmatrix.cli.request import Request, chosen_cells
from opmatrix.compare.changes import kind_of_move
from opmatrix.compare.trace import TraceScope
from opmatrix.errors import Exit, InputError
from opmatrix.investigate import history
from opmatrix.investigate.bisect import Bisection
from opmatrix.investigate.cases import newest_outcomes
from opmatrix.investigate.prune import prunable, remove
from opmatrix.investigate.repro import repro_script
from opmatrix.plan.cells import Cell
from opmatrix.plan.matrix import Matrix, cache_beside, load_matrix, reports_beside
from opmatrix.plan.names import split_reference
from opmatrix.processes import describe_exit
from opmatrix.provision.cache import cache_in_use
from opmatrix.provision.stack import Stack, provision
from opmatrix.redact import Redactor
from opmatrix.render.history import print_history
from opmatrix.store.folder import find_run
from opmatrix.store.manifest import Scope
from opmatrix.words import one_line
from opmatrix_cell.records import RIGHT


def show_history(config: Path, op: str) -> None:
    sightings = history.find_sightings(reports_beside(config), op)
    versions = history.by_version(sightings)
    print_history(op, sightings, versions, history.turns(versions), Console())


def bisect_case(config: Path, case: str, good: str | None, bad: str | None, device: str | None) -> Exit:
    matrix = load_matrix(config)
    names = [cell.name for cell in matrix.cells]
    seen = [
        (info.name, result.status)
        for info, result in newest_outcomes(matrix.reports, case)
        if info.name in names
    ]
    regressions = [
        (old, new) for (old, was), (new, now) in pairwise(seen) if kind_of_move(was, now) == "regression"
    ]
    first, last = regressions[0] if regressions else (names[0], names[-1])
    ends = _one_cell(matrix, good or first, device), _one_cell(matrix, bad or last, device)
    bisection = Bisection(matrix, case, _say)
    boundary = bisection.search(*ends)
    if bisection.on_stand_in:
        print("CANN was not exercised: a stand-in runtime, not an NPU, served the search.")
    elif ends[0].device != "npu" and any(cell.torch_npu or cell.cann for cell in ends):
        print(f"CANN was not exercised: the search ran on {ends[0].device}, over torch alone.")
    print(f"last good: {boundary.last_good.name}\nfirst bad: {boundary.first_bad.name}")
    if boundary.last_good.versions == boundary.first_bad.versions:
        print("Their versions are the same, so the cause is among their variables or other packages.")
    if boundary.stepped_over:
        unjudged = ", ".join(cell.name for cell in boundary.stepped_over)
        print(f"Or one of these, which could not be run: {unjudged}")
    return Exit.INCOMPLETE if boundary.stepped_over else Exit.DONE


def write_repro(config: Path, case: str, cell: str | None, output: Path | None) -> None:
    if "::" in case or case.endswith(".py"):
        raise InputError(f"{case} is a pytest test, so its own file is the reproduction. Run it with pytest.")
    matrix = load_matrix(config)
    names = [each.name for each in matrix.cells]
    outcomes = newest_outcomes(matrix.reports, case)
    wrong_in = [info.name for info, result in outcomes if result.status not in RIGHT and info.name in names]
    name = split_reference(cell)[1] or (wrong_in or names)[-1]
    ran_on = next(
        (info.device for info, _ in outcomes if info.name == name and info.device != "unknown"), None
    )
    with cache_in_use(matrix.cache):
        script = repro_script(case, _stack_of(matrix, name, ran_on), matrix.root, outcomes)
    if output:
        output.write_text(script, encoding="utf-8")
    else:
        sys.stdout.write(script)


def trace_script(
    config: Path, command: list[str], cell: str | None, device: str | None, output: Path
) -> None:
    if not Path(command[0]).is_file():
        raise InputError(f"There is no script {command[0]}. Name the Python file that runs your model.")
    matrix = load_matrix(config)
    draft = output.absolute().with_name(f".{output.name}.part")
    with cache_in_use(matrix.cache):
        stack = _stack_of(matrix, cell or matrix.cells[0].name, device)
        tracer = stack.command("opmatrix_cell.tracing", command, stack.cell.device, str(draft))
        # A compiled graph would hide the operators in it.
        code = subprocess.run(
            tracer, env=stack.environ | {"TORCHDYNAMO_DISABLE": "1"}, check=False
        ).returncode
    if code or not draft.exists():
        raise InputError(
            f"{command[0]} {describe_exit(code)} before its trace was complete, so none was written. "
            f"If it needs more packages, add them to `packages` of {stack.cell.name}."
        )
    draft.replace(output)
    operators = len(TraceScope.load(output).dtypes)
    print(f"{output}: {operators} operators. Judge a run on them with `opmatrix gate --trace {output}`.")


def prune_folder(config: Path, keep: int, dry_run: bool) -> None:
    matrix, reports = surroundings(config)
    pinned_run = split_reference(matrix.config.baseline)[0] if matrix else ""
    cache = cache_beside(reports.parent)
    paths = prunable(reports, cache, keep, find_run(reports, pinned_run) if pinned_run else None)
    if not dry_run:
        remove(paths, cache)
    for path in paths:
        print(f"{'would remove' if dry_run else 'removed'} {path}")
    print(
        "Downloaded wheels stay in uv's own cache, which `uv cache clean` empties."
        if paths
        else "Nothing to remove."
    )


def _one_cell(matrix: Matrix, name: str, device: str | None) -> Cell:
    cells = chosen_cells(matrix, Request([name], Scope(), device))
    if len(cells) > 1:
        raise InputError(
            f"{name!r} matches {len(cells)} cells. Name one: {', '.join(cell.name for cell in cells)}."
        )
    matrix.check_paths(cells)
    return cells[0]


def _stack_of(matrix: Matrix, name: str, device: str | None) -> Stack:
    return provision(_one_cell(matrix, name, device), matrix, os.environ, say=_say, log=lambda _: None)


def _say(sentence: str) -> None:
    print(one_line(Redactor(os.environ).text(sentence)), file=sys.stderr)
