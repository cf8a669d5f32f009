"""Reads one JUnit file as a stream, and refuses what is not one. Dialects are left to `dialects`."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NoReturn
from xml.parsers import expat

from opmatrix.errors import InputError

LARGEST_FILE = 1 << 30
LARGEST_TAG = 16 << 20
LONGEST_NAME = 1_000_000
DEEPEST_NESTING = 64
# Of one element's text. The rest is read and dropped.
_TEXT_KEPT = 1 << 16
_READ_AT_ONCE = 1 << 20
_CUT_SHORT = {
    expat.errors.codes[message]
    for message in (
        expat.errors.XML_ERROR_NO_ELEMENTS,
        expat.errors.XML_ERROR_UNCLOSED_TOKEN,
        expat.errors.XML_ERROR_PARTIAL_CHAR,
        expat.errors.XML_ERROR_UNCLOSED_CDATA_SECTION,
    )
}


@dataclass(slots=True)
class Child:
    """An element inside a test case or a suite, with all the text under it."""

    tag: str
    attributes: dict[str, str]
    text: str = ""


@dataclass(slots=True)
class Node:
    """A `testcase`, a `testsuite` or the root."""

    tag: str
    attributes: dict[str, str]
    parent: "Node | None"
    children: list[Child]
    properties: dict[str, str]


def parse(path: Path, on_suite: Callable[[], None], on_end: Callable[[Node], None]) -> str:
    """Calls `on_suite` as each suite opens and `on_end` as each node closes. Returns a hash of the file."""
    try:
        return _Parser(path, on_suite, on_end).run()
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Check the path and its permissions."
        ) from error


class _Parser:
    def __init__(self, path: Path, on_suite: Callable[[], None], on_end: Callable[[Node], None]) -> None:
        self._path = path
        self._on_suite = on_suite
        self._on_end = on_end
        self._open: list[Node | Child | None] = []
        self._node: Node | None = None
        self._child: Child | None = None
        self._started = False
        self._expat = expat.ParserCreate()
        self._expat.buffer_text = True
        self._expat.StartElementHandler = self._start
        self._expat.EndElementHandler = self._end
        self._expat.StartDoctypeDeclHandler = self._doctype

    def run(self) -> str:
        self._check_size(self._path.stat().st_size)
        digest = hashlib.sha256()
        size = 0
        with self._path.open("rb") as file:
            for chunk in iter(partial(file.read, _READ_AT_ONCE), b""):
                digest.update(chunk)
                size += len(chunk)
                self._check_size(size)
                self._feed(chunk)
                if size - self._expat.CurrentByteIndex > LARGEST_TAG:
                    self._refuse(
                        f"has a tag of over {LARGEST_TAG >> 20} MiB", "Shorten that test's name or message"
                    )
        self._feed(b"")
        del self._expat  # Its handlers point back here, and the cycle would keep every result alive.
        return digest.hexdigest()

    def _feed(self, chunk: bytes) -> None:
        try:
            self._expat.Parse(chunk, not chunk)
        except expat.ExpatError as error:
            again = "Its test run was probably interrupted: run the tests again, or copy the whole file"
            if error.code == expat.errors.codes[expat.errors.XML_ERROR_NO_ELEMENTS] and not self._started:
                self._refuse("is empty", again)
            if error.code in _CUT_SHORT:
                self._refuse(f"is truncated at line {error.lineno}", again)
            self._refuse(
                f"is not well-formed XML ({error})",
                "Give the JUnit file as the test runner wrote it, in the encoding that its first line names",
            )
        except (ValueError, LookupError) as error:
            self._refuse(f"is in an encoding that cannot be read ({error})", "Save it as UTF-8")

    def _check_size(self, size: int) -> None:
        if size > LARGEST_FILE:
            self._refuse(
                f"is larger than {LARGEST_FILE >> 30} GiB", "Split it, and repeat NAME for each part"
            )

    def _doctype(self, *_: object) -> None:
        self._refuse("has a DOCTYPE, which JUnit files never need", "If it is a JUnit file, remove that line")

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        tag = name.rpartition(":")[2] if ":" in name else name
        if len(self._open) >= DEEPEST_NESTING:
            self._refuse(
                f"nests elements over {DEEPEST_NESTING} deep", "Give the file that the test runner wrote"
            )
        if self._node is None and tag not in ("testsuites", "testsuite"):
            self._refuse(
                f"is not JUnit: its root is <{tag[:80]}>, not <testsuites> or <testsuite>",
                "Name only JUnit files; a pattern such as 'NAME=results/TEST-*.xml' picks them from a folder",
            )
        if len(attributes.get("name", "")) + len(attributes.get("classname", "")) > LONGEST_NAME:
            self._refuse(
                f"has a test name of over {LONGEST_NAME:,} characters", "Give that test a shorter id"
            )
        self._started = True
        opened: Node | Child | None = None
        if tag in ("testcase", "testsuite", "testsuites"):
            opened = self._node = Node(tag, attributes, self._node, [], {})
            if tag != "testcase":
                self._on_suite()
        elif self._node is not None and tag == "property":
            self._node.properties[attributes.get("name", "")] = attributes.get("value", "")
        elif self._node is not None and self._open[-1] is self._node:
            opened = self._child = Child(tag, attributes)
            self._node.children.append(opened)
            self._expat.CharacterDataHandler = self._text
        self._open.append(opened)

    def _text(self, text: str) -> None:
        if self._child is not None and len(self._child.text) < _TEXT_KEPT:
            self._child.text += text

    def _end(self, _: str) -> None:
        closed = self._open.pop()
        if isinstance(closed, Node):
            self._on_end(closed)
            self._node = closed.parent
        elif closed is not None:
            self._child = None
            self._expat.CharacterDataHandler = None

    def _refuse(self, cause: str, remedy: str) -> NoReturn:
        raise InputError(f"{self._path} {cause}. {remedy}.")
