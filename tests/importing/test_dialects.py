import csv
import random
import subprocess
import sys
from collections import Counter

import pytest
from render.runs import Cell, outputs_of, report_of

from opmatrix.compare.report import build_report
from opmatrix.importing.run import import_junit
from opmatrix.store.junit import OUTCOMES
from opmatrix_cell.records import STATUSES


@pytest.fixture
def load(tmp_path):
    def load(*documents, encoding="utf-8"):
        paths = [tmp_path / f"{index}.xml" for index in range(len(documents))]
        for path, document in zip(paths, documents, strict=True):
            path.write_bytes(document.encode(encoding))
        return import_junit([("cell", path) for path in paths], tmp_path / "reports")

    return load


def suite(*cases, header='name="s"'):
    return f"<testsuite {header}>{''.join(cases)}</testsuite>"


def case(body="", attributes="", name="t"):
    return f'<testcase classname="c" name="{name}" {attributes}>{body}</testcase>'


def statuses(table):
    return {case: table.columns[0].status_of(row) for row, case in enumerate(table.cases.ids)}


def test_the_public_samples(shared, tmp_path):
    folder = shared / "junit-samples"
    with (folder / "expected.tsv").open() as file:
        expected = {row["file"]: row for row in csv.DictReader(file, delimiter="\t")}
    with_retries = {
        "pytest-rerunfailures.xml": {"pass": 1, "flaky": 1, "fail": 1},
        "surefire-flaky.xml": {"flaky": 1},
    }
    table = import_junit([(name, folder / name) for name in expected], tmp_path)
    assert len(table.columns) == len(list(folder.glob("*.xml")))
    for column in table.columns:
        assert column.state == "complete"
        if column.name in with_retries:
            assert column.counts == with_retries[column.name]
            continue
        outcomes = Counter()
        for status, count in column.counts.items():
            outcomes[OUTCOMES[status]] += count
        found = [outcomes[outcome] for outcome in ("", "failure", "error", "skipped")]
        assert found == [int(expected[column.name][key]) for key in ("passed", "failed", "errors", "skipped")]


@pytest.mark.parametrize(
    ("body", "attributes", "status"),
    [
        ("<system-out>FAIL</system-out>", 'status="run" result="completed"', "pass"),
        ("<skipped/><failure/><error/>", "", "error"),
        ("<skipped/><failure/>", "", "fail"),
        ('<skipped type="pytest.xfail"/>', "", "skipped"),
        ("", 'status="notrun"', "skipped"),
        ("", 'status="run" result="skipped"', "skipped"),
        ("", 'status="disabled"', "skipped"),
        ("", 'status="FAILED"', "fail"),
        ("", 'status="run" result="interrupted"', "missing"),
        ('<rerun message="no"/>', "", "flaky"),
        ("<rerun/><rerun/><failure/>", "", "fail"),
        ("<rerun/><skipped/>", "", "fail"),
        ("<flakyError><stackTrace>no</stackTrace></flakyError>", "", "flaky"),
        ("<failure/><rerunFailure/>", "", "fail"),
        ("<rerunError/>", "", "error"),
        ("<error message=\"failed on setup with worker 'gw1' crashed while running t\"/>", "", "crash"),
        ('<properties><property name="opmatrix.status" value="pass"/></properties><failure/>', "", "fail"),
        ("", 'time="NaN"', "pass"),
        ("", 'time=""', "pass"),
    ],
)
def test_one_test_case(load, body, attributes, status):
    table = load(suite(case(body, attributes)))
    assert statuses(table) == {"c::t": status}
    assert bool(table.columns[0].message(0)) == (status != "pass")


@pytest.mark.parametrize(
    ("header", "bodies", "status", "attempts"),
    [
        ('name="pytest" tests="1"', ["", ""], "flaky", ["fail", "pass"]),
        ('name="renamed" tests="1"', ["", "", "<failure/>"], "fail", ["fail"] * 3),
        ('name="pytest" tests="1"', ["<rerun/>", "<rerun/>", "<failure/>"], "fail", ["fail"] * 3),
        ('name="pytest" tests="1"', ["<rerun/>", ""], "flaky", ["fail", "pass"]),
        ('name="pytest" tests="2"', ["", ""], "pass", ["pass", "pass"]),
        ('name="pytest" tests="2"', ["<failure/>", "<error/>"], "error", ["fail", "error"]),
        ('name="jest"', ["", ""], "pass", ["pass", "pass"]),
        ('name="gradle" tests="2"', ["<failure/>", ""], "flaky", ["fail", "pass"]),
    ],
)
def test_repeated_elements_are_one_case(load, header, bodies, status, attempts):
    table = load(suite(*map(case, bodies), header=header))
    assert statuses(table) == {"c::t": status}
    assert [attempt.status for attempt in table.columns[0].details[0].attempts] == attempts


def test_no_order_of_files_turns_a_failure_into_a_pass(load):
    rng = random.Random(0)
    bodies = ["", "<skipped/>", "<failure/>", "<error/>", "<rerun/>"]
    tries = {f"t{index}": rng.choices(bodies, k=3) for index in range(200)}
    files = [suite(*(case(each[i], name=name) for name, each in tries.items())) for i in range(3)]
    found = statuses(load(*files))
    assert found == statuses(load(*reversed(files)))
    for name, each in tries.items():
        assert (found[f"c::{name}"] == "pass") == ("" in each and set(each) <= {"", "<skipped/>"})


def test_classes_of_one_name_in_two_files_are_two_tests(load):
    table = load(suite(case(attributes='file="/a/test_add.py"'), case("<failure/>", 'file="b\\test_mul.py"')))
    assert statuses(table) == {"test_add.py::c::t": "pass", "test_mul.py::c::t": "fail"}
    assert table.cases.ops == ["add", "mul"]


def test_nested_suites_name_tests_that_have_no_class(load):
    inner = [suite('<testcase name="t"/>', header=f'name="{name}"') for name in "ab"]
    assert statuses(load(f'<testsuites xmlns="urn:x">{suite(*inner)}</testsuites>')) == {
        "a::t": "pass",
        "b::t": "pass",
    }


def test_a_failure_outside_any_test_is_not_lost(load):
    assert load(suite(case(), '<error message="setUpClass"/>')).columns[0].counts == {"pass": 1, "error": 1}
    assert load(suite(case(), header='name="s" errors="1"')).columns[0].state == "incomplete"


def test_a_real_interrupted_pytest_is_incomplete(tmp_path):
    (tmp_path / "test_fmod.py").write_text("def test_a(): pass\ndef test_b(): raise KeyboardInterrupt\n")
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "--junitxml=out.xml"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    table = import_junit([("cell", tmp_path / "out.xml")], tmp_path / "reports")
    assert statuses(table) == {"test_fmod::test_a": "pass"}
    assert table.cases.ops == ["fmod"]
    assert table.columns[0].state == "incomplete"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_editors_save_them(load, encoding):
    table = load(suite("\r\n", case("<failure>差\r\n异</failure>", 'time="1,5"', "算子")), encoding=encoding)
    assert statuses(table) == {"c::算子": "fail"}
    assert table.columns[0].message(0) == "差\n异"
    assert table.columns[0].seconds[0] == 1.5


def test_our_own_junit_keeps_its_statuses(tmp_path, load):
    results = {f"fmod/eager/int64/{status}": status for status in STATUSES}
    one = outputs_of(tmp_path, report_of(tmp_path, [Cell("torch2.7.1", results)]))
    table = load((one / "junit.xml").read_text())
    assert statuses(table) == results
    assert set(table.cases.ops) == {"fmod"}

    cells = [Cell("a", results), Cell("b", dict.fromkeys(results, "pass"))]
    two = outputs_of(tmp_path, report_of(tmp_path, cells))
    assert statuses(load((two / "junit.xml").read_text())) == {
        f"{cell.name}::{case}": status for cell in cells for case, status in cell.results.items()
    }


def test_one_file_twice_is_one_execution(tmp_path):
    for name in ("a.xml", "b.xml"):
        (tmp_path / name).write_text(suite(case()))
    sources = [("old", tmp_path / "a.xml"), ("new", tmp_path / "b.xml"), ("new", tmp_path / "a.xml")]
    report = build_report(import_junit(sources, tmp_path / "reports"))
    assert any("one execution" in gap for gap in report.verdict.gaps)
    assert [(c.info.device, c.counts, c.details) for c in report.table.columns] == [
        ("unknown", {"pass": 1}, {})
    ] * 2


def test_credentials_never_reach_the_run(load, tmp_path, monkeypatch):
    monkeypatch.setenv("INDEX_TOKEN", "s3cret-value")
    url = "https://me:hunter22@mirror.invalid/simple?key={}"
    failure = f'<failure message="{url}">s3cret-value</failure><rerun message="s3cret-value"/>'
    table = load(suite(case(failure, name=url.format("k1")), case(name=url.format("k2"))))
    assert sorted(statuses(table).values()) == ["fail", "pass"]
    stored = b"".join(path.read_bytes() for path in (tmp_path / "reports").rglob("*") if path.is_file())
    assert b"mirror.invalid" in stored
    assert not any(secret in stored for secret in (b"hunter22", b"s3cret-value", b"key=k"))
