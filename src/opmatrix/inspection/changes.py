"""What changed between two inspections."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches

from opmatrix.inspection.facts import CannCheck, Dispatch, Facts, Launch, Wheel
from opmatrix.inspection.schemas import compare_schemas
from opmatrix.words import listed

# Worst first. A changed default leads, since nothing else gives it away.
BREAKING = (
    "does not load",
    "default changed",
    "removed",
    "renamed",
    "call broken",
    "return broken",
    "missing from CANN",
    "lost to CPU fallback",
)
HARMLESS = ("added", "kernel gained", "signature extended", "dispatch changed", "launches changed")
KINDS = (*BREAKING, *HARMLESS)
EVERY_OP = "*"
_SYMBOL_OF_TORCH = re.compile(r"undefined symbol: (?!_ZNK?\d+(?:atb|ge)\d)((?:_Z|aoti_|THP|torch_)\w+)")
_CLASH_WITH_CUDA = re.compile(r"Duplicated key '\w+' found in [\w -]+|Two accelerators cannot be used")


@dataclass(frozen=True)
class StaticChange:
    kind: str
    op: str
    detail: str
    # Other names by which a suite, a trace or a waiver may know the operator.
    aliases: tuple[str, ...] = ()
    # It is about the very cases that a run on an NPU measures.
    from_dry_run: bool = False

    @property
    def breaking(self) -> bool:
        return self.kind in BREAKING


def compare_facts(old: Facts, new: Facts) -> list[StaticChange]:
    """Sorted by harm."""
    changes = []
    if load_trouble(new) and not load_trouble(old):
        changes.append(StaticChange("does not load", EVERY_OP, load_trouble(new)))
    if old.wheel.aten and new.wheel.aten:
        changes += [*_custom_changes(old.wheel, new.wheel), *_aten_changes(old.wheel, new.wheel)]
    told = {(change.kind, change.op) for change in changes}
    if old.launches and new.launches:
        changes += [
            each for each in _launch_changes(old.launches, new.launches) if (each.kind, each.op) not in told
        ]
        if old.cann and new.cann and not load_trouble(old):
            repeated = {launch.key for launch in new.launches}
            changes += _cann_changes(
                old.cann, new.cann, [each for each in old.launches if each.key in repeated]
            )
    return sorted(changes, key=lambda change: (KINDS.index(change.kind), change.op))


def mismatch(error: str) -> str:
    """Why torch and torch_npu do not fit. Empty for an error that the stubs may be to blame for."""
    if symbol := _SYMBOL_OF_TORCH.search(error):
        return f"this torch_npu needs another torch: undefined symbol {symbol[1]}"
    if clash := _CLASH_WITH_CUDA.search(error):
        return f"this torch_npu needs torch's CPU build, which `torch_index` selects: {clash[0]}"
    return ""


def load_trouble(facts: Facts) -> str:
    if facts.wheel.error:
        return mismatch(facts.wheel.error)
    if facts.cann and (missing := facts.cann.missing_libraries or facts.cann.missing_symbols):
        return f"torch_npu needs {listed(missing)}, which CANN {facts.cann.version} lacks"
    return ""


def _operator(name: str) -> str:
    return name.partition(".")[0]


def _bare(name: str) -> str:
    return _operator(name).partition("::")[2]


def _change(kind: str, name: str, detail: str, wheel: Wheel) -> StaticChange:
    public = wheel.public.get(_operator(name), _bare(name))
    op = public if name.startswith("aten::") else _bare(name)
    where = "" if name == f"npu::{op}" else f"{name}: "
    return StaticChange(kind, op, where + detail, tuple({public, _bare(name)} - {op}))


def _custom_changes(old: Wheel, new: Wheel) -> Iterator[StaticChange]:
    added = [name for name in new.schemas if name not in old.schemas]
    for name, schema in old.schemas.items():
        if name not in new.schemas:
            yield from _removal(name, old, new, added)
        elif schema != new.schemas[name]:
            effects = compare_schemas(schema, new.schemas[name])
            for effect, words in effects.items():
                if effect in BREAKING or len(effects) == 1:
                    yield _change(effect, name, "; ".join(words), old)
    yield from (_change("added", name, "a new operator", new) for name in added)


def _removal(name: str, old: Wheel, new: Wheel, added: list[str]) -> Iterator[StaticChange]:
    """Takes its successor out of `added`."""
    schema = old.schemas[name]
    # Python picks an overload by its arguments, so the name of one does not matter.
    for other in (other for other in new.schemas if _operator(other) == _operator(name)):
        if not compare_schemas(schema, new.schemas[other]).keys() & BREAKING:
            yield _change("signature extended", name, f"now served by {other}", old)
            return
    # Families of operators have names that differ in a word, so the leading arguments must agree too.
    leading = [argument.name for argument in schema.arguments[:4]]
    alike = {_bare(o): o for o in added if [each.name for each in new.schemas[o].arguments[:4]] == leading}
    successor = get_close_matches(_bare(name), alike, n=1, cutoff=0.85)
    if successor and _operator(alike[successor[0]]) != _operator(name):
        added.remove(alike[successor[0]])
        yield _change("renamed", name, f"gone, and {alike[successor[0]]} looks like its successor", old)
    else:
        yield _change("removed", name, "no longer registered", old)


def _aten_changes(old: Wheel, new: Wheel) -> Iterator[StaticChange]:
    overloads: dict[tuple[str, Dispatch, Dispatch], list[str]] = defaultdict(list)
    for name, after in new.aten.items():
        # An operator that torch itself added or dropped is not torch_npu's doing.
        if (before := old.aten.get(name, after)) != after:
            overloads[_operator(name), before, after].append(name)
    for (operator, before, after), names in overloads.items():
        if before == "kernel" and after == "fallback":
            kind, words = "lost to CPU fallback", "had an NPU kernel, and now runs on the CPU"
        elif before == "kernel" and after == "absent":
            kind, words = "removed", "had an NPU kernel, and now has no kernel at all"
        else:
            kind, words = "kernel gained" if after == "kernel" else "dispatch changed", f"{before} to {after}"
        change = _change(kind, operator, "", new)
        yield StaticChange(kind, change.op, f"{', '.join(names)}: {words}", change.aliases)


def _launch_changes(old: list[Launch], new: list[Launch]) -> Iterator[StaticChange]:
    earlier = {launch.key: launch for launch in old if not launch.error}
    found: dict[tuple[str, str], list[tuple[Launch, Launch]]] = defaultdict(list)
    for after in new:
        before = earlier.get(after.key)
        if before and not after.error and before.kernels != after.kernels:
            lost = after.falls_back and not before.falls_back
            found["lost to CPU fallback" if lost else "launches changed", after.op].append((before, after))
    for (kind, op), pairs in found.items():
        gone = sorted({k for before, after in pairs for k in set(before.kernels) - set(after.kernels)})
        come = sorted({k for before, after in pairs for k in set(after.kernels) - set(before.kernels)})
        words = [f"{verb} {listed(names)}" for verb, names in (("drops", gone), ("adds", come)) if names]
        modes = ", ".join(after.mode for _, after in pairs)
        yield StaticChange(kind, op, f"its dry run ({modes}) {' and '.join(words)}", from_dry_run=True)


def _cann_changes(old: CannCheck, new: CannCheck, launches: list[Launch]) -> Iterator[StaticChange]:
    earlier = {(each.op, each.mode): "cpu" for each in launches if each.falls_back}
    earlier |= {(each.op, each.mode): each.outcome for each in old.shortfalls}
    tried = {(each.op, each.mode) for each in launches}
    kernels: dict[tuple[str, str], list[str]] = defaultdict(list)
    for each in new.shortfalls:
        before = earlier.get((each.op, each.mode))
        if (each.op, each.mode) in tried and before not in (each.outcome, "raises"):
            kernels[each.op, each.outcome] += each.kernels
    for (op, outcome), names in kernels.items():
        kind, consequence = {
            "raises": ("missing from CANN", "so it raises"),
            "cpu": ("lost to CPU fallback", "so it runs on the CPU"),
            "legacy": ("launches changed", "so it takes the legacy path"),
        }[outcome]
        yield StaticChange(
            kind, op, f"CANN {new.version} lacks {listed(names)}, {consequence}", from_dry_run=True
        )
