"""The report's static evidence, and the part of it that blocks a release."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from msgspec import to_builtins

from opmatrix.compare.trace import TraceScope
from opmatrix.compare.waivers import explanation, in_force, waives_op
from opmatrix.inspection.changes import EVERY_OP, KINDS, StaticChange, compare_facts
from opmatrix.inspection.facts import FILE, Facts
from opmatrix.inspection.summary import summarise
from opmatrix.plan.config import Waiver
from opmatrix.store.folder import read_json
from opmatrix.store.table import Column, Table

NOTE = (
    "Read from each torch_npu wheel on stub libraries, with no NPU and no CANN loaded. It shows interfaces and the "
    "choice of kernels (as for an Ascend910B1), says nothing about results, and never counts as a passed case."
)


@dataclass
class StaticEvidence:
    # As `Report.inspection`.
    section: dict[str, Any] = field(default_factory=dict)
    # A sentence for each change that blocks, and their operators.
    breaks: list[str] = field(default_factory=list)
    blocking_ops: list[str] = field(default_factory=list)
    # The names under which a waiver is of use.
    waived_ops: list[str] = field(default_factory=list)
    not_covered: list[str] = field(default_factory=list)


def weigh_inspections(
    table: Table,
    pairs: Iterable[tuple[Column, Column]],
    judged: tuple[Column, Column],
    trace: TraceScope | None,
    waivers: Sequence[Waiver],
    today: date,
) -> StaticEvidence:
    facts = {column.name: _facts_of(column) for column in table.columns if column.info.inspection is not None}
    evidence = StaticEvidence()
    if not facts:
        return evidence
    changes = []
    for before, after in pairs:
        if before is after or not {before.name, after.name} <= facts.keys():
            continue
        is_judged = (before.name, after.name) == (judged[0].name, judged[1].name)
        scope = set(trace.dtypes) if trace else set(table.cases.ops)
        callers = _callers([facts[before.name], facts[after.name]], scope, trace)
        valid = in_force(waivers, after.info, today)
        for change in compare_facts(facts[before.name], facts[after.name]):
            names = [change.op, *change.aliases]
            names += [caller for name in names for caller in callers.get(name, ())]
            covering = [w for w in valid if change.breaking and any(waives_op(w, name) for name in names)]
            in_scope = change.op == EVERY_OP or not scope.isdisjoint(names)
            counts = is_judged and change.breaking and in_scope and not _was_measured(change, before, after)
            changes.append(
                {
                    "from": before.name,
                    "to": after.name,
                    "kind": change.kind,
                    "op": change.op,
                    "detail": change.detail,
                    "breaking": change.breaking,
                    "blocks": counts and not covering,
                    "waiver": explanation(covering[0]) if covering else "",
                }
            )
            evidence.waived_ops += names if covering else []
    changes.sort(key=lambda change: KINDS.index(str(change["kind"])))
    blocking = [change for change in changes if change["blocks"]]
    evidence.breaks = [f"static evidence, {c['kind']} in {c['op']}: {c['detail']}" for c in blocking]
    evidence.blocking_ops = list(dict.fromkeys(str(c["op"]) for c in blocking if c["op"] != EVERY_OP))
    cells = [{"cell": name, **summarise(each), **_details(each)} for name, each in facts.items()]
    evidence.section = {"note": NOTE, "cells": cells, "changes": changes}
    inspected = {cell["cell"] for cell in cells if cell["inspected"]}
    if lacking := {c.name: None for c in judged if c.info.has_torch_npu and c.name not in inspected}:
        evidence.not_covered = [f"torch_npu's interface, which was not inspected in {' and '.join(lacking)}"]
    return evidence


def _facts_of(column: Column) -> Facts:
    file = column.folder.path / FILE
    if not file.exists():
        return Facts(failure=f"its run folder has no {FILE}")
    facts = read_json(file, Facts)
    if column.info.loaded.torch_npu and column.info.device == "npu":
        # It did load, whatever its files suggested.
        facts.wheel.error = ""
        if facts.cann:
            facts.cann.missing_libraries, facts.cann.missing_symbols = [], []
    return facts


def _callers(both: list[Facts], scope: set[str], trace: TraceScope | None) -> dict[str, set[str]]:
    """The suite's operators that call each custom operator. Adds to the scope those that only an NPU would run."""
    callers: dict[str, set[str]] = {}
    for launch in (launch for facts in both for launch in facts.launches or ()):
        if not trace:
            scope.add(launch.op)
        for name in launch.calls:
            callers.setdefault(name, set()).add(launch.op)
    return callers


def _was_measured(change: StaticChange, before: Column, after: Column) -> bool:
    """Results from an NPU outrank a dry run of the same cases, and one fault must not need two waivers."""
    return change.from_dry_run and before.info.device == after.info.device == "npu"


def _details(facts: Facts) -> dict[str, Any]:
    kernels: dict[str, set[str]] = {}
    for launch in facts.launches or ():
        kernels.setdefault(launch.op, set()).update(launch.kernels)
    return {"kernels": {op: sorted(names) for op, names in kernels.items()}, "cann": to_builtins(facts.cann)}
