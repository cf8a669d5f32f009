"""Users' own Ascend tests: on the stand-in, with no NPU, and rehearsed on the CPU."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
import standin

from helpers import Project

OWN = Path(__file__).parent / "fixtures" / "users"


def add_tests(project, *files):
    (project.path / "tests").mkdir(exist_ok=True)
    for file in files:
        shutil.copy(file, project.path / "tests")


def upstream(shared, names):
    return [shared / "upstream-tests" / f"test_{name}.py" for name in names.split()]


def assert_named_statuses(results, count):
    assert len(results) == count
    assert {case: result.status for case, result in results.items()} == {
        case: case.rpartition("_")[2] for case in results
    }


def by_file(results):
    return Counter((Path(case.partition("::")[0]).stem, result.status) for case, result in results.items())


def cpu_project(folder, python, suites=("tests",)):
    matrix = (
        f'device = "cpu"\nsuites = {json.dumps(suites)}\n[[cell]]\nname = "cpu"\ninterpreter = "{python}"\n'
    )
    return Project(folder, matrix, PYTHONDONTWRITEBYTECODE="")


def test_ascend_tests_earn_their_statuses_on_an_npu(npu_python, tmp_path):
    cann = standin.install(tmp_path / "cann", "9.0.0", npu_python, atb=True, missing=["Aminmax"], devices=3)
    project = standin.project(
        tmp_path / "project", cann, suites=["tests"], ASCEND_RT_VISIBLE_DEVICES="2", SET_NPU_DEVICE="2"
    )
    add_tests(project, OWN / "test_on_npu.py")
    project.run("run")
    results = project.results()
    assert_named_statuses(results, 17)
    named = {case.rpartition("::")[2]: result for case, result in results.items()}
    assert "aclnnMul" in named["test_product_pass"].kernels
    assert "kept the base format" in named["test_private_format_pass"].message
    assert "profiler of its own" in named["test_own_profiler_pass"].message


def test_upstream_vdot_fmod_and_equal_pass_unmodified(shared, npu_python, tmp_path):
    cann = standin.install(tmp_path / "cann", "9.0.0", npu_python, atb=True)
    project = standin.project(tmp_path / "project", cann, suites=["tests"])
    add_tests(project, *upstream(shared, "vdot fmod equal"))
    project.run("run")
    passes = {"test_vdot": 5, "test_fmod": 4, "test_equal": 3}
    assert by_file(project.results()) == {(file, "pass"): count for file, count in passes.items()}


def test_upstream_vdot_and_fmod_fail_on_a_wrong_kernel(shared, npu_python, tmp_path):
    cann = standin.install(tmp_path / "cann", "9.0.0", npu_python, wrong=["Dot", "Fmod"])
    project = standin.project(tmp_path / "project", cann, suites=["tests"])
    add_tests(project, *upstream(shared, "vdot fmod"))
    # Each failure is confirmed in a fresh process, so one test of each file has to do.
    project.run("run", "--case", "*::test_vdot_float32", "--case", "*::test_fmod_shape_format_fp32")
    assert by_file(project.results()) == {("test_vdot", "fail"): 1, ("test_fmod", "fail"): 1}


@pytest.mark.parametrize("torch_npu", [None, "2.10.0.post4"])
def test_without_an_npu_they_are_skipped_with_that_reason(torch_python, torch_npu, tmp_path):
    project = cpu_project(tmp_path, torch_python("2.10.0", torch_npu), ["tests", "more"])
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
        "tests/beside/test_own.py::test_helper": "pass",
        "tests/test_mixed.py::test_portable": "pass",
        "tests/test_mixed.py::test_other_import": "error",
    }


def test_a_rehearsal_is_labelled_and_can_fail(torch_python, tmp_path):
    project = cpu_project(tmp_path, torch_python("2.10.0"))
    add_tests(project, OWN / "test_rehearsed.py")
    assert "--npu-as-cpu" in project.run("run", "--npu-as-cpu")
    results = project.results()
    assert_named_statuses(results, 7)
    assert results["tests/test_rehearsed.py::TestCompiled::test_inductor_pass"].kernels == (
        "inductor:generated",
    )


def test_upstream_files_pass_in_a_rehearsal_really_compiled(shared, npu_python, tmp_path):
    project = cpu_project(tmp_path, npu_python)
    add_tests(project, *upstream(shared, "pow clamp vdot fmod equal"))
    project.run("run", "--npu-as-cpu")
    results = project.results()
    passes = {"test_pow": 12, "test_clamp": 32, "test_vdot": 5, "test_fmod": 4}
    assert by_file(results) == {("test_equal", "skipped"): 3, **{(f, "pass"): n for f, n in passes.items()}}
    compiled = {case: result for case, result in results.items() if result.kernels == ("inductor:generated",)}
    assert by_file(compiled) == {("test_pow", "pass"): 12, ("test_clamp", "pass"): 32}
