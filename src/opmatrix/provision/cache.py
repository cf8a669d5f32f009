"""The cache folder, which runs share with each other and with `prune`."""

import fcntl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from opmatrix.errors import InputError

# By name, as OPMATRIX_CACHE may be a folder that holds other things too.
REBUILDABLE = (
    *("envs", "compiled", "bytecode", "tools", "wheels", "hashes"),
    *("code", "projects", "inspection", "atb", "triton", "logs"),
)


@contextmanager
def cache_in_use(cache: Path, *, alone: bool = False) -> Iterator[None]:
    """Held by every command that runs a cell, so that `prune` cannot pull its environment away."""
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / ".in-use").open("a+") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
        except BlockingIOError:
            raise InputError(f"A run is using {cache}. Prune when it has ended.") from None
        yield


def filled_once(folder: Path, fill: Callable[[Path], None]) -> Path:
    """The marker is written last, so a folder that was cut short is filled again."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "ready").exists():
            fill(folder)
            (folder / "ready").touch()
    return folder
