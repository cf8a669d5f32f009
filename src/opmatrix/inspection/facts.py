"""What an inspection found. It is stored in the cell's folder, so that a run can be judged on another host."""

from typing import Literal

from msgspec import Struct, field

FILE = "inspection.json"

Dispatch = Literal["kernel", "composite", "fallback", "absent"]


class Argument(Struct, frozen=True, omit_defaults=True):
    name: str
    type: str
    # A list with a length also takes one number, and repeats it.
    length: int = 0
    # As Python prints it. None where the argument is required.
    default: str | None = None
    keyword_only: bool = False


class Schema(Struct, frozen=True):
    arguments: tuple[Argument, ...]
    returns: tuple[str, ...]


class Wheel(Struct, omit_defaults=True):
    """Operators go by their full names, such as `aten::add.Tensor`."""

    # Why torch_npu could not be imported.
    error: str = ""
    aten: dict[str, Dispatch] = {}
    # Of the `npu` and `atb` operators.
    schemas: dict[str, Schema] = {}
    # The name that a suite or a trace uses, where it differs: `linalg.inv` for `aten::linalg_inv`.
    public: dict[str, str] = {}


class Launch(Struct, omit_defaults=True):
    """What the dry run of one operator in one mode did."""

    op: str
    mode: str
    # As in a result: `legacy:` is outside aclnn, and `cpu:` fell back.
    kernels: list[str] = []
    # It may have launched only some of its kernels, often because it read what no kernel had written.
    error: str = ""
    # The `npu` and `atb` operators that its declaration calls.
    calls: list[str] = []
    # A checksum of the calls that were made. A stored run may have had another suite.
    samples: int = 0

    @property
    def key(self) -> tuple[str, str, int]:
        return self.op, self.mode, self.samples

    @property
    def falls_back(self) -> bool:
        return any(kernel.startswith("cpu:") for kernel in self.kernels)


class Shortfall(Struct):
    """An operator that wants aclnn kernels which a CANN lacks."""

    op: str
    mode: str
    kernels: list[str]
    # What torch_npu does about it.
    outcome: Literal["raises", "cpu", "legacy"]


class CannCheck(Struct):
    version: str
    # Without these torch_npu cannot be imported.
    missing_libraries: list[str] = []
    missing_symbols: list[str] = []
    # Without these the `atb` operators cannot be loaded.
    missing_atb_symbols: list[str] = []
    shortfalls: list[Shortfall] = []


class Facts(Struct):
    wheel: Wheel = field(default_factory=Wheel)
    # None where there was no dry run.
    launches: list[Launch] | None = None
    # None where the cell's CANN is not on disk.
    cann: CannCheck | None = None
    # Why the inspection itself stopped short. That says nothing about the stack.
    failure: str = ""
