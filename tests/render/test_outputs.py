import csv
import json
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from junitparser import JUnitXml
from markdown_it import MarkdownIt
from render.runs import HOSTILE, Cell, hostile_cells, inspection, outputs_of, report_of, store

from opmatrix.compare.report import build_report
from opmatrix.plan.config import Waiver
from opmatrix.render.markdown import render_markdown
from opmatrix.store.folder import encode_results, find_run
from opmatrix.store.load import load_run
from opmatrix.store.manifest import Scope
from opmatrix.store.merge import merge_runs
from opmatrix.words import one_line
from opmatrix_cell.records import STATUSES, Result

ADD, FMOD, POW = (f"{op}/eager/int64/edges" for op in ("add", "fmod", "pow"))
OLD = Cell("old", {ADD: "pass", FMOD: "crash", POW: "pass"}, {"torch": "2.7.1"})
NEW = Cell("new", {ADD: "pass", FMOD: "pass", POW: "fail"}, {"torch": "2.10.0"})


def junit_outcomes(path):
    """By suite and test, after checking the headers against a recount."""
    root = JUnitXml.fromfile(str(path))

    def headers():
        return [(each.tests, each.failures, each.errors) for each in [root, *root]] + [
            s.skipped for s in root
        ]

    written = headers()
    root.update_statistics()
    assert written == headers()
    keys = [(test.classname, test.name) for suite in root for test in suite]
    assert len(set(keys)) == len(keys)
    return {
        suite.name: {test.name: "".join(type(result).__name__ for result in test.result) for test in suite}
        for suite in root
    }


def test_the_contract_of_csv_and_json(tmp_path):
    middle = Cell("middle", {ADD: "pass", FMOD: "pass", POW: "pass", "t.py::test": "pass"})
    folder = outputs_of(tmp_path, report_of(tmp_path, [OLD, middle, NEW]), gate=False)
    assert {path.name for path in folder.iterdir()} == {
        *("index.html", "matrix.md", "junit.xml", "matrix.csv", "matrix.json")
    }
    assert (folder / "matrix.csv").read_text().splitlines() == [
        "case,op,mode,dtype,old,middle,new",
        f"{ADD},add,eager,int64,pass,pass,pass",
        f"{FMOD},fmod,eager,int64,crash,pass,pass",
        f"{POW},pow,eager,int64,pass,pass,fail",
        "t.py::test,t.py,test,,,pass,",
    ]
    matrix = json.loads((folder / "matrix.json").read_text())
    cell = {"name": "old", "torch": "2.7.1", "torch_npu": None, "cann": None, "device": "cpu"}
    assert (
        matrix["cells"][0].items() >= {**cell, "state": "complete", "counts": {"pass": 2, "crash": 1}}.items()
    )
    assert matrix["verdict"].items() >= {"state": "regressed", "baseline": "old", "candidate": "new"}.items()
    keys = ("kind", "op", "from", "to", "before", "after")
    assert {tuple(change[key] for key in keys) for change in matrix["changes"]} == {
        ("fix", "fmod", "old", "middle", "crash", "pass"),
        ("new", "t.py", "old", "middle", "absent", "pass"),
        ("regression", "pow", "middle", "new", "pass", "fail"),
        ("lost", "t.py", "middle", "new", "pass", "absent"),
        ("fix", "fmod", "old", "new", "crash", "pass"),
        ("regression", "pow", "old", "new", "pass", "fail"),
    }
    assert [(f["op"], f["from"]) for f in matrix["findings"] if f["blocks"]] == [("pow", "old")]
    assert (matrix["format"], matrix["inspection"]) == (1, {})


def test_junit_keeps_every_status(tmp_path):
    cell = Cell("cell", {f"t::{status}": status for status in STATUSES}, {"torch": "2.7.1"})
    path = outputs_of(tmp_path, report_of(tmp_path, [cell])) / "junit.xml"
    expected = {
        "": "pass fallback",
        "Skipped": "skipped unsupported",
        "Failure": "fail flaky",
        "Error": "error crash timeout missing",
    }
    outcomes = {f"t::{status}": outcome for outcome, names in expected.items() for status in names.split()}
    assert junit_outcomes(path) == {"cell": outcomes}
    root = ElementTree.parse(path).getroot()
    refined = {each.get("value") for each in root.iterfind(".//testcase//property[@name='opmatrix.status']")}
    assert refined == set(STATUSES) - {"pass", "skipped", "fail", "error"}
    assert root.find("testsuite/properties/property[@name='torch']").get("value") == "2.7.1"


@pytest.mark.parametrize("fault", ["absent", "truncated", "stale"])
def test_the_merge_follows_the_journal_where_a_cell_file_is_unfit(tmp_path, fault):
    run = store(tmp_path, [Cell("cell", {ADD: "pass"})], junit=fault != "absent")
    folder = run.cell("cell")
    folder.append(encode_results([Result(ADD, "fail", "wrong")]))
    if fault == "truncated":
        folder.junit.write_bytes(folder.junit.read_bytes()[:-30])
    before = {path: path.read_bytes() for path in folder.path.iterdir()}
    outputs = outputs_of(tmp_path, build_report(load_run(run)))
    assert junit_outcomes(outputs / "junit.xml") == {"cell": {ADD: "Failure"}}
    assert before == {path: path.read_bytes() for path in folder.path.iterdir()}


@pytest.mark.parametrize("damaged", [False, True])
def test_a_large_cell_is_merged_whole_across_slices(tmp_path, damaged):
    wrong = Result("", "fail", "<testcase \n" * 50)
    results = {f"t::{number}&": wrong if number % 3 else "pass" for number in range(6000)}
    run = store(tmp_path, [Cell("first", results), Cell("second", results)])
    file = run.cell("first").junit
    assert file.stat().st_size > 2 << 20
    if damaged:
        file.write_bytes(file.read_bytes().replace(b'"t::5990&amp;"', b'"t::5990&"'))
    expected = {case: "" if result == "pass" else "Failure" for case, result in results.items()}
    merged = outputs_of(tmp_path, build_report(load_run(run))) / "junit.xml"
    assert junit_outcomes(merged) == {"first": expected, "second": expected}


def test_shards_merge_into_one_suite_and_a_missing_one_shows(tmp_path):
    shards = [
        store(tmp_path, [Cell("cell", results)], Scope(shard=(number, 2)))
        for number, results in enumerate([{ADD: "pass"}, {POW: "fail"}], 1)
    ]
    both, one = (
        outputs_of(tmp_path, build_report(merge_runs(runs, tmp_path, []))) for runs in (shards, shards[:1])
    )
    assert junit_outcomes(both / "junit.xml") == {"cell": {ADD: "", POW: "Failure"}}
    assert junit_outcomes(one / "junit.xml") == {"cell": {ADD: "", "the cell is complete": "Error"}}
    assert ADD in find_run(tmp_path, "latest").cell("cell").junit.read_text()


def test_a_broken_cell_is_green_nowhere(tmp_path):
    folder = outputs_of(tmp_path, report_of(tmp_path, [OLD, Cell("new", {}, {"cause": "no such wheel"})]))
    assert list(junit_outcomes(folder / "junit.xml")["new"].values()) == ["Error"]
    assert list(junit_outcomes(folder / "gate.xml")["opmatrix gate"].values()) == ["Error"]
    for name in ("index.html", "matrix.md", "matrix.json", "junit.xml", "gate.xml"):
        assert "no such wheel" in (folder / name).read_text()


def test_gate_xml_holds_only_what_blocks(tmp_path):
    def gate(report):
        return junit_outcomes(outputs_of(tmp_path, report) / "gate.xml")["opmatrix gate"]

    assert gate(report_of(tmp_path, [OLD, NEW])) == {"pow: fail: because fail": "Failure"}
    waived = report_of(tmp_path, [OLD, NEW], waivers=[Waiver(op="pow", reason="known")])
    assert gate(waived) == {"the candidate qualifies": ""}
    waived.verdict.gaps = ["a shard is missing"]
    assert gate(waived) == {"a shard is missing": "Error"}
    waived.verdict.gaps = []
    waived.verdict.static_breaks = ["pow lost its kernel"] * 2
    assert list(gate(waived).values()) == ["Failure"] * 2


def test_the_verdict_and_the_notices_head_every_output(tmp_path):
    cells = [Cell(cell.name, cell.results, {"torch_npu": "2.7.1"}) for cell in (OLD, NEW)]
    folder = outputs_of(tmp_path, report_of(tmp_path, cells))
    for name in ("index.html", "matrix.md", "matrix.json", "junit.xml", "gate.xml"):
        head = (folder / name).read_text().rpartition("<main>")[2][:1500]
        assert "CANN was not exercised" in head
        assert "incomplete" in head


def test_static_evidence_has_its_own_section(tmp_path):
    report = report_of(tmp_path, [OLD, NEW])
    report.inspection = inspection("old", "new")
    folder = outputs_of(tmp_path, report)
    assert json.loads((folder / "matrix.json").read_text())["inspection"] == report.inspection
    for name in ("index.html", "matrix.md"):
        assert "BSND" in (folder / name).read_text().partition("Static evidence from")[2]
    assert "300 added" in (folder / "matrix.md").read_text()
    assert "rotary" not in (folder / "junit.xml").read_text() + (folder / "matrix.csv").read_text()


class Rendered(HTMLParser):
    def __init__(self, markdown):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(MarkdownIt().enable(["table", "strikethrough"]).render(markdown))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_hostile_text_stays_text(tmp_path):
    report = report_of(tmp_path, hostile_cells())
    report.inspection = inspection("old", "new", text=HOSTILE[1])
    folder = outputs_of(tmp_path, report)
    for path in folder.iterdir():
        assert not set(path.read_bytes().decode()) & set("\x1b\x00\x07\r") or path.name == "matrix.json"

    page = Rendered((folder / "matrix.md").read_text())
    assert not {"script", "img", "a", "em", "s"} & set(page.tags)
    assert all(one_line(text) in page.text for text in HOSTILE)

    assert len(junit_outcomes(folder / "junit.xml")["old"]) == len(HOSTILE)
    assert list(junit_outcomes(folder / "gate.xml")["opmatrix gate"].values()).count("Failure") == len(
        HOSTILE
    )
    with (folder / "matrix.csv").open(newline="") as file:
        rows = list(csv.reader(file))
    assert [len(row) for row in rows] == [6] * (len(HOSTILE) + 1)
    assert not any(value.startswith(tuple("=+-@")) for row in rows for value in row)
    changes = json.loads((folder / "matrix.json").read_text())["changes"]
    assert {change["op"] for change in changes} == set(HOSTILE)


def test_a_lone_surrogate_is_spelled_out(tmp_path):
    report = report_of(tmp_path, [OLD, NEW])
    report.notices = ["cannot read caf\udce9"]
    folder = outputs_of(tmp_path, report)
    for name in ("index.html", "matrix.md", "matrix.json", "junit.xml", "gate.xml"):
        assert "udce9" in (folder / name).read_text()


def test_markdown_fits_a_github_comment_and_leads_with_the_findings(tmp_path):
    long = "算&@" * 400
    cases = [f"op{index}{long}::{long}" for index in range(60)]
    cells = [
        Cell(f"cell{n}" + "x" * 90, dict.fromkeys(cases, Result("", status, long)), {"gaps": [long] * 3})
        for n, status in enumerate(["pass", "fail"] * 15)
    ]
    report = build_report(load_run(store(tmp_path, cells, junit=False)))
    report.notices = report.verdict.waiver_notes = [long] * 100
    report.inspection = inspection("a", "b", text=long)
    markdown = render_markdown(report)
    assert len(markdown.encode()) < 65_536
    assert markdown.index("**regression**") < markdown.index("### Cells") < markdown.index("### Scope")
    assert "more findings in index.html" in markdown
