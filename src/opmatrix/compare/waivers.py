"""Applies the waivers of matrix.toml, and writes new ones."""

import json
import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import date

from opmatrix.compare.model import BLOCKING, Comparison, Finding
from opmatrix.plan.config import Waiver
from opmatrix.plan.names import literal_glob, literal_start, matcher
from opmatrix.plan.versions import cann_in_range, package_in_range
from opmatrix.store.manifest import CellInfo
from opmatrix.store.table import Cases, Column

_MOST_SUGGESTED = 20


def covers_cell(waiver: Waiver, info: CellInfo) -> bool:
    ranges: tuple[tuple[str | None, str, Callable[[str, str], bool]], ...] = (
        (waiver.torch, info.torch, package_in_range),
        (waiver.torch_npu, info.torch_npu, package_in_range),
        (waiver.cann, info.cann, cann_in_range),
    )
    try:
        in_ranges = all(contains(version, allowed) for allowed, version, contains in ranges if allowed)
    except ValueError:
        return False  # An unknown version is in no range.
    return in_ranges and (not waiver.soc or bool(info.loaded.soc and matcher(waiver.soc)(info.loaded.soc)))


def in_force(waivers: Sequence[Waiver], info: CellInfo, today: date) -> list[Waiver]:
    return [w for w in waivers if not (w.expires and w.expires < today) and covers_cell(w, info)]


def explanation(waiver: Waiver) -> str:
    return f"{waiver.reason} ({waiver.link})" if waiver.link else waiver.reason


class Waivers:
    """The waivers of matrix.toml, each with the rows that it names."""

    def __init__(self, waivers: Sequence[Waiver], cases: Cases) -> None:
        self._cases = cases
        self._sorted_ids = sorted(cases.ids) if waivers else []
        self._rows_of_op: dict[str, list[int]] = defaultdict(list)
        for row, op in enumerate(cases.ops if waivers else ()):
            self._rows_of_op[op].append(row)
        self._named = [(waiver, self._rows(waiver)) for waiver in waivers]

    def _rows(self, waiver: Waiver) -> set[int]:
        """Hundreds of waivers must not each be tried on every case."""
        ops = set(filter(matcher(waiver.op or ()), self._rows_of_op))
        if not waiver.case:
            return {row for op in ops for row in self._rows_of_op[op]}
        cases, ids, rows = self._cases, self._sorted_ids, set[int]()
        for glob in waiver.case:
            start = literal_start(glob)
            nearby = ids[
                bisect_left(ids, start) : bisect_right(ids, start, key=lambda case: case[: len(start)])
            ]
            rows.update(cases.rows[case] for case in filter(matcher([glob]), nearby))
        return {row for row in rows if cases.ops[row] in ops}

    def apply(self, comparison: Comparison, today: date) -> None:
        open_changes = {change.row: change for change in comparison.changes if change.kind in BLOCKING}
        for waiver, rows in self._named:
            if in_force([waiver], comparison.after.info, today):
                for row in open_changes.keys() & rows:
                    open_changes.pop(row).waiver = explanation(waiver)

    def review(self, candidate: Column, today: date, static_ops: Sequence[str]) -> list[str]:
        """The waivers that could be removed. One for other versions than the candidate's is left alone."""
        notes = []
        for number, (waiver, rows) in enumerate(self._named, 1):
            label = f"Waiver {number} ({', '.join([*(waiver.op or ()), *(waiver.case or ())])})"
            if waiver.expires and waiver.expires < today:
                notes.append(f"{label} expired on {waiver.expires} and no longer applies.")
            elif covers_cell(waiver, candidate.info) and not any(waives_op(waiver, op) for op in static_ops):
                if not rows:
                    notes.append(f"{label} matches no case.")
                elif all(candidate.status_of(row) == "pass" for row in rows):
                    notes.append(f"{label} is not needed: its cases now pass.")
        return notes


def waives_op(waiver: Waiver, op: str) -> bool:
    """Only a waiver of a whole operator covers a static finding, which has no case."""
    return bool(waiver.op and not waiver.case and matcher(waiver.op)(op))


def suggest_waivers(
    findings: Sequence[Finding], static_ops: Sequence[str], cases: Cases, candidate: Column
) -> str:
    """TOML that covers these findings on this candidate, and no case that works."""
    info = candidate.info
    versions = {"torch": info.torch.partition("+")[0], "torch_npu": info.torch_npu, "cann": info.cann}
    pins = [f"{axis} = {_quote('==' + version)}" for axis, version in versions.items() if version]
    families: dict[str, int] = defaultdict(int)
    if findings:
        for case in cases.ids:
            families[_family(case)] += 1
    targets = [
        (f"case = {_globs(f, cases, families)}", _as_reported(f, candidate))
        for f in findings[:_MOST_SUGGESTED]
    ]
    targets += [(f"op = {_quote(op)}", "its interface changed") for op in static_ops[:_MOST_SUGGESTED]]
    return "\n\n".join(
        "\n".join(("[[waiver]]", target, *pins, f"reason = {_quote(reason)}")) for target, reason in targets
    )


def _as_reported(finding: Finding, candidate: Column) -> str:
    change = finding.changes[0]
    return ": ".join(filter(None, (change.after, candidate.message(change.row).partition("\n")[0][:200])))


def _family(case: str) -> str:
    """The id up to its variant, or up to its pytest parameters."""
    found = re.match(r"[^\[]*::[^\[]*\[|(?!.*::)(?:[^/]*/){3}", case)
    return found[0] if found else case


def _globs(finding: Finding, cases: Cases, family_sizes: dict[str, int]) -> str:
    members = defaultdict(list)
    for change in finding.changes:
        members[_family(cases.ids[change.row])].append(literal_glob(cases.ids[change.row]))
    globs = []
    for family, ids in members.items():
        globs += [f"{literal_glob(family)}*"] if 1 < len(ids) == family_sizes[family] else ids
    return _quote(globs[0]) if len(globs) == 1 else "[\n" + "".join(f"  {_quote(g)},\n" for g in globs) + "]"


def _quote(text: str) -> str:
    # JSON's escapes are valid in a TOML string, which also forbids a raw DEL.
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")
