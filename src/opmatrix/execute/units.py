"""Divides a case list into units, the pieces of work that a worker is handed."""

import math
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from opmatrix.plan.names import literal_start, matcher
from opmatrix.store.manifest import Scope
from opmatrix_cell.records import TEST_MODE, Planned, Result, operator_of_test

_LARGEST_UNIT = 500
_SMALLEST_SHARE_OF_A_FILE = 8
_SMALLEST_BATCH, _LARGEST_BATCH = 20, 48
# Seconds per case, until a run has measured them.
_GUESSES = {"compile": 0.3, TEST_MODE: 0.02}
_GUESS = 0.0005


@dataclass(frozen=True)
class Source:
    """Files that share a process. A user's test file is always alone, since it may patch all of torch."""

    files: tuple[str, ...]
    operators: bool


@dataclass
class Unit:
    source: Source
    mode: str
    # What its durations are filed under.
    name: str
    cases: list[str]
    # Compile the cases as one graph.
    together: bool = False
    # Check the device after every case.
    careful: bool = False
    # Run in a process that has run nothing else.
    alone: bool = False
    # A later case that went wrong before these were vouched for. It stands unless one of them is to blame.
    suspect: Result | None = None
    # For a canary, which has no cases: the units that wait for it.
    gated: list["Unit"] = field(default_factory=list)

    def part(self, cases: list[str]) -> "Unit":
        return Unit(self.source, self.mode, self.name, cases, careful=self.careful)


Listing = list[tuple[Source, Planned]]


def select(listing: Listing, scope: Scope, modes: tuple[str, ...] | None) -> Listing:
    op_wanted, mode_wanted, case_wanted = matcher(scope.ops), matcher(scope.modes), matcher(scope.cases)
    seen: set[str] = set()
    chosen = []
    for source, group in listing:
        in_config = not modes or group.mode in (*modes, TEST_MODE)
        if in_config and op_wanted(group.op) and mode_wanted(group.mode):
            # A file that could not be collected stands for any case that was asked of it.
            wanted = case_wanted if source.files else partial(may_select, scope=scope)
            # Overlapping entries of `suites` list a case twice.
            cases = [case for case in filter(wanted, group.cases) if case not in seen]
            seen.update(cases)
            chosen += [(source, replace(group, cases=cases))] if cases else []
    return chosen


def may_select(file: str, scope: Scope) -> bool:
    """Whether a test file could hold a wanted case. Its path tells, so most need not be imported."""
    starts = list(map(literal_start, scope.cases)) or [""]
    return bool(
        matcher(scope.modes)(TEST_MODE)
        and matcher(scope.ops)(operator_of_test(file))
        and any(file.startswith(start) or start.startswith(file) for start in starts)
    )


def in_shard(name: str, shard: tuple[int, int] | None) -> bool:
    return not shard or _checksum(name) % shard[1] == shard[0] - 1


def divide(listing: Listing, *, lanes: int, batch: bool, shard: tuple[int, int] | None) -> list[Unit]:
    """Batches and shards depend on case ids alone, so that neither can change a result."""

    units = []
    to_compile: dict[Source, list[str]] = {}
    few_files = sum(group.mode == TEST_MODE for _, group in listing) < lanes
    share = math.ceil(sum(len(group.cases) for _, group in listing) / (lanes * 8))
    for source, group in listing:
        name = f"{group.op}/{group.mode}"
        if group.mode == "compile":
            to_compile.setdefault(source, []).extend(group.cases)
        elif in_shard(name, shard):
            size = (
                share
                if source.operators
                else max(share, _SMALLEST_SHARE_OF_A_FILE)
                if few_files
                else _LARGEST_UNIT
            )
            units += [
                Unit(source, group.mode, name, cases)
                for cases in _chunks(group.cases, min(size, _LARGEST_UNIT))
            ]
    for source, cases in to_compile.items():
        for members in filter(lambda members: in_shard(members[0], shard), _batches(sorted(cases))):
            groups = [members] if batch else _chunks(members, 4)
            units += [Unit(source, "compile", each[0], each, together=batch) for each in groups]
    return units


def longest_first(units: list[Unit], seconds_per_case: Mapping[str, float]) -> list[Unit]:
    def estimate(unit: Unit) -> float:
        return len(unit.cases) * seconds_per_case.get(unit.name, _GUESSES.get(unit.mode, _GUESS))

    return sorted(units, key=estimate, reverse=True)


def behind_canaries(units: list[Unit]) -> list[Unit]:
    """The units of each operator mode wait behind one canary."""
    queue: list[Unit] = []
    canaries: dict[tuple[Source, str], Unit] = {}
    for unit in units:
        if not unit.source.operators:
            queue.append(unit)
            continue
        canary = canaries.setdefault((unit.source, unit.mode), Unit(unit.source, unit.mode, "canary", []))
        canary.gated.append(unit)
    return [*canaries.values(), *queue]


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode())


def _chunks(cases: list[str], size: int) -> list[list[str]]:
    return [cases[start : start + size] for start in range(0, len(cases), size)]


def _batches(cases: list[str]) -> Iterator[list[str]]:
    """A case's own id decides whether it ends a batch, so a new case leaves distant batches cached."""
    batch: list[str] = []
    for case in cases:
        batch.append(case)
        if len(batch) == _LARGEST_BATCH or (len(batch) >= _SMALLEST_BATCH and _checksum(case) % 16 == 0):
            yield batch
            batch = []
    if batch:
        yield batch
