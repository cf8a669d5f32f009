"""`nox -s matrix` on stand-in CANN installs: a good one, one with four faults, and one with no operators."""

import re
import shutil
from xml.etree import ElementTree

import pytest
import standin

from helpers import REPOSITORY

pytestmark = pytest.mark.xdist_group("npu-pair")
GOOD, FAULTY, BARE = "cann8.3.RC1", "cann9.0.0", "cann8.5.0"
PLANTED = {
    "vdot/eager/float32/ordinary": "fail",
    "aminmax/eager/float32/ordinary": "unsupported",
    "neg/eager/int32/ordinary": "unsupported",
    "neg/eager/int32/transposed": "unsupported",
    "sqrt/eager/float32/ordinary": "error",
}


@pytest.fixture(scope="module")
def project(npu_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    faults = {"wrong": ["Dot"], "missing": ["Aminmax"], "refused": {"Neg": "INT32"}, "queued": ["Sqrt"]}
    project = standin.project(
        folder / "project",
        standin.install(folder / "good", "8.3.RC1", npu_python),
        standin.install(folder / "faulty", "9.0.0", npu_python, **faults),
        standin.install(folder / "bare", "8.5.0", npu_python, operators=False),
    )
    shutil.copy(REPOSITORY / "src/opmatrix/templates/noxfile.py", project.path)
    project.output = project.run("-s", "matrix", module="nox", code=3)
    project.first_report = project.report
    return project


def gate(project):
    """Its output, and by operator the findings that block. It exits 3, since nothing ran on an NPU."""
    output = project.run("gate", "--baseline", GOOD, "--candidate", FAULTY, code=3)
    cases = ElementTree.parse(project.latest / "gate.xml").iterfind(".//testcase[failure]")
    return output, {case.get("classname").rpartition(".")[2]: case.find("failure").text for case in cases}


def test_the_good_install_passes_all_that_does_not_fall_back(project):
    by_case = project.statuses(GOOD)
    fallen = {case for case in by_case if case.startswith(("special.bessel_j0/", "sinc/"))}
    assert len(fallen) == 8 and len(by_case) > 40
    assert by_case == {case: "fallback" if case in fallen else "pass" for case in by_case}


def test_exactly_the_planted_faults_show(project):
    assert project.statuses(FAULTY) == project.statuses(GOOD) | PLANTED
    changes = project.first_report["changes"]
    assert {(c["kind"], c["case"], c["from"], c["to"], c["after"]) for c in changes} == {
        ("regression", case, GOOD, FAULTY, status) for case, status in PLANTED.items()
    }


def test_the_queued_error_is_confirmed_and_keeps_its_plog(project):
    result = project.results(FAULTY)["sqrt/eager/float32/ordinary"]
    assert result.message.startswith("a core raised an exception: aclnnSqrt")
    assert "plog:\n[ERROR]" in result.message
    assert [attempt.status for attempt in result.attempts] == ["error", "error"]


def test_a_cann_with_no_operator_package_is_one_broken_cell(project):
    states = {cell["name"]: cell["state"] for cell in project.first_report["cells"]}
    assert states == {GOOD: "complete", FAULTY: "complete", BARE: "broken"}
    assert "operator package" in project.output
    assert not project.results(BARE)


def test_a_stand_in_is_named_and_never_qualifies(project):
    assert "a stand-in runtime, not an NPU" in project.output
    assert project.first_report["verdict"]["state"] == "incomplete"
    loaded = project.newest_run.cell(GOOD).read_info().loaded
    assert (loaded.stand_in, loaded.cann_files, loaded.cann_runtime) == (True, "8.3.RC1", "8.3.RC1")


def test_the_gate_blames_cann_and_a_waiver_clears_one_fault(project):
    output, findings = gate(project)
    assert findings.keys() == {"vdot", "aminmax", "neg", "sqrt"}
    assert all(
        "CANN 8.3.RC1 → 9.0.0" in text and "differ in nothing else" in text for text in findings.values()
    )

    offered = re.search(r'\[\[waiver]]\ncase = "neg/.*?\nreason = .*?\n', output, re.S)[0]
    project.write("matrix.toml", (project.path / "matrix.toml").read_text() + offered)
    assert gate(project)[1].keys() == {"vdot", "aminmax", "sqrt"}
