"""Blames an axis only where two cells that differ in it alone show the change."""

import itertools
from collections.abc import Sequence

import numpy as np

from opmatrix.compare.model import BLOCKING, Comparison
from opmatrix.store.manifest import CellInfo
from opmatrix.store.table import Column

# Each axis has a value to show and a finer one to compare: one name can hide two builds.
Axes = dict[str, tuple[str, object]]
_KEYS = {"CANN": "cann", "torch_npu": "torch_npu", "torch": "torch", "Python": "python"}


def axes_of(info: CellInfo, brought_by_cann: set[str], brought_by_torch: set[str]) -> Axes:
    """What the cell exercised. CANN and torch_npu take no part in a run off the NPU."""
    for_cann = {name: version for name, version in info.packages.items() if name in brought_by_cann}
    own = ("torch", "torch-npu", *brought_by_cann, *brought_by_torch)
    others = {name: version for name, version in info.packages.items() if name not in own}
    axes: Axes = {
        "torch": (info.torch, info.wheels.get("torch")),
        "Python": (info.python, None),
        "SoC": (info.loaded.soc, None),
        "driver": (info.loaded.driver, None),
        "variables": ("", info.env),
        "other packages": ("", others),
    }
    if info.device != "npu":
        return axes
    cann = (info.cann, (info.cann_components, for_cann))
    return {"CANN": cann, "torch_npu": (info.torch_npu, info.wheels.get("torch-npu")), **axes}


def differing_axes(before: CellInfo, after: CellInfo) -> dict[str, str]:
    """Each axis that differs, with how."""
    with_cann = {*before.cann_packages, *after.cann_packages}
    same_torch = (before.torch, before.wheels.get("torch")) == (after.torch, after.wheels.get("torch"))
    with_torch = set() if same_torch else {*before.torch_packages, *after.torch_packages}
    old, new = axes_of(before, with_cann, with_torch), axes_of(after, with_cann, with_torch)
    found = {}
    for axis in [axis for axis in old if axis in new and old[axis] != new[axis]]:
        (old_name, old_detail), (new_name, new_detail) = old[axis], new[axis]
        if isinstance(old_detail, dict) and isinstance(new_detail, dict):
            found[axis] = f"{axis} ({', '.join(_changed_keys(old_detail, new_detail))})"
        elif old_name == new_name:
            found[axis] = f"{axis} {new_name} (another build)"
        else:
            found[axis] = f"{axis} {old_name or 'unknown'} → {new_name or 'unknown'}"
    changed_with_cann = [name for name in _changed_keys(before.packages, after.packages) if name in with_cann]
    if "CANN" in found and changed_with_cann:
        found["CANN"] += f", with {', '.join(changed_with_cann)}"
    return found


def _changed_keys(old: dict[str, str], new: dict[str, str]) -> list[str]:
    return sorted(key for key in old.keys() | new.keys() if old.get(key) != new.get(key))


def single_axis_pairs(columns: Sequence[Column]) -> list[tuple[Column, Column, str, str]]:
    usable = [column for column in columns if column.state != "broken" and column.info.device != "unknown"]
    pairs = []
    for first, second in itertools.permutations(usable, 2):
        if (
            first.info.device == second.info.device
            and len(axes := differing_axes(first.info, second.info)) == 1
        ):
            pairs.append((first, second, *next(iter(axes.items()))))
    return pairs


def attribute(comparison: Comparison, pairs: list[tuple[Column, Column, str, str]]) -> None:
    before, after = comparison.before, comparison.after
    if "unknown" in (before.info.device, after.info.device):
        return
    suspects = differing_axes(before.info, after.info)
    relevant = [pair for pair in pairs if pair[2] in suspects]
    # Where the two cells are their own proof, no other need be tried.
    relevant.sort(key=lambda pair: pair[0] is not before or pair[1] is not after)
    unloaded = (before.info.torch_npu, before.info.cann) != (after.info.torch_npu, after.info.cann)
    rest = "nothing else that was loaded" if unloaded and after.info.device != "npu" else "nothing else"
    for finding in comparison.findings:
        if finding.kind not in BLOCKING:
            continue
        rows = np.array([change.row for change in finding.changes])
        proofs = (
            f"{how}: {first.name} and {second.name} differ in {rest}."
            for first, second, _, how in relevant
            if _repeats(first, before, rows) and _repeats(second, after, rows)
        )
        finding.attribution = next(proofs, "") or _unsettled(before, after, suspects)


def _repeats(column: Column, original: Column, rows: np.ndarray) -> bool:
    return column is original or bool(
        np.array_equal(column.status[rows], original.status[rows])
        and np.array_equal(column.inputs[rows], original.inputs[rows])
    )


def _unsettled(before: Column, after: Column, suspects: dict[str, str]) -> str:
    if not suspects:
        return "Nothing that was recorded differs between the two cells."
    first = next(iter(suspects))
    # torch and torch_npu load only as a pair, so no cell can take one without the other.
    if set(suspects) == {"torch", "torch_npu"} and before.info.torch != after.info.torch:
        return (
            f"Suspects: {'; '.join(suspects.values())}. They only load as a pair, so no cell can part them."
        )
    moved = ["torch", "torch_npu"] if first == "torch_npu" and "torch" in suspects else [first]
    if first in _KEYS:
        values = {
            key: getattr(after.info if axis in moved else before.info, key) for axis, key in _KEYS.items()
        }
        cell = ", ".join(
            f'{key} = "{value.partition("+")[0]}"' for key, value in reversed(values.items()) if value
        )
    else:
        cell = f"{before.name}, changed only in {suspects[first]}"
    return (
        f"Suspects: {'; '.join(suspects.values())}. One more cell would settle whether it is {first}: {cell}."
    )
