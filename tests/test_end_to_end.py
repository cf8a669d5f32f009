"""The shipped matrix, with real torch and torch_npu wheels, through nox."""

import shutil

import junitparser
import pytest

from helpers import REPOSITORY, Project

OLD, TWIN, NEW = (
    "torch2.7.1-npu2.7.1.post2-cann8.5.0",
    "torch2.7.1-npu2.7.1.post2-cann9.0.0",
    "torch2.10.0-npu2.10.0.post4-cann9.1.0",
)
INT_MIN_BY_MINUS_ONE = "fmod/eager/int64/min+minus-one"
UPSTREAM_OPERATORS = ["pow", "clamp", "vdot", "fmod", "eq"]
together = pytest.mark.xdist_group("end to end")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("matrix"))
    project.run("init")
    shutil.copy(REPOSITORY / "matrix.toml", project.path)
    chosen = [f"--op={op}" for op in UPSTREAM_OPERATORS]
    project.output = project.run("-s", "matrix", "--", "--device", "cpu", *chosen, module="nox")
    return project


@together
def test_the_fmod_crash_of_2_7_1_is_found_and_costs_no_other_case(project):
    old, new = project.statuses(OLD), project.statuses(NEW)
    assert (old[INT_MIN_BY_MINUS_ONE], new[INT_MIN_BY_MINUS_ONE]) == ("crash", "pass")
    assert "SIGFPE" in project.results(OLD)[INT_MIN_BY_MINUS_ONE].message
    assert not {"missing", "absent", ""} & {*old.values(), *new.values()}
    assert {case.partition("/")[0] for case, status in new.items() if status == "pass"} == set(
        UPSTREAM_OPERATORS
    )
    fix = {
        "kind": "fix",
        "case": INT_MIN_BY_MINUS_ONE,
        "op": "fmod",
        "from": TWIN,
        "to": NEW,
        "before": "crash",
        "after": "pass",
    }
    assert any(fix.items() <= change.items() for change in project.report["changes"])


@together
def test_the_cells_are_real_and_cann_is_said_not_to_have_run(project):
    infos = [project.newest_run.cell(name).read_info() for name in (OLD, TWIN, NEW)]
    assert [info.loaded.torch.partition("+")[0] for info in infos] == ["2.7.1", "2.7.1", "2.10.0"]
    assert [info.packages["torch-npu"] for info in infos] == ["2.7.1.post2", "2.7.1.post2", "2.10.0.post4"]
    assert infos[0].execution == infos[1].execution != infos[2].execution
    for text in (
        project.output,
        *((project.latest / name).read_text() for name in ("matrix.md", "matrix.json", "junit.xml")),
    ):
        assert "CANN was not exercised" in text
    assert "\x1b" not in project.output


@together
def test_compile_cases_name_what_inductor_made_of_them(project):
    compiled = [result for case, result in project.results(OLD).items() if "/compile/" in case]
    assert {result.case.partition("/")[0] for result in compiled if result.status == "pass"} >= {
        "pow",
        "clamp",
    }
    assert all(result.kernels for result in compiled if result.status == "pass")


@together
def test_the_merged_junit_has_every_case_of_every_cell(project):
    suites = list(junitparser.JUnitXml.fromfile(str(project.latest / "junit.xml")))
    assert [(suite.name, len(list(suite))) for suite in suites] == [
        (name, len(project.statuses())) for name in (OLD, TWIN, NEW)
    ]


@together
def test_nox_lists_a_session_per_cell(project):
    listing = project.run("-l", module="nox")
    assert all(f"cell({name})" in listing for name in (OLD, TWIN, NEW))


def test_a_broken_cell_stops_no_other_and_nox_keeps_our_exit_codes(tmp_path):
    project = Project(tmp_path)
    project.run("init")
    project.write(
        "test_mine.py", "import os\ndef test_a(): pass\ndef test_b(): assert 'BREAK' not in os.environ"
    )
    cell = '[[cell]]\nname = "{}"\ntorch = "2.10.0"\n'.format
    matrix = 'suites = ["test_mine.py"]\n' + cell("a") + cell("b") + 'env = { BREAK = "1" }\n'
    project.write("matrix.toml", matrix)
    project.run("-s", "qualify", module="nox", code=1)
    assert project.report["verdict"]["state"] == "regressed"

    project.write("matrix.toml", f'baseline = "{project.newest_run.path.name}:a"\n{matrix}')
    project.run("-s", "qualify", module="nox", code=1)
    assert project.newest_run.read_info().cells == ["b"]

    project.write("matrix.toml", matrix + 'python = "3.99"')
    project.run("-s", "matrix", module="nox", code=3)
    assert [(cell["state"], cell["counts"].get("pass", 0)) for cell in project.report["cells"]] == [
        ("complete", 2),
        ("broken", 0),
    ]
    assert project.report["changes"] == []

    project.write("matrix.toml", matrix + "torhc = 1")
    assert "Did you mean 'torch'" in project.run("-s", "matrix", module="nox", code=2)


def test_with_no_compiler_compile_cases_are_skipped_and_the_gate_refuses(tmp_path):
    cells = '[[cell]]\ntorch = "2.10.0"\n[[cell]]\nname = "b"\ntorch = "2.10.0"\nenv = { A = "1" }'
    project = Project(tmp_path, cells, CXX="no-such-compiler")
    project.run("init")
    (tmp_path / "suite" / "ops_catalogue.py").unlink()
    project.run("run")
    compiled = [result for case, result in project.results().items() if "/compile/" in case]
    assert {(result.status, result.message[:15]) for result in compiled} == {("skipped", "no C++ compiler")}
    # Two executions of one stack: any change would be a false alarm.
    assert project.report["changes"] == []
    assert "No compile case passed" in project.run("gate", code=3)


def test_a_run_that_selects_nothing_is_not_green(tmp_path):
    project = Project(tmp_path, '[[cell]]\ntorch = "2.10.0"')
    project.run("init")
    assert "--op fmdo selected no case" in project.run("run", "--op", "fmdo", code=3)
