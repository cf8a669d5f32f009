"""A cell's results as JUnit. Written as text, since building a million elements is slow."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np

from opmatrix.store.folder import write_atomically
from opmatrix.store.table import CODES, NAMES, Cases, Column
from opmatrix.words import printable
from opmatrix_cell.records import Status

DECLARATION = '<?xml version="1.0" encoding="utf-8"?>\n'
CELL_PROPERTY = "opmatrix.cell"
STATUS_PROPERTY = "opmatrix.status"
# The child element that stands for each status. A pass has none.
OUTCOMES: dict[Status, str] = {
    "pass": "",
    "fallback": "",
    "unsupported": "skipped",
    "fail": "failure",
    "flaky": "failure",
    "error": "error",
    "crash": "error",
    "timeout": "error",
    "skipped": "skipped",
    "missing": "error",
}
PLAIN_STATUSES: dict[str, Status] = {"": "pass", "failure": "fail", "error": "error", "skipped": "skipped"}

_NOT_PLAIN = re.compile(r"[^ !#-%'-;=?-~]")
# XML libraries refuse a text of many megabytes.
_LONGEST_MESSAGE = 100_000
_LINES_OF_HEAD, _END = 4, b"</testsuite>\n</testsuites>\n"
_CASES_AT_ONCE, _BYTES_AT_ONCE = 5000, 1 << 20


def write_cell_junit(cases: Cases, column: Column) -> None:
    write_atomically(column.folder.junit, chain(suite_pieces(cases, column), [_END]))


def suite_pieces(cases: Cases, column: Column) -> Iterator[bytes]:
    """The file up to its first test case, then whole test cases, a slice at a time."""
    totals = " ".join(f'{name}="{count}"' for name, count in suite_totals(column).items())
    properties = "".join(_property(name, value) for name, value in suite_properties(column).items())
    seconds = column.seconds.sum(dtype=np.float64)
    yield (
        f"{DECLARATION}<testsuites>\n"
        f'<testsuite name="{_attribute(column.name)}" {totals} time="{seconds:.3f}">\n'
        f"<properties>{properties}</properties>\n"
    ).encode()
    for start in range(0, len(cases), _CASES_AT_ONCE):
        yield "".join(_testcases(cases, column, slice(start, start + _CASES_AT_ONCE))).encode()
    if fault := _unseen_fault(column):
        opening = f'<testcase classname="{_attribute(column.name)}.cell" name="the cell is complete">'
        yield f"{opening}{_outcome('missing', fault)}</testcase>\n".encode()


def stored_pieces(path: Path) -> Iterator[bytes]:
    """As `suite_pieces`, from the file that they were written to. Raises ValueError if that was cut short."""
    with path.open("rb") as file:
        yield b"".join(islice(file, _LINES_OF_HEAD))
        rest = b""
        for block in iter(partial(file.read, _BYTES_AT_ONCE), b""):
            # Text has its `<` escaped, so this is always a tag.
            whole, tag, rest = (rest + block).rpartition(b"<testcase ")
            rest = tag + rest
            yield whole
    if not rest.endswith(_END):
        raise ValueError(f"{path} is cut short")
    yield rest.removesuffix(_END)


def suite_totals(column: Column) -> dict[str, int]:
    outcomes = dict.fromkeys(PLAIN_STATUSES, 0)
    for status, count in column.counts.items():
        outcomes[OUTCOMES[status]] += count
    outcomes["error"] += bool(_unseen_fault(column))
    return {
        "tests": sum(outcomes.values()),
        "failures": outcomes["failure"],
        "errors": outcomes["error"],
        "skipped": outcomes["skipped"],
    }


def suite_properties(column: Column) -> dict[str, str]:
    info = column.info
    properties = {
        CELL_PROPERTY: column.name,
        "python": info.python,
        "torch": info.torch,
        "torch_npu": info.torch_npu,
        "cann": info.cann,
        "device": info.device,
        "soc": info.loaded.soc,
        "driver": info.loaded.driver,
        "opmatrix.stand_in": "true" if info.loaded.stand_in else "",
        "opmatrix.state": column.state,
        "opmatrix.cause": _fault(column),
        "opmatrix.counts": " ".join(f"{status}={count}" for status, count in column.counts.items()),
    }
    return {name: printable(value) for name, value in properties.items() if value}


def _fault(column: Column) -> str:
    return column.info.cause or "; ".join(column.info.gaps)


def _unseen_fault(column: Column) -> str:
    """A fault that no missing case shows. Without a test case of its own, the cell would read as green."""
    return "" if "missing" in column.counts else _fault(column)


def _testcases(cases: Cases, column: Column, rows: slice) -> Iterator[str]:
    ids, ops, passed = cases.ids[rows], cases.ops[rows], CODES["pass"]
    # CI servers tell test cases apart by class and name, so the class carries the cell.
    classes = {op: _attribute(f"{column.name}.{op}") for op in set(ops)}
    names = list(map(_attribute, ids)) if _NOT_PLAIN.search("".join(ids)) else ids
    tests = zip(names, ops, column.status[rows].tolist(), column.seconds[rows].tolist(), strict=True)
    for row, (name, op, code, seconds) in enumerate(tests, rows.start):
        if code == passed:
            yield f'<testcase classname="{classes[op]}" name="{name}" time="{seconds:.3f}"/>\n'
        elif code:
            outcome = _outcome(NAMES[code], column.message(row))
            yield f'<testcase classname="{classes[op]}" name="{name}" time="{seconds:.3f}">{outcome}</testcase>\n'


def _outcome(status: str, message: str) -> str:
    tag = OUTCOMES[status]  # type: ignore[index]
    cause = _attribute(message.partition("\n")[0][:500] or status)
    # GitLab shows an element's text and not its message, so the text repeats the cause.
    outcome = (
        f'<{tag} type="{status}" message="{cause}">{_text(message[:_LONGEST_MESSAGE] or status)}</{tag}>'
        if tag
        else ""
    )
    if PLAIN_STATUSES[tag] == status:
        return outcome
    return f"<properties>{_property(STATUS_PROPERTY, status)}</properties>{outcome}"


def _property(name: str, value: str) -> str:
    return f'<property name="{name}" value="{_attribute(value)}"/>'


def _text(text: str) -> str:
    return printable(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _attribute(text: str) -> str:
    if not _NOT_PLAIN.search(text):
        return text
    return _text(text).replace('"', "&quot;").replace("\n", "&#10;").replace("\t", "&#9;")
