"""Frees the disk: old runs, environments and caches."""

import shutil
from pathlib import Path

from opmatrix.provision.cache import REBUILDABLE, cache_in_use
from opmatrix.store.folder import RunFolder, list_runs


def prunable(reports: Path, cache: Path, keep: int, pinned: RunFolder | None) -> list[Path]:
    runs = list_runs(reports)
    whole = [run for run in runs if not run.read_info().scope.narrowing]
    # Narrowed runs must not push out the one that the gate would judge.
    kept = [*runs[-keep:], *whole[-1:]] if keep else []
    spared = {run.path.resolve() for run in [*kept, *([pinned] if pinned else [])]}
    old = [run.path for run in runs if run.path.resolve() not in spared]
    summaries = [reports / "index" / f"{path.name}.json" for path in old]
    return [path for path in (*old, *summaries, *(cache / name for name in REBUILDABLE)) if path.exists()]


def remove(paths: list[Path], cache: Path) -> None:
    with cache_in_use(cache, alone=True):
        for path in paths:
            if path.is_dir() and not path.is_symlink():
                # The markers go first, so that an interrupted removal leaves nothing that looks whole.
                for marker in (path / "run.json", *path.glob("*/ready.json"), *path.glob("*/ready")):
                    marker.unlink(missing_ok=True)
                shutil.rmtree(path)
            else:
                path.unlink()
