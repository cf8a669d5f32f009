"""Every result, packed for the page's script: byte arrays for what all cases have, JSON for the rest."""

import base64
import zlib
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from opmatrix.compare.changes import MOVES
from opmatrix.compare.model import KINDS, Comparison, Report
from opmatrix.render.summary import WORST_FIRST
from opmatrix.store.table import NAMES, Column
from opmatrix.words import printable
from opmatrix_cell.records import RESULTS, TEST_MODE, Result

# Messages are cut to the longest of these lengths at which they all fit both budgets.
_MESSAGE_LENGTHS = (20_000, 4000, 2000, 1200, 800, 500, 300, 200, 120, 60, 0)
_MOST_CHARACTERS = 40_000_000
_MOST_PACKED_BYTES = 6_000_000
_LONGEST_CAUSE = 300
_CHUNK = 500
# A row's byte in a comparison is 0 or an index into this list, plus _WAIVED.
_KIND_CODES = ("", *KINDS, "uncompared")
_WAIVED = 128


class _Arrays:
    """Arrays of unsigned integers laid end to end, each as narrow as its values allow."""

    def __init__(self) -> None:
        self.content = bytearray()

    def add(self, values: list[int] | NDArray[Any]) -> tuple[int, int]:
        """Returns the array's offset, and the bytes that a value takes."""
        self.content += bytes(-len(self.content) % 4)
        offset = len(self.content)
        array = np.asarray(values, np.uint32)
        width = np.min_scalar_type(array.max(initial=0)).itemsize
        self.content += array.astype(f"<u{width}").tobytes()
        return offset, width


def pack(report: Report) -> dict[str, str]:
    """The blocks that the page embeds, each deflated and in base64."""
    cases, columns = report.table.cases, report.table.columns
    arrays = _Arrays()
    ops: dict[str, int] = {}
    slots: dict[tuple[str, str], int] = {}
    messages = {"": 0}
    position = {column.name: index for index, column in enumerate(columns)}
    varying = np.zeros(len(cases), bool)
    varying[list(cases.varying)] = True
    slot_of = [slots.setdefault((mode, cases.dtype(row)), len(slots)) for row, mode in enumerate(cases.modes)]
    index = {
        "statuses": NAMES,
        "worstFirst": WORST_FIRST,
        "results": sorted(RESULTS),
        "kinds": _KIND_CODES,
        "waived": _WAIVED,
        "moves": [[_KIND_CODES.index(kind or "") for kind in row] for row in MOVES],
        "testMode": TEST_MODE,
        "ids": list(map(printable, cases.ids)),
        "op": arrays.add([ops.setdefault(op, len(ops)) for op in cases.ops]),
        "ops": list(map(printable, ops)),
        "slot": arrays.add(slot_of),
        "slots": list(slots),
        "varying": arrays.add(varying),
        "cells": [_cell(column, columns, arrays, messages) for column in columns],
        "baseline": position[report.verdict.comparison.before.name],
        "candidate": position[report.verdict.comparison.after.name],
        "pairs": {
            f"{position[each.before.name]},{position[each.after.name]}": arrays.add(_kinds(each))
            for each in report.comparisons
        },
    }
    return {
        "index": _deflate(msgspec.json.encode(index)),
        "arrays": _deflate(arrays.content),
        **_pack_messages(list(messages)),
    }


def _cell(column: Column, columns: list[Column], arrays: _Arrays, messages: dict[str, int]) -> dict[str, Any]:
    def number(message: str) -> int:
        return messages.setdefault(message, len(messages))

    message = np.zeros(len(column.status), np.uint32)
    missing = np.flatnonzero(column.has(["missing"])).tolist()
    message[missing] = [number(column.message(row)) for row in missing]
    message[list(column.details)] = [number(result.message) for result in column.details.values()]
    extras = {
        row: {**_extras(result), "attempts": [(a.status, number(a.message)) for a in result.attempts]}
        for row, result in column.details.items()
        if result.attempts or result.timings or result.unconfirmed
    }
    return {
        "name": column.name,
        "device": column.info.device,
        "broken": column.state == "broken",
        "status": arrays.add(column.status),
        "inputs": arrays.add(_input_classes(column, columns)),
        "error": arrays.add(_error_codes(column.error)),
        "message": arrays.add(message),
        "trait": arrays.add(column.trait),
        "traits": column.traits,
        "extras": extras,
    }


def _extras(result: Result) -> dict[str, Any]:
    return {"unconfirmed": result.unconfirmed, "seconds": min(result.timings, default=0)}


def _input_classes(column: Column, columns: list[Column]) -> NDArray[np.uint16]:
    """Hashes do not compress, so each becomes the number of the first cell that has it. 0 is unknown."""
    classes = np.zeros(len(column.inputs), np.uint16)
    for number, other in reversed(list(enumerate(columns, 1))):
        classes[other.inputs == column.inputs] = number
    classes[column.inputs == 0] = 0
    return classes


def _error_codes(errors: NDArray[np.float32]) -> NDArray[np.uint16]:
    """Percent of the tolerance, rounded up. Past it, 100 more per factor of ten, and 65535 for infinity."""
    shares = np.nan_to_num(errors.astype(np.float64), nan=np.inf, posinf=np.inf)
    beyond = 100 + np.maximum(1, np.round(100 * np.log10(np.maximum(shares, 1))))
    codes = np.where(shares <= 1, np.ceil(np.round(shares * 100, 4)), beyond)
    return np.clip(codes, shares > 0, 65535).astype(np.uint16)


def _kinds(comparison: Comparison) -> NDArray[np.uint8]:
    kinds = np.zeros(len(comparison.after.status), np.uint8)
    kinds[comparison.uncompared] = _KIND_CODES.index("uncompared")
    # The worse kind comes last, and so wins where a case has two.
    for change in sorted(comparison.changes, key=lambda change: -KINDS.index(change.kind)):
        kinds[change.row] = _KIND_CODES.index(change.kind) + _WAIVED * bool(change.waiver)
    return kinds


def _pack_messages(messages: list[str]) -> dict[str, str]:
    """First lines, which the filter needs at once, and whole texts in chunks that open on demand."""
    lengths = np.array([len(message) for message in messages])
    most_characters = float(_MOST_CHARACTERS)
    for limit in _MESSAGE_LENGTHS:
        characters = int(np.minimum(lengths, limit).sum())
        if characters > most_characters:
            continue
        texts = [printable(message[:limit]) for message in messages]
        causes = [text[:_LONGEST_CAUSE].partition("\n")[0] for text in texts]
        contents: dict[str, object] = {
            "causes": {"texts": causes, "cut": np.flatnonzero(lengths > limit).tolist(), "chunk": _CHUNK},
            **{f"messages-{i // _CHUNK}": texts[i : i + _CHUNK] for i in range(0, len(texts), _CHUNK)},
        }
        blocks = {name: _deflate(msgspec.json.encode(content)) for name, content in contents.items()}
        size = sum(map(len, blocks.values()))
        if size <= _MOST_PACKED_BYTES:
            break
        most_characters = characters * _MOST_PACKED_BYTES / size
    return blocks


def _deflate(content: bytes | bytearray) -> str:
    return base64.b64encode(zlib.compress(content, 4)).decode()
