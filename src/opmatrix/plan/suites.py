"""The files that `suites` names."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from opmatrix.plan.cells import OPINFO
from opmatrix_cell.records import OPERATOR_FILES

_DECLARATION = re.compile(rb"(?m)^(\w+ = )?(ops\.)?(elementwise|operator|include)\(")


def files_below(top: Path, skipped: Iterable[str] = ()) -> Iterator[Path]:
    """Leaves out hidden folders, bytecode and virtual environments."""
    unwanted = {"__pycache__", *skipped}
    for folder, subfolders, names in os.walk(top):
        subfolders[:] = [
            name
            for name in subfolders
            if name[0] != "." and name not in unwanted and not Path(folder, name, "pyvenv.cfg").exists()
        ]
        yield from (Path(folder, name) for name in names)


def python_files(suite: Path) -> list[Path]:
    """For a file that is named alone, those beside it too, since it may import them."""
    files = suite.parent.glob("*.py") if suite.is_file() else files_below(suite)
    return [file for file in files if file.suffix == ".py" and file.is_file()]


def operator_files(suites: Iterable[str]) -> list[str]:
    tops = [Path(suite) for suite in suites if suite != OPINFO]
    files = {file for top in tops for file in (top, *files_below(top))}
    return sorted(str(file) for file in files if file.match(OPERATOR_FILES))


def stray_declarations(suite: str) -> list[Path]:
    """Files that declare operators which would never run: misnamed, and imported by no operator file."""
    files = python_files(Path(suite)) if Path(suite).is_dir() else [Path(suite)] * (suite != OPINFO)
    sources = {file: file.read_bytes() for file in files}
    declaring = [
        file
        for file, source in sources.items()
        if b"opmatrix_cell.ops" in source and _DECLARATION.search(source) and not file.name.startswith("_")
    ]
    loaded = b"\n".join(source for file, source in sources.items() if file.match(OPERATOR_FILES))
    return sorted(
        file
        for file in declaring
        if not file.match(OPERATOR_FILES)
        and not re.search(rb"(?m)^\s*(from|import) .*\b%b\b" % re.escape(os.fsencode(file.stem)), loaded)
    )
