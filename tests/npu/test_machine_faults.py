"""Faults of the machine are retried once and then `missing`. They are never held against an operator."""

import standin


def test_a_fault_that_passes_is_forgiven_and_one_that_stays_is_missing(npu_python, tmp_path):
    cann = standin.install(
        tmp_path / "cann",
        "9.0.0",
        npu_python,
        hardware_fault={"Sqrt": "once"},
        out_of_memory={"Dot": "always"},
    )
    project = standin.project(tmp_path / "project", cann)
    project.run("run", "--op", "sqrt", "--op", "vdot", code=3)
    tries = {case: [each.status for each in result.attempts] for case, result in project.results().items()}
    assert tries == {
        "sqrt/eager/float32/ordinary": ["missing", "pass"],
        "vdot/eager/float32/ordinary": ["missing", "missing"],
    }
    assert project.report["cells"][0]["state"] == "incomplete"
