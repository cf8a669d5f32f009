"""The files of a run folder, and how they are written."""

import itertools
import mmap
import os
import re
import secrets
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec

from opmatrix import __version__
from opmatrix.errors import InputError
from opmatrix.store.manifest import FORMAT, CellInfo, RunInfo, Scope
from opmatrix_cell.records import Planned, Result

T = TypeVar("T")
_READ_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class CellFolder:
    path: Path

    @property
    def journal(self) -> Path:
        return self.path / "results.jsonl"

    @property
    def case_list(self) -> Path:
        return self.path / "cases.jsonl"

    @property
    def junit(self) -> Path:
        return self.path / "junit.xml"

    def add_to_log(self, name: str, text: str) -> None:
        (self.path / "logs").mkdir(exist_ok=True)
        with (self.path / "logs" / f"{name}.log").open("a", encoding="utf-8") as log:
            log.write(text)

    def write_info(self, info: CellInfo) -> None:
        write_json(self.path / "cell.json", info)

    def read_info(self) -> CellInfo:
        return read_json(self.path / "cell.json", CellInfo)

    def write_case_list(self, groups: Iterable[Planned]) -> None:
        write_atomically(self.case_list, msgspec.json.Encoder().encode_lines(groups))

    def read_case_list(self) -> Iterator[Planned]:
        return itertools.chain.from_iterable(_decode_lines(self.case_list, Planned))

    def append(self, lines: bytes) -> None:
        with self.journal.open("ab") as journal:
            journal.write(lines)

    def drop_torn_line(self) -> None:
        """A kill or a full disk can leave half a line, which the next append would corrupt."""
        with self.journal.open("a+b") as journal:
            journal.seek(0)
            journal.truncate(sum(len(line) for line in journal if line.endswith(b"\n")))

    def read_journal(self) -> Iterator[bytes]:
        return map(b"".join, _whole_lines(self.journal))

    def read_results(self) -> Iterator[list[Result]]:
        """The journal in order, a slice at a time."""
        return _decode_lines(self.journal, Result)

    def cases_of(self, op: str) -> list[str]:
        groups = _lines_that_start(self.case_list, Planned, "op", op)
        return [case for group in groups if group.op == op for case in group.cases]

    def results_of(self, cases: list[str]) -> dict[str, Result]:
        results = {case: Result(case, "missing") for case in cases}
        found = _lines_that_start(self.journal, Result, "case", os.path.commonprefix(cases))  # noqa: RUF071
        return results | {result.case: result for result in found if result.case in results}


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def create(cls, reports: Path, cells: list[CellInfo], scope: Scope) -> "RunFolder":
        run_id = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(2)}"
        folder = cls(reports / "runs" / run_id)
        folder.path.mkdir(parents=True)
        for info in cells:
            folder.cell(info.name).write_info(info)
        started = datetime.now(UTC).isoformat()
        names = [info.name for info in cells]
        folder.write_info(RunInfo(id=run_id, started=started, opmatrix=__version__, cells=names, scope=scope))
        return folder

    @property
    def lock(self) -> Path:
        """Held by the process that is writing the run."""
        return self.path / ".lock"

    def cell(self, name: str) -> CellFolder:
        if Path(name).name != name or name == "..":
            raise InputError(f"{self.path} names a cell {name!r}, which is a path. Restore its run.json.")
        return CellFolder(self.path / name)

    def write_info(self, info: RunInfo) -> None:
        write_json(self.path / "run.json", info)

    def read_info(self) -> RunInfo:
        stored = read_json(self.path / "run.json", _Versioned).format
        if stored > FORMAT:
            raise InputError(
                f"{self.path} has format {stored}, and this opmatrix reads up to {FORMAT}. Upgrade opmatrix."
            )
        return read_json(self.path / "run.json", RunInfo)

    def finish(self) -> None:
        self.write_info(msgspec.structs.replace(self.read_info(), finished=True))


class _Versioned(msgspec.Struct):
    format: int


def list_runs(reports: Path) -> list[RunFolder]:
    """Oldest first."""
    folders = [RunFolder(manifest.parent) for manifest in (reports / "runs").glob("*/run.json")]
    return sorted(folders, key=lambda folder: folder.read_info().started)


def find_run(reports: Path, name: str) -> RunFolder:
    """A run by its id, its folder, or `latest`."""
    if name == "latest":
        if runs := list_runs(reports):
            return runs[-1]
        raise InputError(f"There is no run in {reports / 'runs'} yet. Make one with `opmatrix run`.")
    for path in (reports / "runs" / name, Path(name)):
        if (path / "run.json").is_file():
            return RunFolder(path)
    newest = ", ".join(run.path.name for run in list_runs(reports)[-3:]) or "none yet"
    raise InputError(f"{name!r} is neither a run id nor a run's folder. The newest runs: {newest}.")


def encode_results(results: Iterable[Result]) -> bytes:
    """Journal lines. Most fields of most results are empty, and are left out."""
    return msgspec.json.Encoder().encode_lines(
        {name: value for name, value in vars(result).items() if value} for result in results
    )


def write_atomically(path: Path, content: bytes | Iterable[bytes]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with draft.open("wb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n")


def read_json(path: Path, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (OSError, msgspec.DecodeError) as error:
        raise _damaged(path, error) from error


def _whole_lines(path: Path) -> Iterator[list[bytes]]:
    if not path.exists():
        return
    with path.open("rb") as file:
        for lines in iter(partial(file.readlines, _READ_AT_ONCE), []):
            if not lines[-1].endswith(b"\n"):
                lines.pop()  # Cut short by a kill: its case reads as missing.
            yield lines


def _decode_lines(path: Path, kind: type[T]) -> Iterator[list[T]]:
    return (_decode(path, kind, lines) for lines in _whole_lines(path))


def _lines_that_start(path: Path, kind: type[T], first_field: str, prefix: str) -> list[T]:
    """Searching the bytes spares decoding the other lines. The prefix ends where JSON might spell it otherwise."""
    if not path.exists() or not path.stat().st_size:
        return []
    plain = re.split(r"[^\w/.:-]", prefix, maxsplit=1, flags=re.A)[0]
    start, lines = f'{{"{first_field}":"{plain}'.encode(), []
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        end = 0
        # A quote inside a text is escaped, so this is found only at the start of a line.
        while (begin := content.find(start, end)) >= 0 and (end := content.find(b"\n", begin) + 1):
            lines.append(content[begin:end])
    return _decode(path, kind, lines)


def _decode(path: Path, kind: type[T], lines: list[bytes]) -> list[T]:
    try:
        return msgspec.json.Decoder(kind).decode_lines(b"".join(lines))
    except msgspec.DecodeError as error:
        raise _damaged(path, error) from error


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(f"Cannot read {path}: {error}. Restore the file, or move its folder away.")
