"""Loads one run, or several runs and shards as one."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from opmatrix.errors import InputError
from opmatrix.store.folder import CellFolder, RunFolder, encode_results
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


def merge_runs(runs: Sequence[RunFolder], reports: Path, order: Sequence[str]) -> RunFolder:
    """Stores the merge as a run of its own, so that the gate finds it. `order` is the upgrade path."""
    columns = _columns(sorted(((run, run.read_info()) for run in runs), key=lambda pair: pair[1].started))
    columns.sort(
        key=lambda column: order.index(column.info.name) if column.info.name in order else len(order)
    )
    infos = [replace(column.info, name=column.name, scope=column.scope) for column in columns]
    scope = next((column.scope for column in columns if column.scope.narrowing), columns[-1].scope)
    unfinished = [replace(info, gaps=[*info.gaps, "its merge did not finish"]) for info in infos]
    merged = RunFolder.create(reports, unfinished, scope)
    for column, info in zip(columns, infos, strict=True):
        target = merged.cell(column.name)
        target.write_case_list(group for folder in column.folders for group in folder.read_case_list())
        for folder in column.folders:
            for results in folder.read_results():
                target.append(encode_results(results))
            for log in folder.path.glob("logs/*.log"):
                target.add_to_log(log.stem, log.read_text(encoding="utf-8"))
            for evidence in set(folder.path.glob("*.json")) - {folder.path / "cell.json"}:
                shutil.copy(evidence, target.path)
        target.write_info(info)
    merged.finish()
    return merged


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
        columns += [_join(name if g is groups[-1] else f"{name}+{g[0].run.id}", g) for g in groups]
    return columns


def _join(name: str, parts: list[_Part]) -> Column:
    first = parts[0]
    info = replace(
        first.info,
        cause=next((part.info.cause for part in parts if part.info.cause), ""),
        mode_faults={mode: cause for part in parts for mode, cause in part.info.mode_faults.items()},
        gaps=list(dict.fromkeys(gap for part in parts for gap in part.info.gaps)) + _shard_gaps(parts),
        retired_devices={device: why for part in parts for device, why in part.info.retired_devices.items()},
        execution=" ".join(sorted(part.info.execution for part in parts)),
    )
    info.loaded.stand_in = any(part.info.loaded.stand_in for part in parts)
    return Column(
        name, info, first.info.scope or replace(first.run.scope, shard=None), [part.folder for part in parts]
    )


def _shard_gaps(parts: list[_Part]) -> list[str]:
    shards = [part.run.scope.shard for part in parts if part.run.scope.shard]
    if not shards:
        return []
    total = shards[0][1]
    gaps = [f"shard {i}/{total} is missing" for i in range(1, total + 1) if (i, total) not in shards]
    gaps += [f"shard {i}/{n} is given twice" for i, n in sorted(set(shards)) if shards.count((i, n)) > 1]
    started = [part for part in parts if not part.info.cause]
    agreements: dict[str, set[object]] = {
        "shard counts": {n for _, n in shards},
        "stacks": {(part.info.stack, part.info.device) for part in started},
        "suites": {part.info.suite for part in started},
        "scopes": {replace(part.run.scope, shard=None) for part in parts},
    }
    return gaps + [
        f"its shards ran with different {what}" for what, seen in agreements.items() if len(seen) > 1
    ]
