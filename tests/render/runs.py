"""Stores made-up results as real run folders, and builds their reports."""

import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

from opmatrix.compare.report import Question, build_report
from opmatrix.render.outputs import write_outputs
from opmatrix.store.folder import RunFolder, encode_results
from opmatrix.store.load import finish_run, load_run
from opmatrix.store.manifest import CellInfo, Scope
from opmatrix_cell.records import TEST_MODE, Planned, Result

HOSTILE = [
    "<script>window.pwned=1</script>",
    "<img src=x onerror=window.pwned=1>",
    "</script><!--",
    "=cmd|' /C calc'!A0",
    "a|b `c` [link](http://localhost/) ![i](x) @octocat #12 :tada: **bold** _em_ $x$",
    "[bold red]markup[/] [/nothing]",
    "\x1b[2J\x00\x07\x9b\r\u202e\uffff ]]> & \"quoted\" 'too' 算子",
    "two\nlines",
]


@dataclass
class Cell:
    """`results` maps a case to a status, a Result, or None for a case that was planned and never ran."""

    name: str
    results: dict
    info: dict = field(default_factory=dict)


def store(reports, cells, scope=None, junit=True):
    infos = [CellInfo(**{"name": c.name, "device": "cpu", "execution": c.name, **c.info}) for c in cells]
    run = RunFolder.create(reports, infos, scope or Scope())
    for cell in cells:
        folder = run.cell(cell.name)
        folder.write_case_list(_planned(case) for case in cell.results)
        folder.append(encode_results(_result(case, r) for case, r in cell.results.items() if r))
    if junit:
        finish_run(run)
    else:
        run.finish()
    return run


def report_of(reports, cells, **question):
    return build_report(load_run(store(reports, cells)), Question(**question))


def outputs_of(tmp_path, report, trend=(), gate=True):
    folder = Path(tempfile.mkdtemp(dir=tmp_path))
    write_outputs(report, folder, trend=trend, gate=gate)
    return folder


def _planned(case):
    op, _, rest = case.partition("/")
    if "::" in case:
        return Planned(case.partition("::")[0], TEST_MODE, [case])
    return Planned(op, rest.partition("/")[0], [case])


def _result(case, result):
    if isinstance(result, Result):
        return replace(result, case=case)
    return Result(case, result, "" if result == "pass" else f"because {result}")


def hostile_cells():
    before = {f"{text}::{text}": "pass" for text in HOSTILE}
    after = {case: Result("", "fail", f"{case}\n{case}") for case in before}
    info = {"torch": HOSTILE[0], "packages": {HOSTILE[1]: HOSTILE[0]}, "gaps": HOSTILE[:5]}
    return [Cell("old", before, {"packages": {"numpy": "1"}}), Cell("new", after, info)]


def inspection(before, after, additions=300, text="default of layout: BSH -> BSND"):
    change = {"from": before, "to": after, "breaking": False, "blocks": False, "waiver": ""}
    return {
        "note": "Read from the wheels; nothing ran.",
        "cells": [
            {"cell": before, "loads": True, "summary": "812 NPU kernels", "problems": []},
            {"cell": after, "loads": False, "summary": "undefined symbol", "problems": [text]},
        ],
        "changes": [
            {**change, "kind": "default changed", "op": "npu::rotary", "detail": text, "breaking": True},
            *({**change, "kind": "added", "op": f"npu::new{i}", "detail": "new"} for i in range(additions)),
        ],
    }
