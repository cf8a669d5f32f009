"""Results in memory: a row per case and a column per cell, compact enough for millions."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from opmatrix.store.folder import CellFolder
from opmatrix.store.manifest import CellInfo, CellState, Scope
from opmatrix_cell.records import STATUSES, TEST_MODE, Planned, Result, Status

# A column holds codes. Code 0 is a case that the cell never planned.
ABSENT = "absent"
NAMES: tuple[str, ...] = (ABSENT, *STATUSES)
CODES = {name: code for code, name in enumerate(NAMES)}


@dataclass
class Cases:
    """Every case that any cell planned, in the order first seen."""

    ids: list[str] = field(default_factory=list)
    ops: list[str] = field(default_factory=list)
    modes: list[str] = field(default_factory=list)
    rows: dict[str, int] = field(default_factory=dict)
    # The rows whose cases come from the stack under test.
    varying: set[int] = field(default_factory=set)

    def __len__(self) -> int:
        return len(self.ids)

    def add(self, group: Planned) -> list[int]:
        try:
            rows = [self.rows[case] for case in group.cases]
        except KeyError:
            fresh = [case for case in dict.fromkeys(group.cases) if case not in self.rows]
            self.rows.update(zip(fresh, range(len(self), len(self) + len(fresh)), strict=True))
            self.ids += fresh
            self.ops += [group.op] * len(fresh)
            self.modes += [group.mode] * len(fresh)
            return self.add(group)
        if group.varies:
            self.varying.update(rows)
        return rows

    def dtype(self, row: int) -> str:
        return "" if self.modes[row] == TEST_MODE else self.ids[row].split("/", 3)[2]


@dataclass
class Column:
    """One cell's results. The arrays are indexed by row."""

    # The cell's name, or `RUN:CELL` where it was brought in from another run.
    name: str
    info: CellInfo
    scope: Scope
    folder: CellFolder
    status: NDArray[np.uint8] = field(default_factory=lambda: np.zeros(0, np.uint8))
    # 0 where unknown.
    inputs: NDArray[np.uint64] = field(default_factory=lambda: np.zeros(0, np.uint64))
    error: NDArray[np.float32] = field(default_factory=lambda: np.zeros(0, np.float32))
    seconds: NDArray[np.float32] = field(default_factory=lambda: np.zeros(0, np.float32))
    # Indices into `traits`, since few (reference, kernels) pairs are distinct.
    trait: NDArray[np.uint32] = field(default_factory=lambda: np.zeros(0, np.uint32))
    traits: list[tuple[str, tuple[str, ...]]] = field(default_factory=lambda: [("", ())])
    # The whole record, for each result that has a message, attempts or timings.
    details: dict[int, Result] = field(default_factory=dict)

    def status_of(self, row: int) -> str:
        return NAMES[int(self.status[row])]

    def message(self, row: int) -> str:
        if row in self.details:
            return self.details[row].message
        return (self.info.cause or "no result came back") if self.status_of(row) == "missing" else ""

    def reference(self, row: int) -> str:
        return self.traits[int(self.trait[row])][0]

    def kernels(self, row: int) -> tuple[str, ...]:
        return self.traits[int(self.trait[row])][1]

    def has(self, statuses: Iterable[str]) -> NDArray[np.bool_]:
        return np.isin(self.status, [CODES[status] for status in statuses])

    @property
    def counts(self) -> dict[Status, int]:
        """By status, leaving out those that do not occur."""
        totals = np.bincount(self.status, minlength=len(NAMES))
        return {status: int(totals[CODES[status]]) for status in STATUSES if totals[CODES[status]]}

    @property
    def state(self) -> CellState:
        if self.info.cause:
            return "broken"
        return "incomplete" if self.info.gaps or "missing" in self.counts else "complete"

    def grow(self, rows: int) -> None:
        for name in ("status", "inputs", "error", "seconds", "trait"):
            values = getattr(self, name)
            setattr(self, name, np.pad(values, (0, rows - len(values))))


@dataclass
class Table:
    run: str
    # ISO 8601, UTC.
    started: str
    cases: Cases = field(default_factory=Cases)
    columns: list[Column] = field(default_factory=list)

    def load(self, column: Column) -> Column:
        """Fills a column from its folder and adds it. A planned case with no result is missing."""
        planned = [row for group in column.folder.read_case_list() for row in self.cases.add(group)]
        self.columns.append(column)
        for each in self.columns:
            each.grow(len(self.cases))
        column.status[planned] = CODES["missing"]
        traits = {column.traits[0]: 0}
        for results in column.folder.read_results():
            self._fill(column, results, traits)
        column.traits = list(traits)
        return column

    def _fill(
        self, column: Column, results: list[Result], traits: dict[tuple[str, tuple[str, ...]], int]
    ) -> None:
        newest = {self.cases.rows.get(result.case, -1): result for result in results}
        newest.pop(-1, None)
        rows = list(newest)
        results = list(newest.values())
        index = np.array(rows, dtype=np.intp)
        column.status[index] = [CODES[result.status] for result in results]
        column.inputs[index] = [int(result.inputs or "0", 16) for result in results]
        column.error[index] = [result.error for result in results]
        column.seconds[index] = [result.seconds for result in results]
        column.trait[index] = [traits.setdefault((r.reference, r.kernels), len(traits)) for r in results]
        for row in newest.keys() & column.details.keys():
            del column.details[row]
        column.details.update(
            (row, r) for row, r in zip(rows, results, strict=True) if r.message or r.attempts or r.timings
        )
