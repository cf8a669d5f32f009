"""Runs all the cells of a run side by side. No cell's trouble stops another."""

import asyncio
import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec

from opmatrix.errors import BrokenCellError, EvidenceError
from opmatrix.execute.progress import CellProgress, Progress
from opmatrix.execute.slots import Slots
from opmatrix.execute.supervisor import UNFINISHED, Supervisor
from opmatrix.inspection.cell import inspect_cell, store_facts
from opmatrix.plan.cells import Cell
from opmatrix.plan.matrix import Matrix
from opmatrix.plan.names import matcher
from opmatrix.provision.cache import cache_in_use
from opmatrix.provision.stack import Stack, declared_info, provision
from opmatrix.redact import Redactor
from opmatrix.store.folder import RunFolder
from opmatrix.store.load import load_run
from opmatrix.store.manifest import CellInfo, Scope
from opmatrix.store.table import Table

T = TypeVar("T")
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def new_run(reports: Path, cells: list[Cell], scope: Scope) -> RunFolder:
    """Each cell reads as unfinished until it ends, and so after a kill."""
    infos = [msgspec.structs.replace(declared_info(cell), gaps=[UNFINISHED]) for cell in cells]
    return RunFolder.create(reports, infos, scope)


@dataclass
class Execution:
    matrix: Matrix
    cells: list[Cell]
    scope: Scope
    run: RunFolder
    progress: Progress
    jobs: int | None = None
    batch: bool = True
    inspect_only: bool = False
    _first_with: dict[str, tuple[Cell, asyncio.Event]] = field(default_factory=dict)

    def carry_out(self) -> str:
        """Returns what stopped the run, or an empty string if it came to its end."""
        self.progress.cells.update({cell.name: CellProgress() for cell in self.cells})
        try:
            with cache_in_use(self.matrix.cache):
                return asyncio.run(self._until_stopped())
        except BaseExceptionGroup as group:
            error = _first_leaf(group)
            # A full disk, most likely. The journal is whole up to its last line.
            if isinstance(error, OSError):
                return f"{error.strerror or error}"
            raise error from None

    async def _until_stopped(self) -> str:
        loop, work = asyncio.get_running_loop(), asyncio.ensure_future(self._all_cells())
        received: list[signal.Signals] = []

        def stop(number: signal.Signals) -> None:
            received.append(number)
            work.cancel()

        for number in _STOP_SIGNALS:
            # Under nohup a hang-up is ignored, and stays so.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                loop.add_signal_handler(number, stop, number)
        try:
            await work
        except asyncio.CancelledError:
            return received[0].name
        return ""

    async def _all_cells(self) -> None:
        # A timed case must have the CPU to itself. An NPU worker has its device to itself anyway.
        timed_on_host = self.scope.timing and any(cell.device != "npu" for cell in self.cells)
        slots = Slots(1 if timed_on_host else self.jobs, self.progress.say)
        async with asyncio.TaskGroup() as group:
            for cell in self.cells:
                task = group.create_task(self._one_cell(cell, slots))
                if self.scope.timing:
                    await asyncio.wait([task])

    async def _one_cell(self, cell: Cell, slots: Slots) -> None:
        folder, shown = self.run.cell(cell.name), self.progress.cells[cell.name]
        first, first_ended = self._first_with.setdefault(_execution_key(cell), (cell, asyncio.Event()))
        redactor = Redactor(os.environ, cell.env)
        stored = folder.read_info()
        info, inspecting = declared_info(cell), None
        try:
            if first is not cell:
                shown.stage = "waiting for its twin"
                await first_ended.wait()
            shown.stage = "installing"
            stack = await _in_background(partial(self._provision, cell, redactor))
            info = stack.info
            info.execution = f"{self.run.path.name}:{first.name}"
            inspecting = asyncio.ensure_future(self._inspect(stack, slots, redactor))
            if self.inspect_only:
                info.gaps = ["it was only inspected"]
            elif first is cell:
                await Supervisor(
                    stack, self.matrix, self.scope, folder, slots, redactor, self.progress, self.batch
                ).run()
            else:
                self._share_results(first, info)
        except* BrokenCellError as group:
            info.cause, info.gaps = redactor.text(str(_first_leaf(group))), []
            # Kept, so that a later resume still knows which stack the journal came from.
            info.stack, info.suite = info.stack or stored.stack, info.suite if info.stack else stored.suite
        if inspecting:
            shown.stage = shown.stage if inspecting.done() else "inspecting"
            await inspecting
        info.mode_faults = {mode: redactor.text(cause) for mode, cause in info.mode_faults.items()}
        folder.write_info(info)
        shown.stage = (
            "broken" if info.cause else "done" if first is cell else f"same environment as {first.name}"
        )
        shown.ended = True
        if first is cell:
            first_ended.set()

    def _provision(self, cell: Cell, redactor: Redactor) -> Stack:
        def log(output: str) -> None:
            self.run.cell(cell.name).add_to_log("install", redactor.text(output))

        compiles = bool(matcher(self.scope.modes)("compile"))
        return provision(cell, self.matrix, os.environ, say=self.progress.say, log=log, compiles=compiles)

    async def _inspect(self, stack: Stack, slots: Slots, redactor: Redactor) -> None:
        if "torch-npu" not in stack.info.packages:
            return
        # A copy, since the supervisor goes on changing the variables.
        own = replace(stack, environ=dict(stack.environ))
        work = partial(inspect_cell, own, self.matrix, dry_run=not self.scope.narrowing)
        async with slots.take():
            facts = await _in_background(work)
        stack.info.inspection = store_facts(facts, self.run.cell(stack.cell.name), redactor)

    def _share_results(self, first: Cell, info: CellInfo) -> None:
        source, target = self.run.cell(first.name), self.run.cell(info.name)
        for original, copy in ((source.case_list, target.case_list), (source.journal, target.journal)):
            if original.exists():
                shutil.copyfile(original, copy)
        ran = source.read_info()
        for name in ("torch", "loaded", "stack", "suite", "cause", "mode_faults", "gaps"):
            setattr(info, name, getattr(ran, name))


@contextmanager
def unstored_run(
    matrix: Matrix,
    cells: list[Cell],
    scope: Scope,
    progress: Progress,
    *,
    jobs: int | None = None,
    inspect_only: bool = False,
) -> Iterator[Table]:
    """Its folder is not among the runs, where `gate` would take it for the newest."""
    with tempfile.TemporaryDirectory(prefix="opmatrix-") as reports:
        run = new_run(Path(reports), cells, scope)
        execution = Execution(matrix, cells, scope, run, progress, jobs, inspect_only=inspect_only)
        if stopped_by := execution.carry_out():
            raise EvidenceError(f"It was stopped ({stopped_by}).")
        yield load_run(run)


def _execution_key(cell: Cell) -> str:
    """Off the NPU, CANN takes no part, so cells that differ in nothing else need one execution."""
    if cell.device == "npu":
        return cell.name
    # Naming a CANN can hold numpy back, so its presence still counts.
    return repr(replace(cell, name="", automatic=False, cann=str(bool(cell.cann or cell.torch_npu))))


def _first_leaf(error: BaseException) -> BaseException:
    return _first_leaf(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


async def _in_background(work: Callable[[], T]) -> T:
    """Unlike `asyncio.to_thread`, it does not make Ctrl-C wait for a download to end."""
    outcome: Future[T] = Future()

    def call() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return await asyncio.wrap_future(outcome)
