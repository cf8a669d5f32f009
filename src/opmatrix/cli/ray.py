"""`opmatrix run --ray`."""

import shutil
import tempfile
from pathlib import Path

from opmatrix.cli.progress import show_progress
from opmatrix.cli.publish import withdraw_latest
from opmatrix.cli.request import Request
from opmatrix.cluster.dispatch import cluster_at, place
from opmatrix.errors import InputError
from opmatrix.execute.run import new_run
from opmatrix.plan.cells import Cell
from opmatrix.plan.matrix import Matrix
from opmatrix.store.merge import merge_runs
from opmatrix.store.table import Table


def run_on_ray(matrix: Matrix, cells: list[Cell], request: Request) -> Table:
    assert request.ray
    if request.resume or request.scope.shard:
        raise InputError("--ray shards the run and retries lost work itself. Leave out --shard and --resume.")
    with cluster_at(request.ray) as cluster, tempfile.TemporaryDirectory() as folder:
        placements = place(cells, cluster.nodes())
        withdraw_latest(matrix.reports)
        # If this process is killed, the gate must find an unfinished run and not an earlier green one.
        placeholder = new_run(matrix.reports, cells, request.scope)
        with show_progress() as progress:
            shards = cluster.run(
                matrix, placements, _options(request), request.jobs, Path(folder), progress.say
            )
        returned = {name for shard in shards for name in shard.read_info().cells}
        if absent := [cell for cell in cells if cell.name not in returned]:
            shards.append(new_run(Path(folder), absent, request.scope))
        table = merge_runs(shards, matrix.reports, [cell.name for cell in cells])
    shutil.rmtree(placeholder.path)
    return table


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
