"""Bisects a real bug over the published torch releases. `nox -s bisect` runs this file; it takes 15 GB of disk."""

import os
import subprocess

from helpers import Project

CASE = "mul/compile/float32/nonfinite+scalar=0"


def test_compiled_times_zero_starts_dropping_nan_at_2_8_0(tmp_path, torch_python):
    project = Project(tmp_path, '[[cell]]\ntorch = ["2.7.1", "2.10.0"]')
    project.run("init")
    project.run("run", "--profile=full", "--case", CASE)
    assert project.run("bisect", CASE).endswith("last good: torch2.7.1\nfirst bad: torch2.8.0\n")

    project.run("repro", CASE, "-o", "bug.py")
    (tmp_path / "suite").rename(tmp_path / "gone")
    bare = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    for version, code in (("2.7.1", 0), ("2.8.0", 1)):
        ran = subprocess.run(
            [torch_python(version), tmp_path / "bug.py"], env=bare, capture_output=True, check=False
        )
        assert (ran.returncode, ran.stdout.startswith(f"torch {version}".encode())) == (code, True), (
            ran.stderr
        )
