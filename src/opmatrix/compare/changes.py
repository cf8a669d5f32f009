"""The rules that turn two columns into changes."""

import statistics

import numpy as np

from opmatrix.compare.model import Change, Comparison, Kind
from opmatrix.store.table import ABSENT, CODES, NAMES, Cases, Column
from opmatrix.words import plural
from opmatrix_cell.records import MODES, RESULTS, RIGHT

DRIFT_GROWTH = 4
DRIFT_SHARE = 0.25
SLOWER_RATIO = 1.5


def kind_of_move(before: str, after: str) -> Kind | None:
    if before == after:
        return None
    if after not in RESULTS:
        return "lost" if before in RIGHT else None
    if before not in RESULTS:
        return None if before == "missing" else "new"
    if after == "pass" or (after == "fallback" and before != "pass"):
        return "fix"
    return "regression" if before in RIGHT or after in ("crash", "timeout") else "changed"


MOVES = [[kind_of_move(before, after) for after in NAMES] for before in NAMES]


def compare(cases: Cases, before: Column, after: Column) -> Comparison:
    comparison = Comparison(before, after)
    if broken := [column.name for column in (before, after) if column.state == "broken"]:
        comparison.note = f"Not compared: {broken[0]} is broken."
        return comparison
    ran_in_both = before.has(RESULTS) & after.has(RESULTS)
    if before.info.device != after.info.device:
        comparison.uncompared = np.flatnonzero(ran_in_both).tolist()
        comparison.note = (
            f"{len(comparison.uncompared):,} cases not compared: "
            f"one cell ran on {before.info.device} and the other on {after.info.device}."
        )
        return comparison

    other_inputs = ran_in_both & (before.inputs != after.inputs) & (before.inputs != 0) & (after.inputs != 0)
    unmatched = np.zeros(len(cases), bool)
    unmatched[list(cases.varying)] = True
    unmatched &= before.has([ABSENT]) != after.has([ABSENT])
    left_out = _out_of_scope(cases, before, after) & ~unmatched
    comparable = ~(other_inputs | unmatched | left_out)
    comparison.uncompared = np.flatnonzero(~comparable).tolist()
    reasons = (
        (other_inputs, "their inputs differ"),
        (unmatched, "only one stack has that sample"),
        (left_out, f"they are outside the profile or modes of {after.name}"),
    )
    comparison.note = " ".join(
        f"{plural(int(rows.sum()), 'case')} not compared: {why}." for rows, why in reasons if rows.any()
    )

    moved = np.flatnonzero(comparable & (before.status != after.status))
    for row, old, new in zip(
        moved.tolist(), before.status[moved].tolist(), after.status[moved].tolist(), strict=True
    ):
        if kind := MOVES[old][new]:
            comparison.changes.append(Change(kind, row, NAMES[old], NAMES[new]))

    passing = comparable & (before.status == CODES["pass"]) & (after.status == CODES["pass"])
    drifted = (after.error > DRIFT_SHARE) & (after.error >= DRIFT_GROWTH * before.error)
    slower = np.zeros(len(cases), bool)
    slower[
        [row for row in before.details.keys() & after.details.keys() if _is_slower(before, after, row)]
    ] = True
    on_legacy_path = _launches(before, "aclnn") & ~_launches(before, "legacy:") & _launches(after, "legacy:")
    among_passes: tuple[tuple[Kind, np.ndarray], ...] = (
        ("changed", on_legacy_path),
        ("drift", drifted),
        ("slower", slower),
    )
    for kind, found in among_passes:
        comparison.changes += [
            Change(kind, row, "pass", "pass") for row in np.flatnonzero(passing & found).tolist()
        ]
    return comparison


def _out_of_scope(cases: Cases, before: Column, after: Column) -> np.ndarray:
    """Cases that the later cell left out on purpose have not been lost."""
    smaller_profile = (before.scope.profile, after.scope.profile) == ("full", "quick")
    dropped_modes = set(MODES) - set(after.info.modes or MODES)
    left_out = np.zeros(len(cases), bool)
    for row in np.flatnonzero(after.has([ABSENT]) & ~before.has([ABSENT])).tolist():
        thinned = smaller_profile and cases.modes[row] == "compile"
        left_out[row] = cases.modes[row] in dropped_modes or thinned
    return left_out


def _launches(column: Column, prefix: str) -> np.ndarray:
    by_trait = np.array(
        [any(kernel.startswith(prefix) for kernel in kernels) for _, kernels in column.traits]
    )
    return by_trait[column.trait]


def _is_slower(before: Column, after: Column, row: int) -> bool:
    """Noise only adds time, so even the best new round must lose clearly to the usual old one."""
    old, new = before.details[row].timings, after.details[row].timings
    if len(old) < 2 or not new:
        return False
    usual = statistics.median(old)
    # The median deviation, so that one disturbed round cannot hide a real slowdown.
    noise = statistics.median(abs(seconds - usual) for seconds in old)
    return min(new) > max(SLOWER_RATIO * usual, usual + 6 * noise)
