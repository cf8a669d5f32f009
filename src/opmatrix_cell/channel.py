"""A process's socket to the supervisor: JSON lines both ways."""

from __future__ import annotations

import json
import math
import os
import socket
from typing import Any

from opmatrix_cell.records import Result

_LONGEST_MESSAGE = 8000
_encode = json.JSONEncoder(separators=(",", ":")).encode


class Channel:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.setblocking(True)
        self._socket.set_inheritable(False)
        self._owner = os.getpid()

    def receive(self) -> tuple[dict[str, Any], list[int]]:
        """The next command, and the file descriptors sent with it."""
        line, descriptors = b"", []
        while not line.endswith(b"\n"):
            data, more, _, _ = socket.recv_fds(self._socket, 1 << 16, 3)
            if not data:
                os._exit(0)
            line += data
            descriptors += more
        return json.loads(line), descriptors

    def send(self, event: str, **content: Any) -> None:
        if "message" in content:
            content["message"] = _storable(content["message"])
        self._write({"event": event, **content})

    def report(self, result: Result) -> None:
        if result.message:
            result.message = _storable(result.message)
        result.error = float(f"{result.error:.3g}") if math.isfinite(result.error) else 1e30
        self._write({name: value for name, value in vars(result).items() if value})

    def close(self) -> None:
        self._socket.close()

    def _write(self, content: dict[str, Any]) -> None:
        if os.getpid() != self._owner:
            os._exit(0)  # A test forked and its child ran on: only the worker may report.
        self._socket.sendall(_encode(content).encode() + b"\n")


def _storable(message: str) -> str:
    if len(message) > _LONGEST_MESSAGE:
        half = _LONGEST_MESSAGE // 2
        message = f"{message[:half]}\n[...]\n{message[-half:]}"
    return message.encode("utf-8", "backslashreplace").decode()
