"""Folds the test cases of JUnit files into cells, and stores them as a run."""

import glob
import hashlib
import os
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain
from pathlib import Path

from opmatrix.errors import InputError
from opmatrix.importing.dialects import Entry, read_junit
from opmatrix.plan.names import check_cell_name
from opmatrix.redact import Redactor
from opmatrix.store.folder import CellFolder, RunFolder, encode_results
from opmatrix.store.load import finish_run
from opmatrix.store.manifest import CellInfo, Scope
from opmatrix.store.table import Table
from opmatrix.words import printable
from opmatrix_cell.records import RIGHT, TEST_MODE, WRONG, Attempt, Planned, Result, Status, operator_of_test

LONGEST_MESSAGE = 8000
MOST_ATTEMPTS = 20
# Which status stands for tries that were not both right and wrong.
_PRECEDENCE: tuple[Status, ...] = (
    *("flaky", "crash", "timeout", "error", "fail"),
    *("fallback", "pass", "missing", "unsupported", "skipped"),
)


def import_junit(sources: list[tuple[str, Path]], reports: Path) -> Table:
    files: dict[str, list[Path]] = defaultdict(list)
    for name, path in sources:
        try:
            check_cell_name(name)
        except ValueError as error:
            raise InputError(str(error)) from error
        files[name] += _find_files(path)
    if not files:
        raise InputError("Nothing to import. Give NAME=PATH, such as old=results/junit.xml.")

    redactor = Redactor(os.environ)
    # Staged elsewhere, so that a refused file leaves nothing behind.
    with tempfile.TemporaryDirectory(prefix="opmatrix-import-") as staging:
        cells = [
            _stage(name, paths, CellFolder(Path(staging, name)), redactor) for name, paths in files.items()
        ]
        run = RunFolder.create(reports, cells, Scope())
        for file in Path(staging).glob("*/*"):
            shutil.move(file, run.cell(file.parent.name).path / file.name)
    return finish_run(run)


def _find_files(path: Path) -> list[Path]:
    path = Path(os.path.expanduser(path))  # noqa: PTH111 - Path.expanduser raises for an unknown user
    # A shell expands no pattern after `NAME=`.
    matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path), recursive=True)))  # noqa: PTH207
    if not matches:
        raise InputError(f"{path} does not exist. Give a JUnit file, a folder of them, or a pattern.")
    files = [file for match in matches for file in (_xml_files(match) if match.is_dir() else [match])]
    if not files:
        raise InputError(f"{path} holds no .xml file. Give the folder where the test runner wrote its JUnit.")
    return files


def _xml_files(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}. Check its permissions.")

    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders.sort()
        # macOS leaves a `._NAME` beside each file that it archives.
        yield from (
            Path(parent, n) for n in sorted(names) if n.lower().endswith(".xml") and not n.startswith("._")
        )


def _stage(name: str, paths: list[Path], folder: CellFolder, redactor: Redactor) -> CellInfo:
    # By content, so that a file given twice is not taken for a second try.
    files = {file.digest: (path, file) for path in paths for file in [read_junit(path)]}
    entries = [entry for _, file in files.values() for entry in file.entries]
    if not entries:
        raise InputError(
            f"{paths[0]} holds no test cases, so {name} would be empty. Check that the tests ran."
        )
    gaps = (
        printable(redactor.text(f"{path.name} {gap}")) for path, file in files.values() for gap in file.gaps
    )
    execution = hashlib.sha256("".join(sorted(files)).encode()).hexdigest()[:16]
    info = CellInfo(name=name, execution=execution, gaps=list(dict.fromkeys(gaps)))

    @cache
    def operator(group: str, *, is_ours: bool) -> str:
        # Hidden first: taking a name apart could leave a credential that no longer looks like one.
        group = redactor.text(group)
        return group if is_ours else operator_of_test(group)

    by_op: dict[str, list[Result]] = defaultdict(list)
    for case, same_case in _by_case(entries, redactor).items():
        first = same_case[0]
        op = operator(first.group or first.name, is_ours=bool(first.cell))
        by_op[op].append(_fold(case, same_case, redactor))
    folder.write_case_list(Planned(op, TEST_MODE, [r.case for r in results]) for op, results in by_op.items())
    folder.append(encode_results(chain.from_iterable(by_op.values())))
    return info


def _by_case(entries: list[Entry], redactor: Redactor) -> dict[str, list[Entry]]:
    # In a merged junit.xml of ours, one case in two cells is two results and not two tries.
    several_cells = len({entry.cell for entry in entries if entry.cell}) > 1
    found: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        prefix = entry.group if not entry.cell else entry.cell if several_cells else ""
        found[f"{prefix}::{entry.name}" if prefix else entry.name].append(entry)
    # Hiding a credential can make two names equal, and they are still two tests.
    names = "\n".join(found)
    if redactor.text(names) == names:
        return found
    seen: Counter[str] = Counter()
    cases = {}
    for case, same_case in found.items():
        hidden = redactor.text(case)
        seen[hidden] += 1
        cases[hidden if seen[hidden] == 1 else f"{hidden} ({seen[hidden]})"] = same_case
    return cases


def _fold(case: str, entries: list[Entry], redactor: Redactor) -> Result:
    attempts: Sequence[Attempt] = entries[0].attempts
    if len(entries) == len(attempts) == 1:
        return Result(
            case, attempts[0].status, _clean(attempts[0].message, redactor), seconds=entries[0].seconds
        )
    attempts = [attempt for entry in entries for attempt in entry.attempts]
    status = _overall(attempt.status for attempt in attempts)
    telling = [a for a in attempts if a.status == status or (status == "flaky" and a.status in WRONG)]
    kept = tuple(Attempt(a.status, _clean(a.message, redactor)) for a in attempts[-MOST_ATTEMPTS:])
    return Result(
        case, status, _clean(telling[-1].message, redactor), seconds=entries[-1].seconds, attempts=kept
    )


def _overall(statuses: Iterable[Status]) -> Status:
    seen = set(statuses)
    return "flaky" if seen & RIGHT and seen & WRONG else min(seen, key=_PRECEDENCE.index)


def _clean(message: str, redactor: Redactor) -> str:
    if not message:
        return message
    message = redactor.text(message)
    return message if len(message) <= LONGEST_MESSAGE else f"{message[:LONGEST_MESSAGE]}\n... (cut short)"
