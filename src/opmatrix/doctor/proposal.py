"""Cells for the CANN versions that a host has."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress

from packaging.version import Version

from opmatrix.plan import pairings
from opmatrix.plan.versions import CannVersion
from opmatrix.provision.cann.find import find_installs
from opmatrix.provision.cann.layout import Install


def propose_cells(environ: Mapping[str, str]) -> str:
    """As TOML. Empty where there is no usable CANN."""
    installs: dict[CannVersion, Install] = {}
    for install in find_installs(environ):
        with suppress(ValueError):
            if install.has_operators and pairings.nearest_torch_npu(install.version):
                installs.setdefault(CannVersion.parse(install.version), install)
    versions = [str(version) for version in sorted(installs)]
    tables = [
        f'[[cell]]\ntorch = "{pairings.torch_for(torch_npu)}"\ntorch_npu = "{torch_npu}"\ncann = "{cann}"'
        + ("" if pairings.standing(torch_npu, cann) == "official" else "  # not a listed pair")
        for cann, torch_npu in _pairs(versions)
    ]
    # A later shell may not have sourced what led us to these.
    found_anyway = find_installs({"HOME": environ.get("HOME", "")})
    tables += [
        f'[cann."{version}"]\npath = {json.dumps(str(install.home), ensure_ascii=False)}'
        for version, install in sorted(installs.items())
        if install not in found_anyway
    ]
    return "\n\n".join(tables)


def _pairs(versions: list[str]) -> Iterator[tuple[str, str]]:
    """Keeps to one torch where it can, so that a change has fewer suspects."""
    choices = {cann: pairings.nearest_torch_npu(cann) for cann in versions}
    torches = [pairings.torch_for(torch_npu) for listed in choices.values() for torch_npu in listed]
    for cann, listed in choices.items():
        if len(versions) == 1:
            # One cell would have nothing to be compared with.
            yield from ((cann, torch_npu) for torch_npu in listed[-2:])
        else:
            yield cann, max(listed, key=lambda each: (torches.count(pairings.torch_for(each)), Version(each)))
