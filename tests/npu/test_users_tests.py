"""Users' own Ascend tests: on the stand-in, with no NPU, and rehearsed on the CPU.

Each fresh NPU worker takes seconds, so the upstream files join our own files' runs where they are at hand.
"""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
import standin

from helpers import Project

OWN = Path(__file__).parent / "fixtures" / "users"
on_sound_cann, on_faulty_cann, in_rehearsal = map(
    pytest.mark.xdist_group, ("npu-sound", "npu-faulty", "npu-cpu")
)


def add_tests(project, config, own, upstream):
    shared = config.getoption("--shared")
    theirs = [shared / "upstream-tests" / f"test_{name}.py" for name in upstream.split()] if shared else []
    (project.path / "tests").mkdir()
    for file in (OWN / f"test_{own}.py", *theirs):
        shutil.copy(file, project.path / "tests")


def cpu_project(folder, python, suites=("tests",)):
    matrix = (
        f'device = "cpu"\nsuites = {json.dumps(suites)}\n[[cell]]\nname = "cpu"\ninterpreter = "{python}"\n'
    )
    return Project(folder, matrix)


def of_file(project, name):
    """By test name."""
    prefix = f"tests/test_{name}.py::"
    return {
        case.rpartition("::")[2]: each for case, each in project.results().items() if case.startswith(prefix)
    }


def counts(project, names):
    return {
        name: Counter(result.status for result in of_file(project, name).values()) for name in names.split()
    }


def assert_named_statuses(results, count):
    assert len(results) == count
    assert {name: result.status for name, result in results.items()} == {
        name: name.rpartition("_")[2] for name in results
    }


@pytest.fixture(scope="module")
def sound(npu_python, tmp_path_factory, pytestconfig):
    folder = tmp_path_factory.mktemp("sound")
    cann = standin.install(folder / "cann", "9.0.0", npu_python, atb=True, missing=["Aminmax"], devices=3)
    project = standin.project(
        folder / "project", cann, suites=["tests"], ASCEND_RT_VISIBLE_DEVICES="2", SET_NPU_DEVICE="2"
    )
    add_tests(project, pytestconfig, "on_npu", "vdot fmod equal")
    project.run("run")
    return project


@on_sound_cann
def test_ascend_tests_earn_their_statuses_on_an_npu(sound):
    results = of_file(sound, "on_npu")
    assert_named_statuses(results, 21)
    assert "aclnnMul" in results["test_product_pass"].kernels
    assert "turned private formats off" in results["test_formats_that_it_turned_off_pass"].message
    assert "passes by default" in results["test_wrong_only_in_the_format_that_it_asks_for_fail"].message
    assert "profiler of its own" in results["test_own_profiler_pass"].message


@on_sound_cann
def test_upstream_vdot_fmod_and_equal_pass_unmodified(shared, sound):
    assert counts(sound, "vdot fmod equal") == {
        "vdot": {"pass": 5},
        "fmod": {"pass": 4},
        "equal": {"pass": 3},
    }
    # Only a private format takes this path, and this release has those off by default.
    assert "legacy:Mod" in of_file(sound, "fmod")["test_fmod_shape_format_fp32"].kernels


@pytest.fixture(scope="module")
def faulty(npu_python, tmp_path_factory, pytestconfig):
    folder = tmp_path_factory.mktemp("faulty")
    faults = {
        "wrong": ["Dot", "Fmod"],
        "hardware_fault": {"Sqrt": "once"},
        "out_of_memory": {"Exp": "always"},
    }
    cann = standin.install(folder / "cann", "9.0.0", npu_python, **faults)
    project = standin.project(folder / "project", cann, suites=["tests"])
    add_tests(project, pytestconfig, "machine", "vdot fmod")
    # Each failure is confirmed in a fresh process, so one test of each upstream file has to do.
    chosen = ("*test_machine.py::*", "*::test_vdot_float32", "*::test_fmod_shape_format_fp32")
    project.run("run", *(f"--case={glob}" for glob in chosen), code=3)
    return project


@on_faulty_cann
def test_a_fault_of_the_machine_is_retried_once_and_then_missing(faulty):
    tries = {name: [each.status for each in r.attempts] for name, r in of_file(faulty, "machine").items()}
    assert tries == {"test_hardware_fault": ["missing", "pass"], "test_out_of_memory": ["missing", "missing"]}
    assert faulty.report["cells"][0]["state"] == "incomplete"


@on_faulty_cann
def test_upstream_vdot_and_fmod_fail_on_a_wrong_kernel(shared, faulty):
    assert counts(faulty, "vdot fmod") == {"vdot": {"fail": 1}, "fmod": {"fail": 1}}


@pytest.mark.parametrize("torch_npu", [None, "2.10.0.post4"])
def test_without_an_npu_they_are_skipped_with_that_reason(torch_python, torch_npu, tmp_path):
    project = cpu_project(tmp_path, torch_python("2.10.0", torch_npu), ["tests", "more", "old/test_named.py"])
    project.write("old/test_named.py", "def test_a(): pass")
    project.write("old/test_sibling.py", "def test_not_in_suites(): pass")
    project.write("tests/test_imports.py", "from torch_npu.testing.testcase import TestCase")
    project.write("tests/test_harness.py", "import op_test")
    project.write("tests/nested/conftest.py", "import torch_npu")
    project.write("tests/nested/test_nested.py", "def test_a(): pass")
    project.write("more/conftest.py", "import torch_npu")
    project.write("more/test_more.py", "def test_a(): pass")
    project.write("tests/beside/__init__.py", "")
    project.write("tests/beside/testutils.py", "OURS = False")
    project.write(
        "tests/beside/test_own.py", "import testutils\ndef test_helper(): assert not testutils.OURS"
    )
    project.write(
        "tests/test_mixed.py",
        """
        import torch
        try:
            import torch_npu
        except ImportError:
            torch_npu = None

        def test_portable(): assert torch_npu is None
        def test_method(): torch.ones(1).npu()
        def test_device(): torch.ones(1, device="npu")
        def test_module(): torch.npu.synchronize()
        def test_other_import(): import torch_npu_lookalike
        """,
    )
    project.run("run")
    results = project.results()
    skipped = {case for case, result in results.items() if result.message.startswith("needs an NPU")}
    assert skipped == {
        *("tests/test_imports.py", "tests/test_harness.py", "tests/nested", "more"),
        *(f"tests/test_mixed.py::test_{name}" for name in ("method", "device", "module")),
    }
    assert {case: result.status for case, result in results.items()} == {
        **dict.fromkeys(skipped, "skipped"),
        "old/test_named.py::test_a": "pass",
        "tests/beside/test_own.py::test_helper": "pass",
        "tests/test_mixed.py::test_portable": "pass",
        "tests/test_mixed.py::test_other_import": "error",
    }


@pytest.fixture(scope="module")
def rehearsed(npu_python, tmp_path_factory, pytestconfig):
    project = cpu_project(tmp_path_factory.mktemp("rehearsed"), npu_python)
    add_tests(project, pytestconfig, "rehearsed", "pow clamp vdot fmod equal")
    project.output = project.run("run", "--npu-as-cpu")
    return project


@in_rehearsal
def test_a_rehearsal_is_labelled_and_can_fail(rehearsed):
    assert "--npu-as-cpu" in rehearsed.output
    results = of_file(rehearsed, "rehearsed")
    assert_named_statuses(results, 7)
    assert results["test_inductor_pass"].kernels == ("inductor:generated",)


@in_rehearsal
def test_upstream_files_pass_in_a_rehearsal_really_compiled(shared, rehearsed):
    assert counts(rehearsed, "pow clamp vdot fmod equal") == {
        "pow": {"pass": 12},
        "clamp": {"pass": 32},
        "vdot": {"pass": 5},
        "fmod": {"pass": 4},
        "equal": {"skipped": 3},
    }
    compiled = [*of_file(rehearsed, "pow").values(), *of_file(rehearsed, "clamp").values()]
    assert {result.kernels for result in compiled} == {("inductor:generated",)}
