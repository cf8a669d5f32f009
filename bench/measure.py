"""What a command costs, with all that it starts."""

import resource
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

_SAMPLE_EVERY = 0.5


@dataclass
class Cost:
    wall: float
    cpu: float
    # The most that all its processes held at once, shared pages counted once. Sampled.
    megabytes: float
    # The most that the first process held.
    own_megabytes: float = 0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(self.wall + other.wall, self.cpu + other.cpu, max(self.megabytes, other.megabytes))

    def __str__(self) -> str:
        return f"{self.wall:7.2f} s wall {self.cpu:7.2f} s CPU {self.megabytes:6.0f} MB"


def measure(
    *command: object, cwd: Path, environ: dict[str, str] | None = None, codes: tuple[int, ...] = (0,)
) -> Cost:
    peaks, ended = [0, 0], threading.Event()

    def sample(top: psutil.Process) -> None:
        while not ended.wait(_SAMPLE_EVERY):
            with suppress(psutil.Error):
                sizes = [process.memory_full_info().pss for process in (top, *top.children(recursive=True))]
                peaks[:] = max(peaks[0], sum(sizes)), max(peaks[1], sizes[0])

    with tempfile.TemporaryFile("w+") as output:
        cpu, began = _children_cpu(), time.perf_counter()
        process = psutil.Popen(
            list(map(str, command)), cwd=cwd, env=environ, stdout=output, stderr=subprocess.STDOUT
        )
        threading.Thread(target=sample, args=[process], daemon=True).start()
        code = process.wait()
        wall = time.perf_counter() - began
        ended.set()
        if code not in codes:
            output.seek(0)
            raise SystemExit(f"{command} exited with {code}:\n{output.read()[-3000:]}")
    return Cost(wall, _children_cpu() - cpu, peaks[0] / 1e6, peaks[1] / 1e6)


def _children_cpu() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
