"""The identity of the suite that a cell runs."""

import os
from pathlib import Path

from opmatrix.hashing import digest, file_sha256
from opmatrix.plan.cells import OPINFO
from opmatrix.plan.suites import python_files
from opmatrix.provision.private_path import IN_CELL_PACKAGES, package_folder


def suite_hash(suites: tuple[str, ...]) -> str:
    """Covers our in-cell code too."""
    tops = [*map(package_folder, IN_CELL_PACKAGES), *(Path(suite) for suite in suites if suite != OPINFO)]
    hashes = [{os.path.relpath(file, top): file_sha256(file) for file in python_files(top)} for top in tops]
    return digest([hashes, OPINFO in suites])
