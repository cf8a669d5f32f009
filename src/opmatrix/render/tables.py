"""matrix.csv and matrix.json: the outputs that other programs read."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from opmatrix.compare.model import Comparison, Report
from opmatrix.render.summary import identity
from opmatrix.store.table import NAMES, Cases, Column, Table
from opmatrix.words import printable

JSON_FORMAT = 1
_ROWS_AT_ONCE = 20_000
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def write_csv(table: Table, path: Path) -> None:
    cases = table.cases
    # A case that a cell never planned has no status.
    names = np.array(["", *NAMES[1:]], dtype=object)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["case", "op", "mode", "dtype", *(_inert(column.name) for column in table.columns)])
        for start in range(0, len(cases), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            dtypes = list(map(cases.dtype, range(len(cases))[rows]))
            labels = [
                _all_inert(texts) for texts in (cases.ids[rows], cases.ops[rows], cases.modes[rows], dtypes)
            ]
            statuses = [names[column.status[rows]].tolist() for column in table.columns]
            writer.writerows(zip(*labels, *statuses, strict=True))


def _all_inert(texts: list[str]) -> list[str]:
    inert = {text: _inert(text) for text in set(texts)}
    return [inert[text] for text in texts]


def _inert(text: str) -> str:
    """A spreadsheet takes a leading apostrophe to mean text."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) or text.startswith("\t") else text


def write_json(report: Report, path: Path) -> None:
    verdict = report.verdict
    cases = report.table.cases
    head = {
        "format": JSON_FORMAT,
        "verdict": {
            "state": verdict.state,
            "baseline": verdict.comparison.before.name,
            "candidate": verdict.comparison.after.name,
            "reasons": verdict.reasons,
            "run": report.table.run,
            "scope": verdict.scope,
            "counts": verdict.comparison.after.counts,
            "not_covered": verdict.not_covered + verdict.cautions,
            "waiver_notes": verdict.waiver_notes,
        },
        "notices": report.notices,
        "run": report.table.run,
        "started": report.table.started,
        "cells": [_cell(column) for column in report.table.columns],
        "comparisons": [
            {**_pair(each), "uncompared": len(each.uncompared), "note": each.note}
            for each in report.comparisons
        ],
        "inspection": report.inspection,
    }
    # The long lists are streamed, a record a line: a bad release can change millions of cases.
    lists = {"findings": _findings(report), "changes": _changes(cases, report.comparisons)}
    with path.open("wb") as file:
        file.write(json.dumps(msgspec.to_builtins(head), indent=2).removesuffix("\n}").encode())
        for key, records in lists.items():
            file.write(f',\n  "{key}": ['.encode())
            for index, record in enumerate(records):
                file.write((b",\n    " if index else b"\n    ") + msgspec.json.encode(record))
            file.write(b"\n  ]")
        file.write(b"\n}\n")


def _cell(column: Column) -> dict[str, Any]:
    info = column.info
    return {
        "name": column.name,
        "python": info.python or None,
        "torch": info.torch or None,
        "torch_npu": info.torch_npu or None,
        "cann": info.cann or None,
        "device": info.device,
        "state": column.state,
        "counts": column.counts,
        "cause": info.cause,
        "mode_faults": info.mode_faults,
        "gaps": info.gaps,
        "execution": info.execution,
        "loaded": info.loaded,
    }


def _pair(comparison: Comparison) -> dict[str, str]:
    return {"from": comparison.before.name, "to": comparison.after.name}


def _findings(report: Report) -> Iterator[dict[str, Any]]:
    blocking = set(map(identity, report.verdict.blocking))
    for comparison in report.comparisons:
        for finding in comparison.findings:
            yield {
                "kind": finding.kind,
                "op": finding.op,
                **_pair(comparison),
                "cause": finding.cause,
                "cases": len(finding.changes),
                "blocks": comparison is report.verdict.comparison and identity(finding) in blocking,
                "waiver": finding.waiver,
                "attribution": finding.attribution,
            }


def _changes(cases: Cases, comparisons: list[Comparison]) -> Iterator[dict[str, str]]:
    for comparison in comparisons:
        pair = _pair(comparison)
        for change in comparison.changes:
            yield {
                "kind": change.kind,
                "case": cases.ids[change.row],
                "op": cases.ops[change.row],
                **pair,
                "before": change.before,
                "after": change.after,
                "waiver": change.waiver,
            }
