"""Starts a cell's processes. On the CPU they are forked, which takes milliseconds; on a device, never."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Container
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil

from opmatrix.errors import BrokenCellError
from opmatrix.execute.process import DiedError, Event, Process
from opmatrix.execute.slots import VISIBLE_DEVICES
from opmatrix.execute.units import Source
from opmatrix.provision.stack import Stack
from opmatrix_cell.records import ASCEND_HARNESS, Loaded, Settings


class StartError(Exception):
    """The device could not be started, or failed the floor."""


class Workers:
    def __init__(self, stack: Stack, settings: Settings, keep_output: Callable[[str], None]) -> None:
        self._stack, self._settings, self._keep_output = stack, settings, keep_output
        self.forks = settings.device == "cpu"
        self.limit = stack.cell.startup_timeout
        gigabytes = stack.cell.memory_gb
        self._memory_limit = int(gigabytes * 2**30) if gigabytes else psutil.virtual_memory().total // 2
        self._open: list[Process] = []
        # Have imported torch and nothing of the user's; by the device that they may use.
        self._roots: dict[str | None, Process] = {}
        # Have collected a source, and with `True` have compiled too. None where that left threads running.
        self._parents: dict[tuple[Source, bool], Process | None] = {}
        # Roots that have imported torch_npu's test harness too. None where that cannot be forked.
        self._harnessed: dict[str | None, Process | None] = {}
        # Are importing torch, to become a device's next worker. They have not touched it.
        self._understudies: dict[str | None, Process] = {}
        self._locks: dict[object, asyncio.Lock] = defaultdict(asyncio.Lock)

    def _new(self) -> Process:
        self._open = [process for process in self._open if not process.closed]
        self._open.append(Process(self._memory_limit, self._keep_output))
        return self._open[-1]

    def _launch(self, device: str | None) -> Process:
        return self._new().launch(self._stack, self._settings, {VISIBLE_DEVICES: device} if device else {})

    async def greet(self, device: str | None = None) -> Event:
        """Starts a root. Its reply has the number of devices."""
        self._roots[device] = self._launch(device)
        try:
            return await self._roots[device].ask("hello", self.limit)
        except DiedError as error:
            raise BrokenCellError(f"It could not be started: {error.cause}") from None

    async def blank(self, device: str | None = None) -> Process:
        """A process with torch imported and the device untouched."""
        async with self._locks[device]:
            if device not in self._roots or self._roots[device].closed:
                await self.greet(device)
        return await self._new().fork_from(self._roots[device])

    async def for_listing(self, source: Source, device: str | None) -> Process:
        """Most Ascend tests import one harness, which takes many times longer than listing them."""
        file = Path(source.files[0])
        on_npu = self._settings.device == "npu" and not source.operators
        if on_npu and file.is_file() and ASCEND_HARNESS.encode() in file.read_bytes():
            if device not in self._harnessed:
                process, self._harnessed[device] = await self.blank(device), None
                with suppress(DiedError):  # The file's own import will say why.
                    if (await process.ask("import_harness", self.limit))["forkable"]:
                        self._harnessed[device] = process
            if (parent := self._harnessed[device]) and not parent.closed:
                return await self._new().fork_from(parent)
        return await self.blank(device)

    async def started(self, device: str | None, *, another_follows: bool = False) -> tuple[Process, Loaded]:
        """A process whose device has passed the floor."""
        if self.forks:
            process = await self.blank()
        else:
            process = self._understudies.pop(device) if device in self._understudies else self._launch(device)
            if another_follows:
                self._understudies[device] = self._launch(device)
        try:
            reply = await process.ask("start", self.limit, floor=True)
        except DiedError as error:
            raise StartError(error.cause) from None
        if "message" in reply:
            await process.close()
            raise StartError(reply["message"])
        return process, msgspec.convert(reply["loaded"], Loaded)

    async def worker(
        self, source: Source, device: str | None, *, compiles: bool, another_follows: bool
    ) -> Process:
        """Ready to run the source's cases. Raises DiedError if they cannot be collected again."""
        parent = self._parents.get((source, True)) if compiles else None
        if self.forks and (not parent or parent.closed):
            parent = await self._parent_of(source)
        if parent:
            process = await self._new().fork_from(parent)
            await process.ask("start", self.limit, floor=False)
            return process
        process, _ = await self.started(device, another_follows=another_follows)
        await self.collect(process, source)
        return process

    async def _parent_of(self, source: Source) -> Process | None:
        key = (source, False)
        async with self._locks[key]:
            if key not in self._parents or getattr(self._parents[key], "closed", False):
                process = await self.blank()
                await self.keep_as_parent(process, source, await self.collect(process, source))
        return self._parents[key]

    async def collect(
        self, process: Process, source: Source, heard: Callable[[Event], None] | None = None
    ) -> Event:
        """Lists the cases too, if someone is there to hear them."""
        reply = await process.ask(
            "collect", self.limit, heard, files=source.files, operators=source.operators, listing=bool(heard)
        )
        if "message" in reply:
            output = process.recent_output()
            await process.close()
            raise DiedError("error", reply["message"], output)
        return reply

    async def keep_as_parent(
        self, process: Process, source: Source, reply: Event, *, compiled: bool = False
    ) -> None:
        """Or closes it, where a fork would not be safe."""
        usable = self.forks and reply["forkable"]
        self._parents[source, compiled] = process if usable else None
        if not usable:
            await process.close()

    async def preload(self, source: Source, modes: list[str]) -> None:
        if parent := self._parents.get((source, False)):
            await parent.ask("preload", self.limit, modes=modes)

    async def drop_parents(self, still_needed: Container[Source]) -> None:
        """Hundreds of test files must not each keep a process."""
        for key, parent in list(self._parents.items()):
            idle = parent and not parent.children and not self._locks[key].locked()
            if (
                parent
                and idle
                and not key[0].operators
                and key[0] not in still_needed
                and self._parents.pop(key, None)
            ):
                await parent.close()

    async def drop_understudy(self, device: str | None) -> None:
        if process := self._understudies.pop(device, None):
            await process.close()

    async def drop_roots(self) -> None:
        """On a device they serve the listing alone."""
        if not self.forks:
            await self.close()

    async def close(self) -> None:
        # Children first, so that each is reaped by its parent.
        while self._open:
            await self._open.pop().close()
