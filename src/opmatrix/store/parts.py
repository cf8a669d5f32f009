"""A cell may have run in several shards. Here their manifests become one, with what they lack."""

from dataclasses import dataclass

from msgspec.structs import replace

from opmatrix.store.folder import CellFolder, RunFolder
from opmatrix.store.manifest import CellInfo, RunInfo


@dataclass(frozen=True)
class Part:
    """One cell of one run."""

    run: RunInfo
    folder: CellFolder
    info: CellInfo


def parts_of(run: RunFolder) -> list[Part]:
    info = run.read_info()
    return [Part(info, run.cell(name), run.cell(name).read_info()) for name in info.cells]


def joined(parts: list[Part]) -> CellInfo:
    """Its scope is always set."""
    first = parts[0]
    info = replace(
        first.info,
        scope=first.info.scope or replace(first.run.scope, shard=None),
        cause=next((part.info.cause for part in parts if part.info.cause), ""),
        mode_faults={mode: cause for part in parts for mode, cause in part.info.mode_faults.items()},
        gaps=list(dict.fromkeys(gap for part in parts for gap in part.info.gaps)) + _shard_gaps(parts),
        retired_devices={device: why for part in parts for device, why in part.info.retired_devices.items()},
        execution=" ".join(sorted(part.info.execution for part in parts)),
    )
    info.loaded.stand_in = any(part.info.loaded.stand_in for part in parts)
    return info


def _shard_gaps(parts: list[Part]) -> list[str]:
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
