"""Frees the disk: old runs, environments and caches."""

import fcntl
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from opmatrix.errors import InputError
from opmatrix.store.folder import RunFolder, list_runs

# By name, as OPMATRIX_CACHE may be a folder that holds other things too.
_REBUILDABLE = (
    "envs",
    "compiled",
    "bytecode",
    "tools",
    "wheels",
    "hashes",
    "code",
    "projects",
    "inspection",
    "atb",
    "triton",
    "logs",
)


@contextmanager
def cache_in_use(cache: Path) -> Iterator[None]:
    """Held by every command that runs a cell, so that `prune` cannot pull its environment away."""
    with _locked(cache, fcntl.LOCK_SH):
        yield


@contextmanager
def _locked(cache: Path, how: int) -> Iterator[None]:
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / ".in-use").open("a+") as lock:
        try:
            fcntl.flock(lock, how)
        except BlockingIOError:
            raise InputError(f"A run is using {cache}. Prune when it has ended.") from None
        yield


def prunable(reports: Path, cache: Path, keep: int, pinned: RunFolder | None) -> list[Path]:
    runs = list_runs(reports)
    whole = [run for run in runs if not run.read_info().scope.narrowing]
    # Narrowed runs must not push out the one that the gate would judge.
    kept = [*runs[-keep:], *whole[-1:]] if keep else []
    spared = {run.path.resolve() for run in [*kept, *([pinned] if pinned else [])]}
    old = [run.path for run in runs if run.path.resolve() not in spared]
    summaries = [reports / "index" / f"{path.name}.json" for path in old]
    return [path for path in (*old, *summaries, *(cache / name for name in _REBUILDABLE)) if path.exists()]


def remove(paths: list[Path], cache: Path) -> None:
    with _locked(cache, fcntl.LOCK_EX | fcntl.LOCK_NB):
        for path in paths:
            if path.is_dir() and not path.is_symlink():
                # The markers go first, so that an interrupted removal leaves nothing that looks whole.
                for marker in (path / "run.json", *path.glob("*/ready.json"), *path.glob("*/ready")):
                    marker.unlink(missing_ok=True)
                shutil.rmtree(path)
            else:
                path.unlink()
