"""Groups changes by operator and cause, so that 400 cases with one cause are one line."""

from opmatrix.causes import normalise
from opmatrix.compare.model import KINDS, Change, Comparison, Finding
from opmatrix.store.table import Cases, Column

_AMONG_PASSES = {
    "changed": "moved from an aclnn kernel to the legacy path",
    "drift": "the error grew fourfold and is past a quarter of the tolerance",
    "slower": "takes longer, beyond the measured noise",
}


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
