"""A process in a cell. It obeys the supervisor, one command at a time.

The same loop serves every role. A process that has only imported torch is the parent of those that collect,
and one that has collected is the parent of those that run cases.
"""

from __future__ import annotations

import faulthandler
import gc
import importlib
import os
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NoReturn

from opmatrix_cell.channel import Channel
from opmatrix_cell.collection import Collection, find_files
from opmatrix_cell.devices import device_for
from opmatrix_cell.ops import canary
from opmatrix_cell.records import ASCEND_HARNESS, UNEVENTFUL, Result, Settings


class Worker:
    def __init__(self, channel: Channel, settings: Settings) -> None:
        self.channel = channel
        self.device = device_for(settings)
        self.collection = Collection(
            self.device, lambda event, **content: self.channel.send(event, **content)
        )
        self._descriptors: list[int] = []

    def serve(self) -> NoReturn:
        while True:
            command, self._descriptors = self.channel.receive()
            try:
                getattr(self, f"do_{command.pop('do')}")(**command)
            except BaseException:
                # Unwinding would run the clean-up of the process that this one was forked from.
                traceback.print_exc()
                sys.stderr.flush()
                os._exit(1)

    def do_hello(self) -> None:
        self.channel.send("done", devices=self.device.count())

    def do_fork(self) -> None:
        socket, _lifeline, log = self._descriptors
        # Otherwise each child's first collection would copy every page of the heap.
        gc.freeze()
        pid = os.fork()
        if pid:
            for descriptor in self._descriptors:
                os.close(descriptor)
            self.channel.send("done", pid=pid)
            return
        os.setsid()
        self.channel.close()
        self.channel = Channel(socket)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.close(log)

    def do_reap(self, pid: int) -> None:
        self.channel.send("done", code=os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))

    def do_start(self, floor: bool) -> None:
        # When memory runs out, the kernel should take a worker and spare the supervisor.
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
        try:
            self.device.start()
            if floor:
                self.device.check_floor()
        except Exception as error:
            self.channel.send("done", message=f"{error}\n\n{traceback.format_exc()}")
        else:
            self.channel.send("done", loaded=asdict(self.device.describe()))

    def do_import_harness(self) -> None:
        importlib.import_module(ASCEND_HARNESS)
        self.channel.send(
            "done", forkable=_is_forkable() and not sys.modules["torch_npu"].npu.is_initialized()
        )

    def do_find(self, path: str) -> None:
        self.channel.send("done", **find_files(path, self.device.settings))

    def do_collect(self, files: list[str], operators: bool, listing: bool) -> None:
        def carry_on() -> NoReturn:
            self.channel.send("done", forkable=_is_forkable())
            self.serve()

        self.collection.open(files, operators=operators, listing=listing, then=carry_on)

    def do_preload(self, modes: list[str]) -> None:
        for mode in modes:
            # Whatever cannot be imported here fails again in the canary, which reports it.
            with suppress(Exception):
                canary.preload(mode, self.device)
        self.channel.send("done")

    def do_canary(self, mode: str) -> None:
        result = canary.check_canary(mode, self.device)
        on_inductor = (mode, self.device.type, result.status) == ("compile", "cpu", "pass")
        self.channel.send(
            "done",
            status=result.status,
            message=result.message,
            healthy=self.device.is_healthy(),
            vector_isa=canary.vector_isa() if on_inductor else "",
            forkable=_is_forkable(),
        )

    def do_run(self, cases: list[str], careful: bool, stop_at_failure: bool) -> None:
        """Results count once a `healthy` event follows them. The supervisor requeues what was not reached."""
        self.collection.user_tests.ends_at_failure = stop_at_failure
        if len(cases) == 1:
            self.channel.send("inputs", hash=self.collection.inputs_hash(cases[0]))
        for case, following in zip(cases, [*cases[1:], None]):
            began = time.perf_counter()
            result = self.collection.check(case, following)
            result.seconds = round(time.perf_counter() - began, 6)
            self.channel.report(result)
            eventful = result.status not in UNEVENTFUL
            if careful or eventful or following is None:
                if not self._vouch():
                    return
                if eventful and (stop_at_failure or result.status == "missing"):
                    self.channel.send("done", spent=True)
                    return
        self.channel.send("done")

    def do_run_together(self, cases: list[str]) -> None:
        began = time.perf_counter()
        results: list[Result] = []
        # With no results, the supervisor splits the batch until the cause shows in a case of its own.
        with suppress(Exception):
            results = self.collection.check_together(cases)
        # A fallback is seen for the graph as a whole, and may belong to any of its cases.
        if any(result.status == "fallback" for result in results):
            results = []
        for result in results:
            result.seconds = round((time.perf_counter() - began) / len(results), 6)
            self.channel.report(result)
        if self._vouch():
            self.channel.send("done")

    def do_repro(self, case: str, device: str) -> None:
        script = self.collection.repro_script(case, device)
        self.channel.send("done", script=script, inputs=self.collection.inputs_hash(case))

    def _vouch(self) -> bool:
        healthy = self.device.is_healthy()
        if healthy:
            self.channel.send("healthy")
        else:
            self.channel.send("done", spent=True, poisoned=True)
        return healthy


def _is_forkable() -> bool:
    """A child gets none of its parent's other threads, and would wait for them forever."""
    return threading.active_count() == 1 and len(list(Path("/proc/self/task").iterdir())) == 1


def main(descriptor: int, settings: dict[str, Any]) -> NoReturn:
    faulthandler.register(signal.SIGUSR1, sys.__stderr__ or 2)
    worker = Worker(Channel(descriptor), Settings(**settings))
    worker.device.load()
    worker.serve()
