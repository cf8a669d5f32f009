"""run.json and cell.json. A new field needs a default, so that stored runs keep opening."""

from typing import Any, Literal

from msgspec import Struct, field

from opmatrix_cell.records import Loaded

FORMAT = 1

CellState = Literal["complete", "incomplete", "broken"]


class Scope(Struct, frozen=True):
    """What a run was asked to cover."""

    profile: str = "quick"
    ops: tuple[str, ...] = ()
    modes: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()
    # (I, N), counted from 1.
    shard: tuple[int, int] | None = None
    timing: bool = False
    npu_as_cpu: bool = False

    @property
    def narrowing(self) -> str:
        """The options that narrowed the run, as typed; empty for a run that may qualify."""
        options = (("--op", self.ops), ("--mode", self.modes), ("--case", self.cases))
        return " ".join(f"{flag} {glob}" for flag, globs in options for glob in globs)


class RunInfo(Struct, kw_only=True):
    format: int = FORMAT
    id: str
    # ISO 8601, UTC.
    started: str
    opmatrix: str
    cells: list[str]
    scope: Scope = Scope()
    finished: bool = False


class CellInfo(Struct, kw_only=True):
    name: str
    # The versions as declared, or as found where the cell declares none. Empty: not part of the cell.
    python: str = ""
    torch: str = ""
    torch_npu: str = ""
    cann: str = ""
    # cpu, cuda or npu; `unknown` for an imported cell.
    device: str = "unknown"
    # `Cell.declaration` when it ran.
    declaration: str = ""
    # In a merged run, the scope of the run that this cell came from.
    scope: Scope | None = None
    # The modes that matrix.toml asks for, where it leaves some out.
    modes: list[str] | None = None
    env: dict[str, str] = {}
    loaded: Loaded = field(default_factory=Loaded)
    packages: dict[str, str] = {}
    # The packages that were chosen because of CANN, and count as part of it.
    cann_packages: list[str] = []
    # The packages that torch itself requires, and that count as part of it.
    torch_packages: list[str] = []
    # CANN's inner, operator-package and ATB versions, by component.
    cann_components: dict[str, str] = {}
    # Content hashes of the torch and torch_npu wheels: a release candidate is rebuilt under one name.
    wheels: dict[str, str] = {}
    # Content hashes of everything under test, and of the suite.
    stack: str = ""
    suite: str = ""
    # Cells that share this value share one set of results. Merged shards have one each, between spaces.
    execution: str = ""
    # Why the cell is broken. Empty if it is not.
    cause: str = ""
    # The modes whose canary failed, each with its cause.
    mode_faults: dict[str, str] = {}
    # The NPUs that went bad and were left out, each with its cause.
    retired_devices: dict[str, str] = {}
    # Why the cell may lack results that its case list does not show: an interruption, a missing shard.
    gaps: list[str] = []
    # Static facts about the torch_npu wheel. Never a result.
    inspection: dict[str, Any] | None = None

    @property
    def has_torch_npu(self) -> bool:
        return bool(self.torch_npu) or "torch-npu" in self.packages

    @property
    def is_ascend(self) -> bool:
        return self.has_torch_npu or bool(self.cann)

    @property
    def leaves_cann_untested(self) -> bool:
        """It has a CANN or a torch_npu, and its results say nothing of either."""
        return self.loaded.stand_in or (self.is_ascend and self.device != "npu")
