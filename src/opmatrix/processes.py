"""Child processes that cannot outlive this one."""

import fcntl
import os
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path


class Lifeline:
    """A pipe that has the kernel kill a process group when our end closes, even if we die by SIGKILL.

    No thread or watcher is needed in the child, which may be hung in C. It only keeps `child_end` open.
    """

    def __init__(self) -> None:
        self.child_end, self._our_end = os.pipe()

    def attach(self, group: int) -> None:
        with suppress(ProcessLookupError):
            fcntl.fcntl(self.child_end, fcntl.F_SETOWN, -group)
        fcntl.fcntl(self.child_end, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(self.child_end, fcntl.F_SETFL, os.O_ASYNC)

    def cut(self) -> None:
        """Kills the group. Our copy of the child's end is still open, so this reaches orphans too."""
        if self._our_end >= 0:
            os.close(self._our_end)
            os.close(self.child_end)
            self._our_end = -1


def run_tied(
    command: Sequence[str],
    environ: Mapping[str, str],
    *,
    cwd: Path | None = None,
    timeout: float | None = None,
) -> tuple[int, str]:
    """Runs a command on a lifeline, and returns its exit code and all that it printed."""
    lifeline = Lifeline()
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        try:
            child = subprocess.Popen(
                command,
                env=environ,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                pass_fds=[lifeline.child_end],
            )
            lifeline.attach(child.pid)
            with suppress(subprocess.TimeoutExpired):
                child.wait(timeout)
        finally:
            lifeline.cut()
        code = child.wait()
        output.seek(0)
        return code, output.read()


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    names = {member.value: member.name for member in signal.Signals}
    return f"killed by {names.get(-code, f'signal {-code}')} ({signal.strsignal(-code)})"
