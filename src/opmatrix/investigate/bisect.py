"""Searches the releases between a good cell and a bad one, running one case."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from opmatrix.compare.changes import kind_of_move
from opmatrix.errors import EvidenceError, InputError
from opmatrix.execute.progress import Progress
from opmatrix.execute.run import unstored_run
from opmatrix.investigate.releases import releases_between
from opmatrix.plan.cells import Cell, name_by_versions
from opmatrix.plan.matrix import Matrix
from opmatrix.plan.names import literal_glob
from opmatrix.plan.pairings import torch_for
from opmatrix.plan.versions import CannVersion
from opmatrix.provision.cann.find import available_cann_versions
from opmatrix.store.manifest import Scope
from opmatrix_cell.records import RESULTS, Result


@dataclass(frozen=True)
class Boundary:
    last_good: Cell
    first_bad: Cell
    # The sets between those two that could not be judged. Any of them may be the first bad one.
    stepped_over: list[Cell]


def narrow(steps: Sequence[Cell], is_bad: Callable[[Cell], bool | None]) -> Boundary:
    """The first step is good and the last is bad. `is_bad` gives None for a step that it cannot judge."""
    good, bad = 0, len(steps) - 1
    unjudged: set[int] = set()
    while untried := [index for index in range(good + 1, bad) if index not in unjudged]:
        middle = untried[len(untried) // 2]
        verdict = is_bad(steps[middle])
        if verdict is None:
            unjudged.add(middle)
        elif verdict:
            bad = middle
        else:
            good = middle
    return Boundary(steps[good], steps[bad], list(steps[good + 1 : bad]))


@dataclass
class Bisection:
    matrix: Matrix
    case: str
    say: Callable[[str], None]
    # Some step ran on an imitation of CANN.
    on_stand_in: bool = False
    _results: dict[str, Result] = field(default_factory=dict)

    def search(self, good: Cell, bad: Cell) -> Boundary:
        _check_ends(good, bad)
        accepted = self._try(good)

        def is_bad(cell: Cell) -> bool | None:
            status = self._try(cell).status
            return kind_of_move(accepted.status, status) == "regression" if status in RESULTS else None

        if accepted.status not in RESULTS or is_bad(bad) is None:
            raise EvidenceError(
                f"{self.case} has no result at one end, so there is nothing to search. See above."
            )
        if not is_bad(bad):
            raise InputError(
                f"{self.case} does not regress from {good.name} ({accepted.status}) to {bad.name} "
                f"({self._try(bad).status}). Name other cells with --good and --bad."
            )
        # The good cell, moved to the bad one's versions. CANN goes first, and only where it takes part.
        path = [good]
        if good.device == "npu" and good.cann != bad.cann:
            path += [_step(good, cann=version) for version in [*self._cann_between(good, bad), bad.cann]]
        if (good.torch, good.torch_npu) != (bad.torch, bad.torch_npu):
            path += [
                *_wheels_between(path[-1], bad),
                _step(path[-1], torch=bad.torch, torch_npu=bad.torch_npu),
            ]
        # Where nothing but versions tells the cells apart, that last step is the bad cell itself.
        if _same_stack(path[-1], bad):
            path.pop()
        self.say(f"Version sets between them: {len(path) - 1}.")
        return narrow([*path, bad], is_bad)

    def _cann_between(self, good: Cell, bad: Cell) -> list[str]:
        if not good.cann or not bad.cann:
            raise InputError("Only one of the two cells names a CANN. Name it in both.")
        start, end = CannVersion.parse(good.cann), CannVersion.parse(bad.cann)
        known = (CannVersion.parse(version) for version in available_cann_versions(self.matrix))
        between = [version for version in known if min(start, end) < version < max(start, end)]
        return [str(version) for version in sorted(between, reverse=start > end)]

    def _try(self, cell: Cell) -> Result:
        if repr(cell) not in self._results:
            result = self._results[repr(cell)] = self._run(cell)
            cause = result.message.partition("\n")[0]
            self.say(
                f"{cell.name}: {result.status if result.status in RESULTS else 'stepped over'}"
                + (cause and f" ({cause})")
            )
        return self._results[repr(cell)]

    def _run(self, cell: Cell) -> Result:
        scope = Scope(profile="full", cases=(literal_glob(self.case),))
        with unstored_run(self.matrix, [cell], scope, Progress(self.say)) as table:
            info, folder = table.columns[0].info, table.columns[0].folder
            self.on_stand_in |= info.loaded.stand_in
            if trouble := info.cause or "; ".join(info.gaps):
                return Result(self.case, "missing", trouble)
            return folder.results_of([self.case])[self.case]


def _check_ends(good: Cell, bad: Cell) -> None:
    if good.device != bad.device:
        raise InputError(
            f"{good.name} runs on {good.device} and {bad.name} on {bad.device}. Choose one with --device."
        )
    if good.interpreter != bad.interpreter:
        raise InputError("There are no releases between `interpreter` cells. Name cells that have versions.")


def _step(cell: Cell, **versions: str) -> Cell:
    step = replace(cell, **versions)  # type: ignore[arg-type]
    return replace(step, name=name_by_versions(step))


def _same_stack(one: Cell, other: Cell) -> bool:
    unused = {} if one.device == "npu" else {"cann": ""}
    return replace(one, name="", **unused) == replace(other, name="", **unused)  # type: ignore[arg-type]


def _wheels_between(good: Cell, bad: Cell) -> list[Cell]:
    old, new = good.versions, bad.versions
    if good.device == "npu" and good.torch_npu and bad.torch_npu:
        releases = releases_between("torch-npu", old["torch_npu"], new["torch_npu"], good, os.environ)
        return [_step(good, torch=torch_for(release), torch_npu=release) for release in releases]
    # Off the NPU only torch runs, and it has releases that torch_npu has no partner for.
    releases = releases_between("torch", old["torch"], new["torch"], good, os.environ)
    return [_step(good, torch=release, torch_npu="", cann="") for release in releases]
