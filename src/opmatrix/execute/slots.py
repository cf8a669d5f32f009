"""Cores and NPUs, shared by all the cells of a run."""

import asyncio
import fcntl
import itertools
import os
import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psutil

from opmatrix.errors import BrokenCellError

VISIBLE_DEVICES = "ASCEND_RT_VISIBLE_DEVICES"
_MEMORY_PER_WORKER = 1 << 30


def usable_cores() -> int:
    limits = [len(os.sched_getaffinity(0)), psutil.virtual_memory().total // _MEMORY_PER_WORKER]
    # A container sees every core of its host, whatever its quota.
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        limits.append(-(-int(quota) // int(period)))
    return max(1, min(limits))


def visible_devices(environ: Mapping[str, str], count: int) -> list[str]:
    """The ids of the devices that a process with these variables counted."""
    listed = environ.get(VISIBLE_DEVICES)
    if listed and not re.fullmatch(r"\d+(,\d+)*", listed):
        # CANN would stop reading at the first stray character, and say nothing.
        raise BrokenCellError(f"{VISIBLE_DEVICES} is {listed!r}. Write ids and commas only, such as 0,1,2.")
    if not count:
        raise BrokenCellError(
            f"torch_npu sees no NPU. Check the driver with `npu-smi info`, and {VISIBLE_DEVICES}."
        )
    return listed.split(",")[:count] if listed else [str(index) for index in range(count)]


class Slots:
    def __init__(self, jobs: int | None, say: Callable[[str], None]) -> None:
        self.cores = jobs or usable_cores()
        self._cores = asyncio.Semaphore(self.cores)
        self._device_jobs = asyncio.Semaphore(jobs or 1 << 10)
        self._say = say
        self._held: set[str] = set()
        # Not TMPDIR, which differs between the users who share a host.
        self._locks = Path(os.environ.get("OPMATRIX_LOCKS", "/tmp"))

    @asynccontextmanager
    async def take(self, devices: list[str] | None = None) -> AsyncIterator[str | None]:
        """A core, or one of the devices. That list may shrink during the wait."""
        if devices is None:
            async with self._cores:
                yield None
            return
        async with self._device_jobs:
            device, lock = await self._lock_any(devices)
            self._held.add(device)
            try:
                yield device
            finally:
                self._held.discard(device)
                os.close(lock)

    async def _lock_any(self, devices: list[str]) -> tuple[str, int]:
        for attempt in itertools.count():
            for device in devices:
                if device not in self._held and (lock := self._try_lock(device)) is not None:
                    return device, lock
            if attempt == 20 and not self._held:
                self._say(f"Waiting for an NPU: another run on this host holds {', '.join(devices)}.")
            await asyncio.sleep(0.1)
        raise AssertionError

    def _try_lock(self, device: str) -> int | None:
        # A folder, because any user can lock one that another user made.
        folder = self._locks / f"opmatrix-npu-{device}.lock"
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            folder.chmod(0o755)
        lock = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(lock)
            return None
        return lock
