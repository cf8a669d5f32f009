"""The published releases of a package, as the user's own index or wheelhouse offers them."""

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from packaging.version import Version
from uv import find_uv_bin

from opmatrix.errors import EvidenceError
from opmatrix.plan.cells import Cell
from opmatrix.processes import run_tied
from opmatrix.provision.index import installer_settings, only_from


def releases_between(project: str, one: str, other: str, cell: Cell, environ: Mapping[str, str]) -> list[str]:
    """From `one` towards `other`, without either. Only those with a wheel for this host and the cell's Python."""
    low, high = sorted(Version(Version(version).public) for version in (one, other))
    variables, sources = installer_settings(environ, cell.wheelhouse)
    if project == "torch" and cell.torch_index and not cell.wheelhouse:
        variables |= only_from(cell.torch_index)
    options = [
        "--no-deps",
        "--only-binary",
        ":all:",
        "--no-header",
        "--python-version",
        cell.python,
        *sources,
    ]
    found = [high]
    with tempfile.TemporaryDirectory() as folder:
        wanted = Path(folder, "wanted.txt")
        # uv lists no versions, but it names the newest below a bound, with every setting of the user's honoured.
        while found[-1] > low:
            wanted.write_text(f"{project}>={low},<={found[-1]},!={found[-1]}\n")
            code, output = run_tied([find_uv_bin(), "pip", "compile", str(wanted), *options], variables)
            if code and "No solution found" not in output:
                raise EvidenceError(
                    f"Cannot list the releases of {project}. Check the package index.\n{output}"
                )
            newest = None if code else re.search(rf"^{project}==(\S+)", output, re.M)
            found.append(Version(Version(newest[1]).public) if newest else low)
    between = [str(version) for version in found[1:-1]]
    return between[::-1] if Version(one) < Version(other) else between
