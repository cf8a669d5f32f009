"""Stored runs open, whole, in every later release. format-1 is a real run, with its inspections shortened."""

import json
import shutil
from pathlib import Path

import pytest

from helpers import Project
from opmatrix.cli import main
from opmatrix.store.folder import RunFolder
from opmatrix.store.load import load_run

SAMPLE = Path(__file__).parent / "format-1"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(SAMPLE, tmp_path / "reports" / "runs" / "sample")
    return Project(tmp_path)


def test_format_1_gives_the_report_that_it_gave_then(project):
    assert main(["report"]) == 0
    report = project.report
    assert [(cell["cann"], cell["state"], cell["counts"]) for cell in report["cells"]] == [
        ("8.5.0", "complete", {"pass": 9, "crash": 1, "skipped": 1}),
        ("9.0.0", "complete", {"pass": 9, "crash": 1, "skipped": 1}),
        ("9.1.0", "complete", {"pass": 9, "fail": 1, "skipped": 1}),
    ]
    assert {(change["kind"], change["case"]) for change in report["changes"]} == {
        ("fix", "fmod/eager/int64/min+minus-one"),
        ("regression", "test_mine.py::test_old_only"),
    }
    assert {change["op"] for change in report["inspection"]["changes"]} == {
        "npu_quant_scatter",
        "npu_apply_rotary_pos_emb",
    }
    assert main(["history", "fmod"]) == 0


def test_format_1_keeps_its_details():
    table = load_run(RunFolder(SAMPLE))
    old, new = table.columns[0], table.columns[-1]
    crash = old.details[table.cases.rows["fmod/eager/int64/min+minus-one"]]
    assert ([attempt.status for attempt in crash.attempts], "SIGFPE" in crash.message) == (
        ["crash"] * 2,
        True,
    )
    timed = new.details[table.cases.rows["vdot/eager/float32/large-shape"]]
    assert (timed.inputs, timed.error, len(timed.timings)) == ("70d6e7127c90d811", 0.00106, 7)
    assert (new.info.packages["torch-npu"], new.info.loaded.torch, new.scope.timing) == (
        "2.10.0.post4",
        "2.10.0+cu128",
        True,
    )


def test_a_later_format_or_a_damaged_journal_is_refused_by_name(project, capsys):
    run = project.path / "reports" / "runs" / "sample"
    journal = next(run.glob("*/results.jsonl"))
    journal.write_text("not json\n" + journal.read_text())
    assert (main(["report"]), str(journal) in capsys.readouterr().err) == (2, True)
    (run / "run.json").write_text(json.dumps({"format": 99}))
    assert (main(["report"]), "Upgrade opmatrix" in capsys.readouterr().err) == (2, True)
