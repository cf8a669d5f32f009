"""The CPU, and what every other device overrides."""

from __future__ import annotations

import platform
import random
import re
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import numpy as np
import torch

from opmatrix_cell.records import Loaded, Mode, Settings, Status

_DECLINED = re.compile(
    r"not implemented for|not (?:yet )?(?:supported|implemented) (?:for|on)|[Uu]nsupported dtype"
    r"|Could not run '.*' with arguments from the"
)
_EXHAUSTED = re.compile("can't allocate memory|No space left on device|Disk quota exceeded")
# Tests seed the shared generator, and a health check must never repeat an earlier value.
_UNSEEDED = random.SystemRandom()


@dataclass
class Observation:
    """What the device was seen to do during a block. Complete once the block has ended."""

    fell_back: bool = False
    kernels: tuple[str, ...] = ()
    # The block used no tensor of the device.
    idle: bool = False
    # The block asked for a memory format, and the stack kept another without a word.
    dropped_format: bool = False
    # What a reader of a pass should know.
    remark: str = ""


_NOTHING_TO_SEE = nullcontext(Observation())


class Device:
    type = "cpu"
    # Overflow gives the largest finite value, and there is no inf or NaN.
    saturates = False

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @property
    def modes(self) -> tuple[Mode, ...]:
        """The modes planned here. Known without starting the device."""
        return ("eager", "out", "inplace", "backward", "compile")

    def load(self) -> None:
        """Imports what the device needs, and leaves it untouched."""

    def count(self) -> int:
        """How many such devices the process can see. Known without starting one."""
        return 1

    def start(self) -> None:
        """Raises if the device cannot be used."""

    def describe(self) -> Loaded:
        return Loaded(python=platform.python_version(), torch=str(torch.__version__))

    def synchronize(self) -> None:
        """Waits for queued kernels, and raises what they raised."""

    def declines(self, dtype: str) -> str:
        """Why this device cannot compute in a dtype at all, or an empty string."""
        return ""

    def observe(self) -> AbstractContextManager[Observation]:
        """Wraps the call under test, and synchronises at its end so that errors reach the right case."""
        return _NOTHING_TO_SEE

    def diagnose(self, error: BaseException) -> tuple[Status, str]:
        """The status and message for an exception. `missing` blames the machine, and earns one retry."""
        message = f"{type(error).__name__}: {error}"
        if isinstance(error, MemoryError) or _EXHAUSTED.search(message):
            return "missing", message
        return ("unsupported" if _DECLINED.search(message) else "error"), message

    def is_healthy(self) -> bool:
        """A failed device may drop kernels silently, while recycled memory holds an old right answer."""
        value = _UNSEEDED.randrange(1, 1 << 22)
        try:
            x = torch.tensor([value, -value], dtype=torch.float32).to(self.type)
            return bool(torch.add(x, x).cpu().tolist() == [2 * value, -2 * value])
        except Exception:
            return False

    def check_floor(self) -> None:
        """Raises unless a float32 add, a matmul and a cast come out right."""
        a = np.array([[_UNSEEDED.randrange(1, 30) for _ in range(4)] for _ in range(4)], dtype=np.float32)
        x = torch.from_numpy(a.copy()).to(self.type)
        steps = (
            ("add", lambda: torch.add(x, x), a + a),
            ("matmul", lambda: torch.matmul(x, x), a @ a),
            ("cast", lambda: x.to(torch.float16), a.astype(np.float16)),
        )
        for name, compute, expected in steps:
            try:
                found = compute()  # type: ignore[no-untyped-call]
                values = found.cpu().numpy()
            except Exception as error:
                raise RuntimeError(f"a float32 {name} on {self.type} raised: {error}") from error
            if found.device.type != self.type or not np.array_equal(values, expected):
                raise RuntimeError(f"a float32 {name} on {self.type} gave a wrong answer")
