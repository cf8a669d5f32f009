import io
import re
import tomllib
from pathlib import Path

from render.runs import HOSTILE, Cell, hostile_cells, inspection, report_of, store
from rich.console import Console

from helpers import Project
from opmatrix.render.terminal import print_summary

NAMES = [
    "torch2.7.1-npu2.7.1.post2-cann8.5.0",
    "torch2.7.1-npu2.7.1.post2-cann9.0.0",
    "torch2.10.0-npu2.10.0.post4-cann9.1.0",
]
ADD, FMOD = "add/eager/int64/edges", "fmod/eager/int64/edges"


def printed(report, gate=False, path="reports/latest/index.html"):
    console = Console(file=io.StringIO(), width=80, force_terminal=False)
    print_summary(report, console, Path(path), gate=gate)
    return console.file.getvalue()


def test_it_starts_with_the_notices_and_ends_with_what_changed(tmp_path):
    cells = [
        Cell(name, {ADD: "pass", FMOD: status}, {"torch_npu": "2"})
        for name, status in zip(NAMES, ["crash", "crash", "pass"], strict=True)
    ]
    report = report_of(tmp_path, cells)
    report.inspection = inspection(NAMES[0], NAMES[2])
    text = printed(report)
    lines = text.strip().splitlines()
    assert lines[0].startswith("CANN was not exercised")
    assert re.fullmatch(r" fmod +1 crash +1 crash +1 pass +fix *", lines[-3])
    assert lines[-1] == "Report: reports/latest/index.html"
    assert "npu2.10.0.post4" in text.partition("What changed")[2]
    assert "BSH -> BSND" in text
    assert "npu::new" not in text
    assert text.isascii()
    assert "\x1b" not in text
    assert max(map(len, lines)) <= 80


def test_a_fix_does_not_cancel_a_regression_in_the_table(tmp_path):
    cells = [Cell("old", {"t::a": "pass", "t::b": "fail"}), Cell("new", {"t::a": "fail", "t::b": "pass"})]
    rows = [" ".join(line.split()) for line in printed(report_of(tmp_path, cells)).splitlines()[-4:-2]]
    assert rows == ["t 1 pass 1 fail regression", "t 1 fail 1 pass fix"]


def test_an_ascii_terminal_gets_escapes(tmp_path):
    store(tmp_path / "reports", [Cell("old", {"t::é": "pass"}), Cell("new", {"t::é": "fail"})])
    assert "t::\\xe9" in Project(tmp_path, PYTHONIOENCODING="ascii").run("report")


def test_the_gate_lists_only_the_static_changes_that_bear_on_it(tmp_path):
    report = report_of(tmp_path, [Cell("old", {ADD: "pass"}), Cell("new", {ADD: "pass"})])
    report.inspection = inspection("old", "new")
    assert "npu::rotary" not in printed(report, gate=True)
    assert "The report lists 1 breaking change" in printed(report, gate=True)
    report.inspection["changes"][0]["blocks"] = True
    assert "(blocks): npu::rotary" in printed(report, gate=True)


def test_twenty_cells_and_hundreds_of_findings_stay_short(tmp_path):
    cases = [f"op{index}/eager/int64/edges" for index in range(200)]
    cells = [Cell(f"{NAMES[2]}.{n}", dict.fromkeys(cases, "fail" if n == 19 else "pass")) for n in range(20)]
    text = printed(report_of(tmp_path, cells))
    assert len(text.splitlines()) < 160
    assert max(map(len, text.splitlines())) <= 80
    assert "190 more findings" in text
    assert re.search(r"op0 .*1 pass +1 fail +regression", text)


def test_a_broken_cell_is_one_line_and_is_not_called_unchanged(tmp_path):
    cells = [Cell("old", {ADD: "pass"}), Cell("new", {ADD: None}, {"cause": "no such wheel"})]
    text = printed(report_of(tmp_path, cells))
    assert "new: broken\n    no such wheel\n" in text
    assert "No case changed" not in text


def test_waivers_and_the_path_are_never_wrapped(tmp_path):
    case = f"add/eager/int64/{'long-' * 30}"
    cells = [Cell("old", {ADD: "pass", case: "pass"}), Cell("new", {ADD: "pass", case: "fail"})]
    report = report_of(tmp_path, cells)
    path = "some folder/" * 12 + "index.html"
    text = printed(report, gate=True, path=path)
    pasted = text[text.index("[[waiver]]") : text.index("What changed")]
    assert tomllib.loads(pasted) == tomllib.loads(report.verdict.suggested_waivers)
    assert path in text
    assert "[[waiver]]" not in printed(report)


def test_hostile_text_stays_text(tmp_path):
    text = printed(report_of(tmp_path, hostile_cells()), gate=True)
    assert HOSTILE[5] in text
    assert "\\x1b[2J" in text
    assert not set(text) & set("\x1b\x00\x07\x9b\r\u202e")
