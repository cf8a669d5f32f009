"""`opmatrix run --ray`."""

import shutil
import tempfile
from pathlib import Path

from opmatrix.cli.progress import show_progress
from opmatrix.cli.publish import withdraw_latest
from opmatrix.cli.request import Request
from opmatrix.cluster.dispatch import run_on_cluster
from opmatrix.errors import InputError
from opmatrix.execute.run import unstarted_info
from opmatrix.plan.cells import Cell
from opmatrix.plan.matrix import Matrix
from opmatrix.store.folder import RunFolder
from opmatrix.store.merge import merge_runs


def run_on_ray(matrix: Matrix, cells: list[Cell], request: Request) -> RunFolder:
    assert request.ray
    if request.resume or request.scope.shard:
        raise InputError("--ray shards the run and retries lost work itself. Leave out --shard and --resume.")
    withdraw_latest(matrix.reports)
    # If this process is killed, the gate must find an unfinished run and not an earlier green one.
    placeholder = RunFolder.create(matrix.reports, [unstarted_info(cell) for cell in cells], request.scope)
    with tempfile.TemporaryDirectory() as folder, show_progress() as progress:
        shards = run_on_cluster(
            request.ray, matrix, cells, _options(request), request.jobs, Path(folder), progress.say
        )
        returned = {name for shard in shards for name in shard.read_info().cells}
        absent = [unstarted_info(cell) for cell in cells if cell.name not in returned]
        shards += [RunFolder.create(Path(folder), absent, request.scope)] if absent else []
        merged = merge_runs(shards, matrix.reports, [cell.name for cell in cells])
    shutil.rmtree(placeholder.path)
    return merged


def _options(request: Request) -> list[str]:
    scope = request.scope
    globs = {"op": scope.ops, "mode": scope.modes, "case": scope.cases}
    flags = {
        f"--profile={scope.profile}": True,
        f"--timeout={request.timeout}": request.timeout,
        "--timing": scope.timing,
        "--npu-as-cpu": scope.npu_as_cpu,
        "--no-batch": not request.batch,
    }
    return [f"--{name}={glob}" for name in globs for glob in globs[name]] + [
        flag for flag in flags if flags[flag]
    ]
