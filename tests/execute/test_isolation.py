"""Each fault in a real process. One run holds them all, as a user's would."""

from pathlib import Path

import psutil
import pytest

from helpers import Project

pytestmark = pytest.mark.xdist_group("isolation")

MATRIX = """
suites = ["tests", "suite"]
timeout = 4
startup_timeout = 40
memory_gb = 1.5
modes = ["eager"]
env = { LAB_TOKEN = "hunter2-hunter2" }
[[cell]]
torch = "2.10.0"
"""
FAULTS = """
import ctypes, os, signal, subprocess, sys, threading, time, unittest
from pathlib import Path
import pytest, torch

def test_first(): pass
def test_segfault():
    os.write(2, b"native last words")
    ctypes.string_at(0)
def test_abort():
    os.write(2, b"what(): the cause\\n" + b"frame #1: <unknown function> + 0x1a307b7\\n" * 300)
    os.abort()
def test_sigfpe(): os.kill(os.getpid(), signal.SIGFPE)
def test_sigkill(): os.kill(os.getpid(), signal.SIGKILL)
def test_exit_zero(): os._exit(0)
def test_hang_holding_the_gil(): ctypes.PyDLL(None).sleep(600); ctypes.PyDLL(None).sleep(600)
def test_memory():
    hoard = [torch.ones(1 << 26) for _ in range(8)]
    time.sleep(60)
def test_crash_with_a_child():
    child = os.fork()
    if not child:
        time.sleep(600)
    Path("child.pid").write_text(str(child))
    os.abort()
def test_pytest_exit(): pytest.exit("bye", returncode=0)
def in_a_thread(check):
    thread = threading.Thread(target=check)
    thread.start()
    thread.join()
def test_wrong_in_a_thread(): in_a_thread(test_wrong)
def test_wrong_in_a_thread_left_running(): threading.Timer(0.3, test_wrong).start()
def test_leaves_a_daemon():
    daemon = threading.Timer(0.2, test_wrong)
    daemon.daemon = True
    daemon.start()
def test_while_that_daemon_dies(): time.sleep(0.5)
@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_thread_meant_to_die(): in_a_thread(test_wrong)
def test_wrong(): assert 1 + 1 == 3
def test_raises(): raise KeyError("k \\ud800 \\x00")
def test_declined(): torch.ones(2).bitwise_not()
def test_skipped(): pytest.skip("not here")
@pytest.mark.xfail(reason="known")
def test_xfail(): assert False
@pytest.fixture
def bad_teardown():
    yield
    raise OSError("teardown")
def test_teardown(bad_teardown): pass
def test_flaky():
    seen = Path("flaky.seen").exists()
    Path("flaky.seen").touch()
    assert seen
def test_leaks(): raise RuntimeError(os.environ["LAB_TOKEN"] + " http://me:pass123@127.0.0.1/x")
class TestSub(unittest.TestCase):
    def test_subtests(self):
        for n in range(3):
            with self.subTest(n=n):
                self.assertNotEqual(n, 1)
    def test_skips_all(self):
        with self.subTest():
            self.skipTest("none apply")
def test_last(): pass
"""
CRASHES = """
import os, pytest
@pytest.mark.parametrize("n", range(40))
def test_many(n):
    if n % 4:
        os.abort()
"""
POISON = """
import pytest, torch
STATE = {"ok": True}
def test_drops_later_kernels(): torch.add = lambda a, b: torch.zeros_like(a)
def test_fails_and_spoils_the_module():
    STATE["ok"] = False
    assert False
@pytest.mark.parametrize("n", range(3))
def test_innocent(n):
    assert STATE["ok"] and torch.add(torch.ones(1), torch.ones(1)).item() == 2
"""
FIXTURES = """
from pathlib import Path
import os, pytest
@pytest.fixture(scope="module")
def server():
    Path(f"server-{os.getpid()}").touch()
    yield
    Path(f"server-{os.getpid()}").unlink()
def test_fails(server, tmp_path):
    Path("scratch").write_text(str(tmp_path))
    assert False
def test_passes(server): pass
"""
ONCE = """
from pathlib import Path
import pytest
@pytest.mark.parametrize("n", range(5))
def test_once(n):
    marker = Path(f"once{n}")
    seen = marker.exists()
    marker.touch()
    assert seen
"""
NO_CASES = """
from opmatrix_cell.ops import elementwise
elementwise("none", "-x", None, without=["*"])
"""
# The length of x picks the victim among an operator's cases.
OPERATORS = """
import ctypes
import numpy as np
import torch
from opmatrix_cell.ops import Variant, elementwise

def crashes(x):
    return ctypes.string_at(0) if len(x) == 3 else x.neg()
def poisons(x):
    if len(x) == 3:
        torch.add, torch.spoilt = lambda a, b: torch.zeros_like(a), True
        return x.neg()
    return x * 0 if hasattr(torch, "spoilt") else x.neg()

torch.crashes, torch.poisons = crashes, poisons
variants = [Variant(f"n{n}", shapes=((n,),)) for n in range(1, 101)]
for name in ("crashes", "poisons"):
    elementwise(name, f"torch.{name}(x)", np.negative, dtypes=("float32",), modes="", variants=variants)
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("isolation"), MATRIX)
    project.write("pytest.ini", "[pytest]\naddopts = -x")
    project.write("tests/test_faults.py", FAULTS)
    project.write("tests/test_crashes.py", CRASHES)
    project.write("tests/test_poison.py", POISON)
    project.write("tests/test_fixtures.py", FIXTURES)
    project.write("tests/test_once.py", ONCE)
    project.write("tests/test_import_error.py", "import no_such_module\ndef test_a(): pass")
    project.write("tests/test_import_crash.py", "import os\nos.abort()")
    project.write("tests/test_none.py", "@(lambda cls: None)\nclass TestLost:\n    def test_a(self): pass")
    project.write("tests/test_import_skip.py", "import pytest\npytest.importorskip('no_such_module')")
    project.write("tests/broken/conftest.py", "raise ValueError('bad conftest')")
    project.write("tests/broken/test_behind.py", "def test_a(): pass")
    project.write("suite/ops_faults.py", OPERATORS)
    project.write("suite/ops_a_crash.py", "import os\nos.abort()")
    project.write("suite/ops_empty.py", NO_CASES)
    project.write("suite/ops_error.py", "1 / 0")
    project.run("run", "--jobs", "2")
    return project


@pytest.fixture(scope="module")
def results(project):
    return project.results()


@pytest.mark.parametrize(
    ("name", "status", "words"),
    [
        ("test_first", "pass", []),
        ("test_segfault", "crash", ["SIGSEGV", "native last words", "in test_segfault"]),
        ("test_abort", "crash", ["SIGABRT", "what(): the cause", "in test_abort"]),
        ("test_sigfpe", "crash", ["SIGFPE"]),
        ("test_sigkill", "crash", ["SIGKILL"]),
        ("test_exit_zero", "crash", ["exited with status 0"]),
        ("test_hang_holding_the_gil", "timeout", ["4 s", "in test_hang_holding_the_gil"]),
        ("test_memory", "crash", ["out of memory", "in test_memory"]),
        ("test_crash_with_a_child", "crash", ["SIGABRT"]),
        ("test_pytest_exit", "crash", ["bye"]),
        ("test_wrong", "fail", ["assert (1 + 1) == 3"]),
        ("test_wrong_in_a_thread", "fail", ["in a thread of the test: AssertionError"]),
        ("test_wrong_in_a_thread_left_running", "fail", ["in a thread of the test"]),
        ("test_while_that_daemon_dies", "pass", []),
        ("test_thread_meant_to_die", "pass", []),
        ("test_raises", "error", ["KeyError"]),
        ("test_declined", "unsupported", ["not implemented for"]),
        ("test_skipped", "skipped", ["not here"]),
        ("test_xfail", "skipped", ["known"]),
        ("test_teardown", "error", ["OSError: teardown"]),
        ("test_flaky", "flaky", []),
        ("TestSub::test_subtests", "fail", ["1 == 1"]),
        ("TestSub::test_skips_all", "skipped", ["none apply"]),
        ("test_last", "pass", []),
    ],
)
def test_each_fault_costs_its_own_case_alone(results, name, status, words):
    result = results[f"tests/test_faults.py::{name}"]
    assert (result.status, [word for word in words if word not in result.message]) == (status, []), (
        result.message
    )


@pytest.mark.parametrize(
    ("file", "status", "word"),
    [
        ("tests/test_import_error.py", "error", "no_such_module"),
        ("tests/test_import_crash.py", "crash", "SIGABRT"),
        ("tests/test_import_skip.py", "skipped", "no_such_module"),
        ("tests/broken", "error", "bad conftest"),
        ("suite/ops_a_crash.py", "crash", "SIGABRT"),
        ("suite/ops_error.py", "error", "ZeroDivisionError"),
    ],
)
def test_a_file_that_cannot_be_collected_gets_the_status(results, file, status, word):
    assert (results[file].status, word in results[file].message) == (status, True)


def test_there_is_no_cap_on_crashes_and_the_first_few_speak_for_the_rest(results):
    many = [results[f"tests/test_crashes.py::test_many[{n}]"] for n in range(40)]
    assert [result.status for result in many] == ["pass", "crash", "crash", "crash"] * 10
    crashes = [result for result in many if result.status == "crash"]
    assert [(len(r.attempts), r.unconfirmed) for r in crashes] == [(2, False)] * 2 + [(0, True)] * 28


def test_when_the_first_few_do_not_repeat_all_are_run_again(results):
    once = [results[f"tests/test_once.py::test_once[{n}]"] for n in range(5)]
    assert [(r.status, [attempt.status for attempt in r.attempts]) for r in once] == [
        ("flaky", ["fail", "pass"])
    ] * 5


def test_a_poisoned_process_blames_the_cause_and_no_neighbour(results):
    poison = {case.partition("::")[2]: r.status for case, r in results.items() if "test_poison" in case}
    assert poison == {
        "test_drops_later_kernels": "error",
        "test_fails_and_spoils_the_module": "fail",
        **{f"test_innocent[{n}]": "pass" for n in range(3)},
    }


@pytest.mark.parametrize(("op", "status"), [("crashes", "crash"), ("poisons", "error")])
def test_the_operator_suite_is_isolated_alike(results, op, status):
    own = {case.rpartition("/")[2]: result for case, result in results.items() if case.startswith(f"{op}/")}
    assert len(own) == 100
    assert {variant: result.status for variant, result in own.items() if result.status != "pass"} == {
        "n3": status
    }
    assert own["n3"].inputs


def test_nothing_is_left_running_and_the_cell_is_complete(project):
    child = int((project.path / "child.pid").read_text())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE
    assert project.report["cells"][0]["state"] == "complete"


def test_a_worker_that_is_replaced_leaves_no_fixture_behind(project):
    assert list(project.path.glob("server-*")) == []
    assert not Path((project.path / "scratch").read_text()).exists()


def test_no_credential_reaches_the_reports(project, results):
    assert "***" in results["tests/test_faults.py::test_leaks"].message
    files = [path for path in (project.path / "reports").rglob("*") if path.is_file()]
    assert [
        path for path in files if b"hunter2" in path.read_bytes() or b"pass123" in path.read_bytes()
    ] == []


def test_an_operator_with_no_case_does_not_vanish(results):
    assert "none has no case" in results["suite/ops_empty.py"].message


def test_a_file_whose_tests_pytest_cannot_see_does_not_vanish(project, results):
    assert results["tests/test_none.py"].status == "skipped"
    assert "pytest finds no test: tests/test_none.py" in " ".join(project.report["verdict"]["not_covered"])
