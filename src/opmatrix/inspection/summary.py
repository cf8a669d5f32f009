"""One cell's inspection, in words."""

from collections import Counter
from typing import Any

from opmatrix.inspection.changes import load_trouble
from opmatrix.inspection.facts import Facts
from opmatrix.words import listed


def summarise(facts: Facts) -> dict[str, Any]:
    """`loads` is false only where that was shown."""
    trouble = load_trouble(facts)
    aten = Counter(facts.wheel.aten.values())
    schemas = Counter(name.partition("::")[0] for name in facts.wheel.schemas)
    parts = ["does not load" if trouble else "loads" if aten else "not inspected"]
    if aten:
        parts += [
            f"aten: {aten['kernel']:,} NPU kernels, {aten['composite']:,} composite, "
            f"{aten['fallback']:,} CPU fallback, {aten['absent']:,} absent",
            f"{schemas['npu']} npu and {schemas['atb']} atb schemas",
            _dry_run(facts),
            f"checked against CANN {facts.cann.version}" if facts.cann else "no CANN on disk was checked",
        ]
    return {
        "loads": not trouble,
        "inspected": bool(aten or trouble),
        "summary": "; ".join(parts),
        "problems": [sentence for sentence in (trouble, *_cann_problems(facts), facts.failure) if sentence],
        "aten": dict(aten),
        "schemas": dict(schemas),
    }


def _dry_run(facts: Facts) -> str:
    if not facts.launches:
        return "no dry run"
    kernels = {kernel for each in facts.launches for kernel in each.kernels if kernel.startswith("aclnn")}
    on_cpu = {each.op for each in facts.launches if each.falls_back}
    ops = {each.op for each in facts.launches}
    return f"dry run: {len(ops)} operators, {len(on_cpu)} of them on the CPU, {len(kernels)} aclnn kernels"


def _cann_problems(facts: Facts) -> list[str]:
    if not (cann := facts.cann):
        return []
    problems: list[str] = []
    # An operator is named once, for the worst of its modes.
    told: set[str] = set()
    for outcome, words in (
        ("raises", "cannot serve"),
        ("cpu", "leaves to the CPU"),
        ("legacy", "leaves to the legacy path"),
    ):
        wanted: dict[str, list[str]] = {}
        for each in cann.shortfalls:
            if each.outcome == outcome and each.op not in told:
                wanted.setdefault(each.op, []).extend(each.kernels)
        told.update(wanted)
        if named := [f"{op} ({listed(kernels, 2)})" for op, kernels in wanted.items()]:
            problems.append(f"CANN {cann.version} {words}: {listed(named, 12)}")
    if cann.missing_atb_symbols:
        problems.append(f"The atb operators need {listed(cann.missing_atb_symbols, 2)}, which its ATB lacks")
    return problems
