"""The project and a run folder as bytes, since the nodes share no file system with us."""

import io
import os
import tarfile
from collections.abc import Iterable
from pathlib import Path

from opmatrix.plan.cells import OPINFO, absolute
from opmatrix.plan.matrix import Matrix
from opmatrix.plan.suites import files_below
from opmatrix.plan.versions import is_url, wheel_name

_PYTEST_FILES = ("conftest.py", "pytest.ini", "pyproject.toml", "tox.ini", "setup.cfg")


def pack_project(matrix: Matrix) -> tuple[bytes, str]:
    """The archive, and where the matrix file lies in it. An absolute path is the node's own affair."""
    named = []
    for entry in (matrix.config, *matrix.config.cell):
        wheels = [
            *entry.packages,
            *(getattr(entry, "torch", None) or ()),
            *(getattr(entry, "torch_npu", None) or ()),
        ]
        named += [wheel for wheel in wheels if wheel_name(wheel) and not is_url(wheel)]
        named += [path for path in (*entry.suites, entry.wheelhouse) if path and path != OPINFO]
    paths = {Path(absolute(matrix.root, path)) for path in named if not path.startswith(("/", "~"))}
    paths = {matrix.path, *(path for path in paths if path.exists())}
    top = Path(os.path.commonpath([path.parent if path.is_file() else path for path in paths]))
    files: set[Path] = set()
    for path in paths:
        files.update([path], (file for file in files_below(path, ["reports"]) if file.name[0] != "."))
        files.update(path.parent.glob("*.py") if path.suffix == ".py" else ())
        settings = (
            folder / name for folder in path.parents if folder.is_relative_to(top) for name in _PYTEST_FILES
        )
        files.update(filter(Path.is_file, settings))
    return pack(top, files), str(matrix.path.relative_to(top))


def pack(top: Path, files: Iterable[Path]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", dereference=True) as archive:
        for file in sorted(filter(Path.is_file, files)):
            archive.add(file, str(file.relative_to(top)))
    return buffer.getvalue()


def unpack(content: bytes, folder: Path) -> None:
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        archive.extractall(folder, filter="data")
