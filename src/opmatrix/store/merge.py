"""Loads one run, or several runs and shards as one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from opmatrix.errors import InputError
from opmatrix.store.folder import CellFolder, RunFolder
from opmatrix.store.manifest import CellInfo, RunInfo
from opmatrix.store.table import Column, Table


@dataclass(frozen=True)
class _Part:
    run: RunInfo
    folder: CellFolder
    info: CellInfo


def load_runs(runs: Sequence[RunFolder]) -> Table:
    infos = {run.read_info().id: (run, run.read_info()) for run in runs}
    table = Table("+".join(infos), max(info.started for _, info in infos.values()))
    for column in _columns(list(infos.values())):
        table.load(column)
    return table


def add_cell(table: Table, run: RunFolder, name: str) -> Column:
    """Brings one cell of another run into the table, as `RUN:CELL`."""
    info = run.read_info()
    for column in _columns([(run, info)]):
        if column.name == name:
            column.name = f"{info.id}:{name}"
            return table.load(column)
    raise InputError(f"Run {info.id} has no cell {name!r}. Its cells: {', '.join(info.cells)}.")


def _columns(runs: list[tuple[RunFolder, RunInfo]]) -> list[Column]:
    parts: dict[str, list[_Part]] = defaultdict(list)
    for run, info in runs:
        for name in info.cells:
            parts[name].append(_Part(info, run.cell(name), run.cell(name).read_info()))
    columns = []
    for name, same_name in parts.items():
        shards = [part for part in same_name if part.run.scope.shard]
        wholes = [[part] for part in same_name if not part.run.scope.shard]
        groups = [*wholes, shards] if shards else wholes
        # Whole runs of one cell stay side by side: blending them could hide a failure behind a pass.
        columns += [_join(name if len(groups) == 1 else f"{g[0].run.id}:{name}", g) for g in groups]
    return columns


def _join(name: str, parts: list[_Part]) -> Column:
    first = parts[0]
    info = replace(
        first.info,
        cause=next((part.info.cause for part in parts if part.info.cause), ""),
        mode_faults={mode: cause for part in parts for mode, cause in part.info.mode_faults.items()},
        gaps=list(dict.fromkeys(gap for part in parts for gap in part.info.gaps)) + _shard_gaps(parts),
        execution="+".join(sorted(part.info.execution for part in parts)),
    )
    info.loaded.stand_in = any(part.info.loaded.stand_in for part in parts)
    return Column(name, info, replace(first.run.scope, shard=None), [part.folder for part in parts])


def _shard_gaps(parts: list[_Part]) -> list[str]:
    shards = [part.run.scope.shard for part in parts if part.run.scope.shard]
    if not shards:
        return []
    total = shards[0][1]
    gaps = [f"shard {i}/{total} is missing" for i in range(1, total + 1) if (i, total) not in shards]
    gaps += [f"shard {i}/{n} is given twice" for i, n in sorted(set(shards)) if shards.count((i, n)) > 1]
    started = [part for part in parts if not part.info.cause]
    agreements = {
        "shard counts": {n for _, n in shards},
        "stacks": {(part.info.stack, part.info.device) for part in started},
        "suites": {part.info.suite for part in started},
        "scopes": {replace(part.run.scope, shard=None) for part in parts},
    }
    return gaps + [
        f"its shards ran with different {what}" for what, seen in agreements.items() if len(seen) > 1
    ]
