"""Spreads a cell's units over its cores or devices, and replaces the workers that they cost."""

import asyncio
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial

from opmatrix.errors import BrokenCellError
from opmatrix.execute.attempt import Attempt
from opmatrix.execute.ledger import Ledger
from opmatrix.execute.process import DiedError, Process
from opmatrix.execute.slots import Slots, usable_cores
from opmatrix.execute.units import Source, Unit
from opmatrix.execute.workers import StartError, Workers
from opmatrix.provision.stack import Stack
from opmatrix_cell.records import RIGHT, Result, Status


@dataclass
class _Lane:
    device: str | None
    worker: Process | None = None
    # The source that its worker has collected, and whether that worker is for compile cases.
    serves: tuple[Source, bool] | None = None
    is_fresh: bool = False

    async def dismiss(self) -> None:
        worker, self.worker = self.worker, None
        if worker:
            await worker.close()


@dataclass
class Lanes:
    stack: Stack
    workers: Workers
    slots: Slots
    # The NPUs that the cell may use, less those that have gone bad. None off the NPU.
    devices: list[str] | None
    ledger: Ledger
    say: Callable[[str], None]
    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    cases_timed: Counter[str] = field(default_factory=Counter)
    _queues: dict[Source, deque[Unit]] = field(default_factory=dict)
    _open_units: int = 0
    _has_work: asyncio.Event = field(default_factory=asyncio.Event)
    _all_done: asyncio.Event = field(default_factory=asyncio.Event)
    _deadline: float | None = None

    @property
    def count(self) -> int:
        return len(self.devices) if self.devices is not None else self.slots.cores

    @cached_property
    def _spare_cores(self) -> bool:
        """Importing torch takes seconds, which a core that serves no device can spend ahead of time."""
        return self.devices is not None and usable_cores() > len(self.devices)

    async def run(self, units: list[Unit], budget: float | None = None) -> None:
        """Returns when the units and all their follow-ups are done. Past the budget, the rest are dropped."""
        if not units:
            return
        self._deadline = budget and time.monotonic() + budget
        self._all_done.clear()
        self._push(units)
        async with asyncio.TaskGroup() as group:
            lanes = [group.create_task(self._lane()) for _ in range(self.count)]
            await self._all_done.wait()
            for lane in lanes:
                lane.cancel()

    def _push(self, units: Iterable[Unit], *, first: bool = False) -> None:
        for unit in reversed(list(units)) if first else units:
            queue = self._queues.setdefault(unit.source, deque())
            (queue.appendleft if first else queue.append)(unit)
            self._open_units += 1
            self._has_work.set()

    def _pop(self, lane: _Lane) -> Unit:
        """Stays with a source while it lasts: on a device, a new worker takes many seconds."""
        source = (
            lane.serves[0] if lane.serves and lane.serves[0] in self._queues else next(iter(self._queues))
        )
        unit = self._queues[source].popleft()
        if not self._queues[source]:
            del self._queues[source]
        if not self._queues:
            self._has_work.clear()
        return unit

    async def _lane(self) -> None:
        while await self._has_work.wait():
            async with self.slots.take(self.devices) as device:
                lane, taken = _Lane(device), 0
                try:
                    while self._queues and (self.devices is None or device in self.devices):
                        taken += 1
                        await self._work(lane, self._pop(lane))
                finally:
                    await lane.dismiss()
                    await self.workers.drop_understudy(device)
                await self.workers.drop_parents(self._queues)
            # Counted only now, so that the end of the work never cancels a lane amid its clean-up.
            self._open_units -= taken
            if not self._open_units:
                self._all_done.set()

    async def _work(self, lane: _Lane, unit: Unit) -> None:
        if self._deadline and time.monotonic() > self._deadline:
            return
        try:
            worker = await self._worker_for(lane, unit)
        except StartError as error:
            self._push([unit], first=True)
            self.retire(lane.device, error)
            return
        except DiedError as error:
            self._give_up(
                unit.gated or [unit], "missing", f"its file could not be collected again: {error.message}"
            )
            return
        lane.is_fresh = False
        cell = self.stack.cell
        limit = cell.compile_timeout if unit.mode == "compile" else cell.timeout
        if unit.gated:
            await self._run_canary(lane, worker, unit, max(limit, cell.startup_timeout))
            return
        began, attempt = time.monotonic(), Attempt(unit, self.ledger)
        # A failed test may leave state that no device check sees, and on the CPU a new worker is nearly free.
        await attempt.run(worker, limit, stop_at_failure=self.workers.forks and not unit.source.operators)
        self.seconds[unit.name] += time.monotonic() - began
        self.cases_timed[unit.name] += len(unit.cases)
        if attempt.spent or unit.alone:
            await lane.dismiss()
        if attempt.culprit and self.devices and len(self.devices) > 1:
            # Asked now, since a repeat on another device would pass and make an innocent case look flaky.
            try:
                with suppress(DiedError):
                    await self._worker_for(lane, unit)
            except StartError as error:
                self.retire(lane.device, error)
                attempt.acquit()
        self._push(attempt.follow_ups, first=True)

    async def _worker_for(self, lane: _Lane, unit: Unit) -> Process:
        serves = (unit.source, self.workers.forks and unit.mode == "compile")
        if lane.worker and lane.serves == serves and (lane.is_fresh or not unit.alone):
            return lane.worker
        await lane.dismiss()
        lane.serves, lane.is_fresh = serves, True
        await self.workers.drop_parents({unit.source, *self._queues})
        follows = self._spare_cores and any(
            s != unit.source or units[0].alone for s, units in self._queues.items()
        )
        start = partial(
            self.workers.worker, unit.source, lane.device, compiles=serves[1], another_follows=follows
        )
        try:
            lane.worker = await start()
        except (StartError, DiedError):
            # A device can take a moment to come back after a fault.
            lane.worker = await start()
        return lane.worker

    def retire(self, device: str | None, error: StartError) -> None:
        """Raises when the cell has nowhere left to run."""
        if not self.devices or self.devices == [device] or device is None:
            raise BrokenCellError(f"It does not work on {self.stack.cell.device}: {error}")
        self.devices.remove(device)
        reason = str(error).partition("\n")[0]
        self.stack.info.retired_devices[device] = reason
        self.say(f"{self.stack.cell.name}: NPU {device} is retired, and its work moves on: {reason}")

    async def _run_canary(self, lane: _Lane, worker: Process, unit: Unit, limit: float) -> None:
        try:
            reply = await worker.ask("canary", limit, mode=unit.mode)
        except DiedError as error:
            reply = {"status": error.status, "message": error.message, "healthy": False}
        info = self.stack.info
        if reply["status"] in RIGHT and reply["healthy"]:
            info.loaded.vector_isa = info.loaded.vector_isa or reply["vector_isa"]
            if self.workers.forks and unit.mode == "compile":
                # It has paid for inductor's start-up, which its forks then need not.
                lane.worker = None
                await self.workers.keep_as_parent(worker, unit.source, reply, compiled=True)
            self._push(unit.gated, first=unit.mode == "compile")
            return
        await lane.dismiss()
        if reply["status"] == "skipped":
            self._give_up(unit.gated, "skipped", reply["message"])
        elif not unit.alone:
            unit.alone = True
            self._push([unit], first=True)
        else:
            cause = info.mode_faults[unit.mode] = reply["message"] or "its canary left the device unusable"
            self._give_up(unit.gated, "missing", f"mode {unit.mode} does not work: {cause.splitlines()[0]}")

    def _give_up(self, units: list[Unit], status: Status, reason: str) -> None:
        self.ledger.record_all(Result(case, status, reason) for unit in units for case in unit.cases)
