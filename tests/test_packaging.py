"""opmatrix installed outside the checkout."""

import shutil
import subprocess
import sys
import tomllib

import nox.project
import pytest
from uv import find_uv_bin

from helpers import REPOSITORY, Project


def call(*command, **options):
    subprocess.run(list(map(str, command)), check=True, **options)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_init_then_run_from_an_installed_copy(tmp_path, source):
    copy, venv, uv = tmp_path / "copy", tmp_path / "venv", find_uv_bin()
    for name in ("src", "suite"):
        shutil.copytree(
            REPOSITORY / name, copy / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(REPOSITORY / name, copy)
    if source == "wheel":
        call(uv, "build", "--quiet", cwd=copy)
        (target,) = copy.glob("dist/*.whl")
    else:
        for command in ("init -q", "add .", "-c user.name=test -c user.email=test@localhost commit -qm copy"):
            call("git", *command.split(), cwd=copy)
        target = f"git+{copy.as_uri()}"
    call(uv, "venv", "--quiet", "--python", sys.executable, venv)
    call(uv, "pip", "install", "--quiet", "--python", venv, target)
    shutil.rmtree(copy)

    project = Project(tmp_path / "lab", '[[cell]]\ntorch = "2.10.0"')
    project.environ.pop("PYTHONPATH", None)
    project.environ["PATH"] = f"{venv / 'bin'}:{project.environ['PATH']}"
    options = {"cwd": project.path, "env": project.environ}
    call(venv / "bin/opmatrix", "init", **options)
    assert (project.path / "matrix.toml").read_text() == '[[cell]]\ntorch = "2.10.0"'
    command = ["opmatrix", "run"] if source == "wheel" else ["nox", "-s", "matrix", "--"]
    call(*command, "--op", "vdot", "--op", "squared_relu", "--mode", "eager", **options)
    assert {case.partition("/")[0] for case, status in project.statuses().items() if status == "pass"} == {
        "vdot",
        "squared_relu",
    }


def test_the_noxfile_asks_for_the_projects_dependencies():
    declared = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
    assert nox.project.load_toml(REPOSITORY / "noxfile.py")["dependencies"] == declared
