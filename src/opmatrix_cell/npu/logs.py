"""What native code has written lately: to standard error, and to CANN's log of the process (its plog)."""

from __future__ import annotations

import os
import re
from pathlib import Path

_LONGEST_READ = 1 << 18
_PLOG_LINES = 20
# The supervisor gives each worker a file for its output. A terminal or a pipe has no size, and is never read.
_OUTPUT = Path("/proc/self/fd/2")


def _plogs() -> list[Path]:
    work = os.environ.get("ASCEND_WORK_PATH")
    root = os.environ.get("ASCEND_PROCESS_LOG_PATH") or Path(work or Path.home() / "ascend", "log")
    return sorted(Path(root, "debug", "plog").glob(f"plog-{os.getpid()}_*.log"))


class Logs:
    def __init__(self) -> None:
        self._seen: dict[Path, int] = {}

    def mark(self) -> None:
        """What has been written so far belongs to earlier cases."""
        self._seen = {path: path.stat().st_size for path in (_OUTPUT, *_plogs())}

    def output(self) -> str:
        return re.sub(r"(?m)^frame #\d+: .*\n", "", self._fresh(_OUTPUT)).strip()

    def plog_errors(self) -> str:
        """The first ones, since the later ones report the same failure from each caller in turn."""
        lines = [line for path in _plogs() for line in self._fresh(path).splitlines()]
        return "\n".join([line for line in lines if line.startswith("[ERROR]")][:_PLOG_LINES])

    def _fresh(self, path: Path) -> str:
        end = path.stat().st_size
        start = max(self._seen.get(path, 0), end - _LONGEST_READ)
        if start >= end:
            return ""
        with path.open("rb") as file:
            file.seek(start)
            return file.read(end - start).decode(errors="replace")
