"""The supervisor's end of one in-cell process: commands, replies, limits and its end."""

import asyncio
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
import psutil

from opmatrix.processes import Lifeline, describe_exit
from opmatrix.provision.stack import Stack
from opmatrix_cell.records import Settings, Status

Event = dict[str, Any]
_CHECK_EVERY = 0.05
_LONGEST_OUTPUT = 6000
_LONGEST_LOG = 1 << 18
_PROMPT_REPLY = 60


@dataclass
class DiedError(Exception):
    status: Status
    headline: str
    output: str

    @property
    def message(self) -> str:
        return f"{self.headline}\n\n{self.output}".strip()

    @property
    def cause(self) -> str:
        """For a process that could not start: the exception that ended it, if one did."""
        last = self.output.strip().rpartition("\n")[2]
        return f"{last}\n\n{self.output}" if self.headline.endswith("status 1") and last else self.message


class Process:
    def __init__(self, memory_limit: int, keep_output: Callable[[str], None]) -> None:
        self._memory_limit, self._keep_output = memory_limit, keep_output
        self._socket, self._child_socket = socket.socketpair()
        self._socket.setblocking(False)
        self._lifeline = Lifeline()
        self._output = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._output_from = 0
        self._received = bytearray()
        self._forking = asyncio.Lock()
        self._popen: subprocess.Popen[bytes] | None = None
        self._parent: Process | None = None
        self._handle: psutil.Process | None = None
        self._checked = 0.0
        self.children = 0
        self.closed = False

    def launch(self, stack: Stack, settings: Settings, variables: Mapping[str, str]) -> "Process":
        self._popen = subprocess.Popen(
            stack.command("opmatrix_cell.worker", self._child_socket.fileno(), vars(settings)),
            env=stack.environ | dict(variables),
            cwd=settings.root,
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=self._output,
            start_new_session=True,
            pass_fds=[self._child_socket.fileno(), self._lifeline.child_end],
        )
        return self._adopt(self._popen.pid)

    async def fork_from(self, parent: "Process") -> "Process":
        self._parent = parent
        parent.children += 1
        async with parent._forking:
            descriptors = [self._child_socket.fileno(), self._lifeline.child_end, self._output.fileno()]
            with suppress(ConnectionError):
                socket.send_fds(parent._socket, [b" "], descriptors)
            return self._adopt((await parent.ask("fork", _PROMPT_REPLY))["pid"])

    def _adopt(self, pid: int) -> "Process":
        self._handle = psutil.Process(pid)
        self._lifeline.attach(pid)
        self._child_socket.close()
        return self

    async def ask(
        self, do: str, limit: float, heard: Callable[[Event], None] | None = None, **arguments: object
    ) -> Event:
        async for lines in self.talk(do, limit, **arguments):
            for event in map(msgspec.json.decode, lines):
                if event["event"] == "done":
                    return dict(event)
                if heard:
                    heard(event)
        raise AssertionError("a reply ends with `done`")

    async def talk(self, do: str, limit: float, **arguments: object) -> AsyncIterator[list[bytes]]:
        """Yields the reply's lines as they come, up to `done`. The limit is on each silence."""
        self._output_from = self._output_size()
        if self.closed:
            raise DiedError("crash", "the process had ended", "")
        with suppress(ConnectionError):  # Reading finds out why.
            command = msgspec.json.encode({"do": do, **arguments}) + b"\n"
            await asyncio.get_running_loop().sock_sendall(self._socket, command)
        began = time.monotonic()
        while True:
            lines = await self._read_lines(limit)
            yield lines
            if lines[-1].startswith(b'{"event":"done"'):
                return
            # Waking for every small case would cost as much as the case.
            await asyncio.sleep(min((time.monotonic() - began) / 20, 0.005))

    async def _read_lines(self, limit: float) -> list[bytes]:
        deadline = time.monotonic() + limit
        while True:
            gone = await self._check_vitals()
            try:
                data = self._socket.recv(1 << 20)
            except BlockingIOError:
                data = None
            except ConnectionError:
                data = b""
            if data:
                self._received += data
                if end := self._received.rfind(b"\n", len(self._received) - len(data)) + 1:
                    lines = bytes(self._received[:end]).splitlines(keepends=True)
                    del self._received[:end]
                    return lines
            elif data == b"" or gone:
                raise await self._end("crash")
            elif time.monotonic() > deadline:
                raise await self._stop("timeout", f"no answer in {limit:g} s")
            else:
                await self._readable()

    async def _check_vitals(self) -> bool:
        """True if it has died, which the socket does not show while a child of its own holds that open."""
        if not self._handle or time.monotonic() - self._checked < _CHECK_EVERY:
            return False
        self._checked = time.monotonic()
        try:
            memory = self._handle.memory_info().rss
        except psutil.NoSuchProcess:
            return True
        if memory > self._memory_limit:
            limit = f"{self._memory_limit / 2**30:.3g} GB"
            raise await self._stop(
                "crash", f"out of memory: it used more than the memory_gb limit of {limit}"
            )
        return memory == 0

    async def _readable(self) -> None:
        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        descriptor = self._socket.fileno()
        loop.add_reader(descriptor, ready.set)
        timer = loop.call_later(_CHECK_EVERY, ready.set)
        try:
            await ready.wait()
        finally:
            timer.cancel()
            loop.remove_reader(descriptor)

    async def _stop(self, status: Status, headline: str) -> DiedError:
        """The signal has faulthandler print the Python stack, which it can do while C code holds the GIL."""
        assert self._handle
        with suppress(psutil.NoSuchProcess):
            self._handle.send_signal(signal.SIGUSR1)
        await asyncio.sleep(0.1)
        return await self._end(status, headline)

    async def _end(self, status: Status, headline: str = "") -> DiedError:
        output = self.recent_output()
        code = await self.close()
        return DiedError(
            status, headline or f"the process {'was ' if code < 0 else ''}{describe_exit(code)}", output
        )

    def recent_output(self) -> str:
        """What it has printed since the last command, less the noise of a fatal error's report."""
        text = self._read_output(max(self._output_from, self._output_size() - _LONGEST_LOG))
        noise = (
            "/_pytest/",
            "/pluggy/",
            "/opmatrix_cell/worker.py",
            "/opmatrix_cell/coll",
            "/opmatrix_cell/launch",
        )
        lines = [
            line
            for line in text.splitlines()
            # An uncaught C++ exception is followed by enough frames to push its own words out.
            if not line.startswith(("Extension modules:", "frame #"))
            and not (line.startswith("  File") and any(n in line for n in noise))
        ]
        return "\n".join(lines)[-_LONGEST_OUTPUT:].strip()

    def _output_size(self) -> int:
        return 0 if self.closed else os.fstat(self._output.fileno()).st_size

    def _read_output(self, start: int) -> str:
        return os.pread(self._output.fileno(), _LONGEST_LOG, start).decode(errors="replace")

    async def close(self) -> int:
        """Kills the process and all that it started, and returns its exit code."""
        if self.closed:
            return 0
        output = self._read_output(max(0, self._output_size() - _LONGEST_LOG))
        self.closed = True
        self._lifeline.cut()
        for resource in (self._socket, self._child_socket, self._output):
            resource.close()
        code = await self._reap()
        if output.strip():
            self._keep_output(output)
        return code

    async def _reap(self) -> int:
        # A process stuck in a driver can outlast SIGKILL, and must not hold up the run.
        deadline = time.monotonic() + _PROMPT_REPLY
        while not self._has_ended() and time.monotonic() < deadline:
            await asyncio.sleep(0.002)
        code = self._popen.returncode if self._popen else None
        if self._parent:
            async with self._parent._forking:
                if self._handle and self._has_ended():
                    with suppress(DiedError):
                        code = (await self._parent.ask("reap", _PROMPT_REPLY, pid=self._handle.pid)).get(
                            "code"
                        )
            self._parent.children -= 1
        return -signal.SIGKILL if code is None else code

    def _has_ended(self) -> bool:
        if self._popen:
            return self._popen.poll() is not None
        try:
            return not self._handle or self._handle.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True
