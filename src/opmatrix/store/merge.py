"""Merges runs and shards into a run of their own, so that the gate finds it."""

import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from opmatrix.store.folder import CellFolder, RunFolder
from opmatrix.store.load import finish_run
from opmatrix.store.parts import Part, joined, parts_of
from opmatrix.store.table import Table


def merge_runs(runs: Sequence[RunFolder], reports: Path, order: Sequence[str]) -> Table:
    """`order` is the upgrade path."""
    cells = dict(_cells(runs, order))
    infos = [replace(joined(parts), name=name) for name, parts in cells.items()]
    scopes = [info.scope for info in infos if info.scope]
    unfinished = [replace(info, gaps=[*info.gaps, "its merge did not finish"]) for info in infos]
    merged = RunFolder.create(reports, unfinished, next((s for s in scopes if s.narrowing), scopes[-1]))
    for info in infos:
        _copy([part.folder for part in cells[info.name]], merged.cell(info.name))
        merged.cell(info.name).write_info(info)
    return finish_run(merged)


def _cells(runs: Sequence[RunFolder], order: Sequence[str]) -> Iterator[tuple[str, list[Part]]]:
    by_name: dict[str, list[Part]] = defaultdict(list)
    for part in sorted((part for run in runs for part in parts_of(run)), key=lambda part: part.run.started):
        by_name[part.info.name].append(part)
    for name in sorted(by_name, key=lambda name: order.index(name) if name in order else len(order)):
        shards = [part for part in by_name[name] if part.run.scope.shard]
        wholes = [[part] for part in by_name[name] if not part.run.scope.shard]
        # Whole runs of one cell stay side by side: blending them could hide a failure behind a pass.
        *earlier, newest = [*wholes, shards] if shards else wholes
        yield from ((f"{name}+{parts[0].run.id}", parts) for parts in earlier)
        yield name, newest


def _copy(sources: list[CellFolder], target: CellFolder) -> None:
    target.write_case_list(group for source in sources for group in source.read_case_list())
    for source in sources:
        for lines in source.read_journal():
            target.append(lines)
        for log in source.path.glob("logs/*.log"):
            target.add_to_log(log.stem, log.read_text(encoding="utf-8"))
        for evidence in set(source.path.glob("*.json")) - {source.path / "cell.json"}:
            shutil.copy(evidence, target.path)
