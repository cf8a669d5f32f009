"""How far each cell has come, for whoever displays it."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class CellProgress:
    stage: str = "waiting"
    done: int = 0
    total: int = 0
    bad: int = 0
    ended: bool = False


@dataclass
class Progress:
    # Shows a sentence at once. Called from any thread.
    say: Callable[[str], None]
    cells: dict[str, CellProgress] = field(default_factory=dict)
