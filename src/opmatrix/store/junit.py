"""A cell's results as JUnit. Written as text, since building a million elements is slow."""

import re
from collections.abc import Iterator

import numpy as np

from opmatrix.store.folder import write_atomically
from opmatrix.store.table import CODES, NAMES, Cases, Column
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

# What XML forbids, what a terminal obeys, and what reorders the text around it.
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]",
)
_NOT_PLAIN = re.compile(r"[^ !#-%'-;=?-~]")
# XML libraries refuse a text of many megabytes.
_LONGEST_MESSAGE = 100_000


def printable(text: str) -> str:
    """Spells out control characters as escapes. Tabs and line breaks stay."""
    if text.isprintable():
        return text
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def write_cell_junit(cases: Cases, column: Column) -> None:
    write_atomically(column.folders[0].junit, cell_junit(cases, column))


def cell_junit(cases: Cases, column: Column) -> bytes:
    totals = " ".join(f'{name}="{count}"' for name, count in suite_totals(column).items())
    properties = "".join(_property(name, value) for name, value in suite_properties(column).items())
    seconds = column.seconds.sum(dtype=np.float64)
    lines = [
        f"{DECLARATION}<testsuites>\n",
        f'<testsuite name="{_attribute(column.name)}" {totals} time="{seconds:.3f}">\n',
        f"<properties>{properties}</properties>\n",
        *_testcases(cases, column),
        "</testsuite>\n</testsuites>\n",
    ]
    return "".join(lines).encode()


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


def _testcases(cases: Cases, column: Column) -> Iterator[str]:
    # CI servers tell test cases apart by class and name, so the class carries the cell.
    classes = {op: _attribute(f"{column.name}.{op}") for op in set(cases.ops)}
    passed = CODES["pass"]
    rows = zip(cases.ids, cases.ops, column.status.tolist(), column.seconds.tolist(), strict=True)
    for row, (case, op, code, seconds) in enumerate(rows):
        if code:
            start = f'<testcase classname="{classes[op]}" name="{_attribute(case)}" time="{seconds:.3f}"'
            if code == passed:
                yield f"{start}/>\n"
            else:
                yield f"{start}>{_outcome(NAMES[code], column.message(row))}</testcase>\n"
    if fault := _unseen_fault(column):
        start = f'<testcase classname="{_attribute(column.name)}.cell" name="the cell is complete">'
        yield f"{start}{_outcome('missing', fault)}</testcase>\n"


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
