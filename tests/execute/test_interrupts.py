"""A run that is cut short keeps what it finished, leaves no process, and resumes."""

import resource
import signal
import time
from collections import Counter

import psutil
import pytest

from helpers import Project

MATRIX = 'suites = ["test_steps.py"]\n[[cell]]\ntorch = "2.10.0"\n'
STEPS = """
import ctypes, subprocess
from pathlib import Path
import pytest

@pytest.mark.parametrize("n", range(6))
def test_step(n):
    with open("ran", "a") as log:
        print(n, file=log)
    if n == 3 and not Path("go").exists():
        subprocess.Popen(["sleep", "600"])
        Path("stuck").touch()
        ctypes.PyDLL(None).sleep(600)
"""


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def stuck_run(tmp_path):
    project = Project(tmp_path, MATRIX)
    project.write("test_steps.py", STEPS)
    project.write("reports/latest/matrix.json", "an earlier run's")
    run = project.start("run", "--jobs", "1")
    wait_until(
        lambda: run.poll() is not None or ((tmp_path / "stuck").exists() and len(project.results()) == 3)
    )
    assert run.poll() is None, run.communicate()[0]
    return project, run


@pytest.mark.parametrize(
    "number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name
)
def test_a_signal_loses_nothing_and_resume_runs_only_the_rest(tmp_path, number):
    project, run = stuck_run(tmp_path)
    assert "still going" in project.run("run", "--resume", code=2)
    family = psutil.Process(run.pid).children(recursive=True)
    assert "sleep" in [process.name() for process in family]
    run.send_signal(number)
    output = run.communicate()[0]
    wait_until(lambda: all(map(is_gone, family)))
    if number == signal.SIGKILL:
        assert not project.latest.exists()
    else:
        assert (run.returncode, "--resume" in output) == (3, True)

    project.run("gate", code=3)
    assert list(project.statuses().values()) == ["pass"] * 3 + ["missing"] * 3
    assert project.report["cells"][0]["state"] == "incomplete"

    (tmp_path / "go").touch()
    project.run("run", "--resume")
    assert list(project.statuses().values()) == ["pass"] * 6
    assert Counter((tmp_path / "ran").read_text().split()) == Counter("0123345")
    assert "every run here has finished" in project.run("run", "--resume", code=2)


def test_resume_refuses_a_changed_suite_or_stack(tmp_path):
    project, run = stuck_run(tmp_path)
    run.kill()
    run.communicate()
    project.write("test_steps.py", STEPS + "# edited")
    assert "the suite of torch2.10.0 has changed" in project.run("run", "--resume", code=2)
    project.write("test_steps.py", STEPS)
    project.write("matrix.toml", MATRIX + 'env = { A = "1" }')
    assert "the stack of torch2.10.0 has changed" in project.run("run", "--resume", code=2)
    assert len(project.results()) == 3


def test_a_journal_that_cannot_grow_stops_the_run_and_resumes(tmp_path, torch_python):
    """A file size limit refuses a write halfway through, as a full disk does, and needs no mount."""
    torch_python("2.10.0")
    # Python would keep bytecode that the limit had cut short.
    project = Project(
        tmp_path, MATRIX + 'env = { PYTHONDONTWRITEBYTECODE = "1" }', PYTHONDONTWRITEBYTECODE="1"
    )
    skips = "import pytest\n@pytest.mark.parametrize('n', range(200))\ndef test_a(n): pytest.skip('x' * 500)"
    project.write("test_steps.py", skips)
    output = project.run(
        "run", code=3, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, 40_000))
    )
    assert "File too large" in output and "--resume" in output
    assert 0 < len(project.results()) < 200
    project.run("run", "--resume")
    assert list(project.statuses().values()) == ["skipped"] * 200


def test_two_runs_in_one_folder_keep_apart(tmp_path):
    project = Project(tmp_path, MATRIX)
    project.write("test_steps.py", "def test_a(): pass\ndef test_b(): assert False")
    runs = [project.start("run", "--case", f"*test_{name}") for name in "ab"]
    assert [(run.communicate(), run.returncode)[1] for run in runs] == [0, 0]
    assert project.statuses() in ({"test_steps.py::test_a": "pass"}, {"test_steps.py::test_b": "fail"})
    found = []
    for folder in (tmp_path / "reports" / "runs").iterdir():
        project.run("report", folder.name)
        found += project.statuses().values()
    assert sorted(found) == ["fail", "pass"]
