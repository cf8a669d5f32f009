"""One operator across all stored runs."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from packaging.version import Version

from opmatrix.compare.changes import kind_of_move
from opmatrix.errors import InputError
from opmatrix.plan.names import suggest
from opmatrix.plan.versions import CannVersion
from opmatrix.store.folder import list_runs
from opmatrix.store.manifest import CellInfo
from opmatrix.store.parts import parts_of
from opmatrix_cell.records import RESULTS, RIGHT, WRONG, Result

_CELLS_FOR_ADVICE = 20


@dataclass
class Sighting:
    """The operator in one cell of one run."""

    run: str
    info: CellInfo
    results: dict[str, Result]

    @property
    def counts(self) -> Counter[str]:
        return Counter(result.status for result in self.results.values())


@dataclass
class VersionSet:
    info: CellInfo
    runs: int = 0
    # Each case's newest result: a narrowed run updates only the cases that it ran.
    results: dict[str, Result] = field(default_factory=dict)
    # Cases that one stack got both right and wrong on the same inputs.
    flaky: set[str] = field(default_factory=set)

    @property
    def counts(self) -> Counter[str]:
        return Counter(result.status for result in self.results.values())


@dataclass
class Turn:
    """Cases that went bad, or came right, from one version set to a later one."""

    kind: str
    before: VersionSet
    after: VersionSet
    cases: list[str]


def find_sightings(reports: Path, op: str) -> list[Sighting]:
    """Oldest first."""
    found = []
    counted: set[tuple[str, str]] = set()
    parts = [part for run in list_runs(reports) for part in parts_of(run)]
    for part in parts:
        info = part.info
        # A merged run repeats the executions of its shards.
        executions = {(info.name, execution) for execution in (info.execution or part.run.id).split()}
        if not info.cause and not executions <= counted and (cases := part.folder.cases_of(op)):
            found.append(Sighting(part.run.id, info, part.folder.results_of(cases)))
        counted |= executions
    if not found:
        known = {group.op for part in parts[-_CELLS_FOR_ADVICE:] for group in part.folder.read_case_list()}
        advice = suggest(op, sorted(known), "operators") if known else "Make one with `opmatrix run`."
        raise InputError(f"No run in {reports} has results for {op!r}. {advice}")
    return found


def by_version(sightings: list[Sighting]) -> list[VersionSet]:
    """In version order within each device."""
    sets: dict[tuple[object, ...], VersionSet] = {}
    outcomes: dict[tuple[object, ...], set[bool]] = defaultdict(set)
    for sighting in sightings:
        info = sighting.info
        key = (_platform(info), info.name, info.torch, info.torch_npu, info.cann, info.loaded.driver)
        version = sets.setdefault(key, VersionSet(info))
        version.runs += 1
        for case, result in sighting.results.items():
            if result.status != "missing" or case not in version.results:
                version.results[case] = result
            if result.status in RIGHT | WRONG:
                seen = outcomes[key, info.stack or info.execution, case, result.inputs]
                seen.add(result.status in RIGHT)
                if len(seen) == 2 or result.status == "flaky":
                    version.flaky.add(case)
    return sorted(sets.values(), key=lambda version: _order(version.info))


def turns(versions: list[VersionSet]) -> list[Turn]:
    """A version with no result for a case is stepped over."""
    paths: dict[tuple[object, str], list[int]] = defaultdict(list)
    for number, version in enumerate(versions):
        for case, result in version.results.items():
            if result.status in RESULTS:
                paths[_platform(version.info), case].append(number)
    found: dict[tuple[int, int, str], list[str]] = defaultdict(list)
    for (_, case), numbers in paths.items():
        for before, after in pairwise(numbers):
            old, new = versions[before].results[case], versions[after].results[case]
            same_inputs = old.inputs == new.inputs or not (old.inputs and new.inputs)
            if same_inputs and (kind := kind_of_move(old.status, new.status)) in ("regression", "fix"):
                found[after, before, str(kind)].append(case)
    return [
        Turn(kind, versions[before], versions[after], cases)
        for (after, before, kind), cases in sorted(found.items())
    ]


def _platform(info: CellInfo) -> tuple[str, bool, str]:
    return info.device, info.loaded.stand_in, info.loaded.soc


def _order(info: CellInfo) -> tuple[object, ...]:
    try:
        cann = CannVersion.parse(info.cann).key if info.cann else ()
        return (_platform(info), 0, Version(info.torch or "0"), Version(info.torch_npu or "0"), cann)
    except ValueError:
        return (_platform(info), 1)  # An imported cell may call its versions anything.
