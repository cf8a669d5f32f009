"""The official pairings of torch, torch_npu, CANN, triton-ascend and the driver. The data is in pairings.toml."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Literal

import msgspec
from packaging.version import Version

from opmatrix.plan.versions import CannVersion

Standing = Literal["official", "compatible", "used", "unlisted"]


class Pairing(msgspec.Struct, frozen=True):
    torch_npu: tuple[str, ...] = ()
    also_used: tuple[str, ...] = ()
    triton_ascend: str = ""
    drivers: tuple[str, ...] = ()


class _Data(msgspec.Struct):
    needs_cpu_torch_from: str
    sources: dict[str, str]
    compatible: dict[str, list[str]]
    cann: dict[str, Pairing]


@cache
def _data() -> _Data:
    return msgspec.toml.decode(Path(__file__).with_suffix(".toml").read_bytes(), type=_Data)


def source_of_pairings() -> str:
    return _data().sources["torch_npu"]


def pairing_of(cann: str) -> Pairing:
    return _data().cann.get(cann, Pairing())


def torch_for(torch_npu_version: str) -> str:
    """The torch that a torch_npu is built against: 2.7.1 for 2.7.1.post8."""
    return ".".join(map(str, (*Version(torch_npu_version).release, 0, 0)[:3]))


def can_load_together(torch: str, torch_npu: str) -> bool:
    """torch keeps its C++ interface only within a minor version."""
    return Version(torch).release[:2] == Version(torch_npu).release[:2]


def needs_cpu_torch(torch_npu: str) -> bool:
    return Version(torch_for(torch_npu)) >= Version(_data().needs_cpu_torch_from)


def torch_npu_for(cann: str) -> list[str]:
    """Oldest first. A patch release of CANN that has no list of its own takes its minor version's."""
    listed = next(filter(None, (each.torch_npu for each in _same_minor(cann))), ())
    return sorted(listed, key=Version)


def nearest_torch_npu(cann: str) -> list[str]:
    """For a CANN that is newer than this data, those of the newest that it lists."""
    older = [other for other in _data().cann if CannVersion.parse(other) <= CannVersion.parse(cann)]
    return torch_npu_for(cann) or (torch_npu_for(max(older, key=CannVersion.parse)) if older else [])


def cann_for(torch_npu: str) -> list[str]:
    return [cann for cann, each in _data().cann.items() if Version(torch_npu).public in each.torch_npu]


def triton_ascend_for(cann: str) -> str:
    return next(filter(None, (each.triton_ascend for each in _same_minor(cann))), "")


def standing(torch_npu: str, cann: str) -> Standing:
    official, family = cann_for(torch_npu), _data().compatible["cann"]
    if cann in official:
        return "official"
    if Version(torch_npu).public in pairing_of(cann).also_used:
        return "used"
    return "compatible" if cann in family and set(official) & set(family) else "unlisted"


def _same_minor(cann: str) -> Iterator[Pairing]:
    yield pairing_of(cann)
    try:
        minor = CannVersion.parse(cann).key[:2]
    except ValueError:
        return
    yield from (each for other, each in _data().cann.items() if CannVersion.parse(other).key[:2] == minor)
