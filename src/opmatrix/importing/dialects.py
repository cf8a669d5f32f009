"""What each test runner means by a `testcase`."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from opmatrix.importing.parse import Child, Node, parse
from opmatrix.store.junit import CELL_PROPERTY, OUTCOMES, PLAIN_STATUSES, STATUS_PROPERTY
from opmatrix_cell.records import STATUSES, WRONG, Attempt, Status

# Tries that a runner records inside the test case: PyTorch's conftest, then Maven Surefire.
_EARLIER_TRIES: dict[str, Status] = {"rerun": "fail", "flakyFailure": "fail", "flakyError": "error"}
_LATER_TRIES: dict[str, Status] = {"rerunFailure": "fail", "rerunError": "error"}
# The `status` and `result` attributes of gtest, CTest, Bazel and others.
_WORDS: dict[Status, tuple[str, ...]] = {
    "pass": ("", "run", "completed", "pass", "passed", "success", "successful", "ok"),
    "skipped": ("notrun", "skip", "skipped", "suppressed", "disabled", "ignored", "pending", "untested"),
    "fail": ("fail", "failed", "failure"),
    "error": ("error", "errored"),
}
_STATUS_OF_WORD = {word: status for status, words in _WORDS.items() for word in words}
_DEAD_WORKER = re.compile(r"worker '[^']*' crashed while running|running the test CRASHED with signal")
_RETRIED = "failed in one of several tries, with no reason given"
_CLEAN_PASS = (Attempt("pass"),)


@dataclass(slots=True)
class Entry:
    """One `testcase` element."""

    # The class or file that holds the test.
    group: str
    name: str
    seconds: float
    attempts: tuple[Attempt, ...]
    # The cell that it came from, in a file that opmatrix wrote.
    cell: str = ""


@dataclass
class JUnitFile:
    entries: list[Entry] = field(default_factory=list)
    # Signs that the file lacks results, a phrase each.
    gaps: list[str] = field(default_factory=list)
    digest: str = ""


def read_junit(path: Path) -> JUnitFile:
    file = JUnitFile()
    # For each suite still open, where its entries start.
    starts: list[int] = []

    def on_end(node: Node) -> None:
        if node.tag != "testcase":
            _close_suite(node, file, starts.pop())
        elif node.attributes.get("name", "").strip():
            file.entries.append(_entry(node))
        else:
            file.gaps.append("has a test with no name, which an interrupted run leaves behind")

    file.digest = parse(path, lambda: starts.append(len(file.entries)), on_end)
    return file


def _entry(node: Node) -> Entry:
    attributes = node.attributes
    suite = node.parent or node
    group = attributes.get("classname") or ""
    cell = suite.properties.get(CELL_PROPERTY, "")
    if cell:
        group = group.removeprefix(f"{cell}.")
    elif not group and suite.attributes.get("name") != "pytest":
        group = suite.attributes.get("name", "")
    elif "." not in group and attributes.get("file", "").endswith(".py"):
        # unittest names the class alone, and two files may each have a class of that name.
        source = PureWindowsPath(attributes["file"])
        if group and group != source.stem:
            group = f"{source.name}::{group}"
    return Entry(group, attributes["name"], _seconds(attributes.get("time", "0")), _attempts(node), cell)


def _attempts(node: Node) -> tuple[Attempt, ...]:
    if not (node.children or "status" in node.attributes or "result" in node.attributes):
        return _CLEAN_PASS
    earlier, later = (
        [
            Attempt(tries[child.tag], _message(child) or _RETRIED)
            for child in node.children
            if child.tag in tries
        ]
        for tries in (_EARLIER_TRIES, _LATER_TRIES)
    )
    own = _own_attempt(node)
    # Surefire reruns only what failed, so its reruns are never preceded by a pass.
    return (*earlier, *later) if later and own.status == "pass" else (*earlier, own, *later)


def _own_attempt(node: Node) -> Attempt:
    attempt = _from_children(node) or _from_attributes(node)
    claimed = node.properties.get(STATUS_PROPERTY)
    # The property refines JUnit's outcome and never overrules it.
    if claimed in STATUSES and OUTCOMES[claimed] == OUTCOMES[attempt.status]:
        return Attempt(claimed, attempt.message)
    return attempt


def _from_children(node: Node) -> Attempt | None:
    tags = ("error", "failure", "skipped")
    results = [child for tag in tags for child in node.children if child.tag == tag]
    if not results:
        return None
    status = PLAIN_STATUSES[results[0].tag]
    messages = [_message(child) for child in results]
    if status != "skipped" and not any(messages):
        # CTest puts the detail in the output.
        messages = [
            child.text.strip() for child in node.children if child.tag in ("system-out", "system-err")
        ]
    message = "\n\n".join(filter(None, messages))
    if status == "skipped" and "xfail" in results[0].attributes.get("type", "").lower():
        message = f"expected to fail: {message}" if message else "expected to fail"
    if status == "error" and _DEAD_WORKER.search(message.partition("\n")[0]):
        status = "crash"
    return Attempt(status, message or f"{results[0].tag}, with no reason given")


def _from_attributes(node: Node) -> Attempt:
    for name in ("status", "result"):
        word = node.attributes.get(name, "")
        status = _STATUS_OF_WORD.get(word.strip().lower())
        if status is None:
            return Attempt("missing", f'the file says {name}="{word}", which is not a known outcome')
        if status != "pass":
            return Attempt(status, f'the file says {name}="{word}"')
    return Attempt("pass")


def _message(child: Child) -> str:
    """The cause on the first line, then the details."""
    cause = child.attributes.get("message", "").strip()
    details = child.text.strip()
    if not cause or details.startswith(cause):
        return details
    return f"{cause}\n\n{details}".strip()


def _seconds(text: str) -> float:
    try:
        # A comma groups thousands where there is a point, and is the point where there is none.
        seconds = float(text.replace(",", "" if "." in text else "."))
    except ValueError:
        return 0.0
    return seconds if 0 <= seconds < 1e9 else 0.0


def _close_suite(suite: Node, file: JUnitFile, start: int) -> None:
    entries = file.entries[start:]
    name = suite.attributes.get("name", "")
    if suite.tag == "testsuite":
        _mark_retries(entries, name, _count(suite, "tests"))
    if (own := _from_children(suite)) and own.status in WRONG:
        file.entries.append(Entry(name, "(the suite itself)", 0.0, (own,)))
    elif (_count(suite, "failures") or _count(suite, "errors")) and not any(
        attempt.status in WRONG or attempt.status == "missing"
        for entry in entries
        for attempt in entry.attempts
    ):
        file.gaps.append("counts failures or errors that none of its tests shows")


def _mark_retries(entries: list[Entry], suite_name: str, declared: int | None) -> None:
    """pytest-rerunfailures writes each failed try as a test case that looks like a pass.

    It leaves them out of the suite's count, which tells them from a test that simply ran twice.
    """
    uncounted = declared != len(entries) and (suite_name == "pytest" or 0 < (declared or 0) < len(entries))
    remaining = Counter((entry.group, entry.name) for entry in entries)
    if len(remaining) == len(entries):
        return
    for entry in entries:
        remaining[entry.group, entry.name] -= 1
        if remaining[entry.group, entry.name] and entry.attempts[-1].status == "pass" and uncounted:
            entry.attempts = entry.attempts[:-1] or (Attempt("fail", _RETRIED),)


def _count(suite: Node, name: str) -> int | None:
    with suppress(ValueError):
        return int(suite.attributes.get(name, ""))
    return None
