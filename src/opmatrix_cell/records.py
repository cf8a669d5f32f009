"""The records that a cell and the host exchange, and that a run folder stores as JSON."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Literal, get_args

Status = Literal[
    "pass", "fallback", "unsupported", "fail", "flaky", "error", "crash", "timeout", "skipped", "missing"
]
STATUSES: tuple[Status, ...] = get_args(Status)
RIGHT: frozenset[Status] = frozenset({"pass", "fallback"})
WRONG: frozenset[Status] = frozenset({"fail", "flaky", "error", "crash", "timeout"})
RESULTS: frozenset[Status] = RIGHT | WRONG | {"unsupported"}
# After any other result, the worker checks its device at once.
UNEVENTFUL: frozenset[Status] = RIGHT | {"skipped"}

Mode = Literal["eager", "out", "inplace", "backward", "compile", "format", "atb"]
MODES: tuple[Mode, ...] = get_args(Mode)
# The mode column of a user's own pytest test or an imported one.
TEST_MODE = "test"
OPERATOR_FILES = "ops_*.py"
NO_TESTS = "pytest finds no test in this file"
ASCEND_HARNESS = "torch_npu.testing.testcase"


@dataclass
class Attempt:
    status: Status
    message: str = ""


@dataclass
class Result:
    """One line of a journal. A later line for the same case replaces an earlier one."""

    case: str
    status: Status
    # The first line is the cause, and findings are grouped by it. Details follow.
    message: str = ""
    # 16 hex digits over the input bytes; empty where the inputs are not ours to see.
    inputs: str = ""
    # The worst error as a share of the tolerance: at most 1 for a pass.
    error: float = 0.0
    seconds: float = 0.0
    # Where the expected value came from, if not from NumPy.
    reference: str = ""
    # The kernels that the case launched, by name. `legacy:` prefixes an NPU operator outside aclnn.
    kernels: tuple[str, ...] = ()
    # Seconds per call in each round of `run --timing`.
    timings: tuple[float, ...] = ()
    # Every try, oldest first, where there was more than one.
    attempts: tuple[Attempt, ...] = ()
    # A bad result that was not itself repeated in a fresh process.
    unconfirmed: bool = False


@dataclass
class Planned:
    """One line of a case list: the cases of one operator in one mode."""

    op: str
    mode: str
    cases: list[str]
    # The cases come from the stack under test, so another version may lack them without having lost them.
    varies: bool = False


@dataclass
class Loaded:
    """What a started worker really loaded. An empty string is unknown."""

    python: str = ""
    torch: str = ""
    torch_npu: str = ""
    # CANN as its version files name it, and as its loaded runtime library does.
    cann_files: str = ""
    cann_runtime: str = ""
    # The CANN libraries mapped into the process, by real path.
    cann_libraries: list[str] = field(default_factory=list)
    driver: str = ""
    soc: str = ""
    # The runtime is an imitation of CANN, so nothing ran on an NPU.
    stand_in: bool = False
    # The vector instruction set that inductor picked, once a compile case has run on the CPU.
    vector_isa: str = ""


@dataclass
class Settings:
    """What the host tells a cell's processes when it starts them."""

    device: str = "cpu"
    profile: str = "quick"
    # Globs: operators that match none need not be expanded into cases. Empty means all.
    ops: list[str] = field(default_factory=list)
    timing: bool = False
    npu_as_cpu: bool = False
    # The cell's CANN has ATB.
    atb: bool = False
    # Node ids are relative to this folder.
    root: str = "."


@dataclass
class TracedCall:
    """How a model used one operator. It never holds tensor data."""

    ANY_DTYPE = "any"

    op: str
    dtypes: list[str]
    shapes: list[list[list[int]]] = field(default_factory=list)
    forward: int = 0
    backward: int = 0
    # Called by the model or by autograd, and not only from inside another operator.
    direct: bool = False


@dataclass
class Trace:
    calls: list[TracedCall]
    torch: str = ""


def operator_of_test(place: str) -> str:
    """Groups tests by their module: `ops/test_fmod.py::TestFmod` and `ops.test_fmod.TestFmod` give `fmod`."""
    parts = re.split(r"[./\\]", place.partition("::")[0].removesuffix(".py"))
    module = next((part for part in reversed(parts) if re.fullmatch(r"test_.+|.+_test", part)), parts[-1])
    return module.removeprefix("test_").removesuffix("_test") or "tests"
