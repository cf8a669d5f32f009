"""The engine and the catalogue under real torch builds."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import CACHE, REPOSITORY, cell_environ
from opmatrix.inspection.stubs import write_stubs

FIXTURES = Path(__file__).parent / "fixtures"
VERSIONS = {"2.7.1": "2.7.1.post2", "2.10.0": "2.10.0.post4"}


def call(python, *arguments, cwd=FIXTURES, code=0, **variables):
    environ = cell_environ() | {"TORCHINDUCTOR_CACHE_DIR": str(CACHE / "test-ops-inductor"), **variables}
    done = subprocess.run(
        [python, *arguments], cwd=cwd, env=environ, capture_output=True, text=True, check=False
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


def pytest_in(python, *arguments, **options):
    return call(python, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments, **options)


@pytest.fixture(scope="module")
def python(torch_python):
    return torch_python("2.10.0", VERSIONS["2.10.0"])


def test_the_engine_passes_its_checks_with_the_same_inputs_on_both_versions(torch_python, tmp_path):
    hashes = []
    for version, torch_npu in VERSIONS.items():
        python, folder = torch_python(version, torch_npu), tmp_path / version
        write_stubs(next(python.parent.parent.glob("lib/*/site-packages")), folder)
        variables = {"LD_LIBRARY_PATH": str(folder), "HASHES": str(folder / "hashes.json")}
        pytest_in(
            python,
            "--noconftest",
            "-c",
            "/dev/null",
            "--tb=short",
            "--disable-warnings",
            "in_cell.py",
            **variables,
        )
        hashes.append(json.loads((folder / "hashes.json").read_text()))
    assert len(hashes[0]) > 1000
    assert hashes[0] == hashes[1]


def test_input_bytes_are_pinned_on_numpy_1_and_2(python):
    # A change here makes stored runs incomparable with new ones.
    assert call(python, "digests.py") == call(sys.executable, "digests.py") == "2659e5f34608b19f\n"


def test_plain_pytest_runs_the_template_suite_and_refuses_a_second_declaration(python, tmp_path):
    shutil.copytree(REPOSITORY / "src/opmatrix/templates/suite", tmp_path / "suite")
    (tmp_path / "suite/ops_twice.py").write_text(
        'from opmatrix_cell.ops import elementwise\nelementwise("clamp", "torch.neg(x)", abs)'
    )
    selection = "(squared_relu or clamp/eager) and not compile"
    output = pytest_in(
        python, "suite", "-k", selection, "--continue-on-collection-errors", cwd=tmp_path, code=1
    )
    assert "clamp is declared twice" in output
    assert "FAILED suite/ops_catalogue.py::clamp/eager" in output
    assert "torch.clamp(x, min=float('nan'))" in output
    assert "1 failed, 2 passed" in output
