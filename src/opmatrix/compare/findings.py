"""Groups changes by operator and cause, so that 400 cases with one cause are one line."""

import re
from functools import lru_cache

from opmatrix.compare.model import KINDS, Change, Comparison, Finding
from opmatrix.store.table import Cases, Column

_LONGEST_CAUSE = 200
_VOLATILE = re.compile(
    r"""
      (?P<code>\b[1-5]0[07]\d{3}\b|\b[15]6[01]\d{3}\b)             # CANN's error codes tell causes apart
    | (?P<path>(?<![\w.])/(?:[\w.+@-]+/)+)
    | 0x[0-9a-f]+ | \b(?=[a-z]*\d)[0-9a-z]{24,}\b                  # addresses and hashes
    | \d{4}-\d\d-\d\d[-T ][\d:.,]+
    | (?:PID|pid)[:= ]+\d+
    | (?<![\w.])-?\d+(?:\.\d+)*(?:e[-+]?\d+)?
    """,
    re.X,
)
_AMONG_PASSES = {
    "changed": "moved from an aclnn kernel to the legacy path",
    "drift": "the error grew fourfold and is past a quarter of the tolerance",
    "slower": "takes longer, beyond the measured noise",
}


@lru_cache(maxsize=4096)
def _normalise_line(line: str) -> str:
    return _VOLATILE.sub(lambda found: found["code"] or ("…/" if found["path"] else "#"), line)[
        :_LONGEST_CAUSE
    ]


def normalise(message: str) -> str:
    """The first line, without what differs from run to run or from case to case."""
    return _normalise_line(message.lstrip().partition("\n")[0][: 4 * _LONGEST_CAUSE])


def group_changes(cases: Cases, comparison: Comparison) -> list[Finding]:
    findings: dict[tuple[str, ...], Finding] = {}
    for change in comparison.changes:
        op, cause = _blame(cases, comparison.before, comparison.after, change)
        key = (change.kind, op, cause, change.waiver)
        if key not in findings:
            findings[key] = Finding(change.kind, op, cause, [], change.waiver)
        findings[key].changes.append(change)
    return sorted(
        findings.values(), key=lambda f: (KINDS.index(f.kind), bool(f.waiver), -len(f.changes), f.op)
    )


def _blame(cases: Cases, before: Column, after: Column, change: Change) -> tuple[str, str]:
    op, mode = cases.ops[change.row], cases.modes[change.row]
    if change.before == change.after:
        return op, _AMONG_PASSES[change.kind]
    if change.after == "missing" and mode in after.info.mode_faults:
        return "*", f"mode {mode} does not work: {normalise(after.info.mode_faults[mode])}"
    if change.after == "missing" and change.row not in after.details:
        return "*", "no result came back"
    if change.kind == "new":
        return op, f"now {change.after}"
    if change.kind == "fix":
        return op, ": ".join(filter(None, (f"was {change.before}", normalise(before.message(change.row)))))
    return op, ": ".join(filter(None, (change.after, normalise(after.message(change.row)))))
