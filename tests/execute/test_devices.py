"""Several NPUs on one host, with the real torch_npu on the stand-in runtime."""

import asyncio
from itertools import pairwise

import pytest
import standin

from opmatrix.errors import BrokenCellError
from opmatrix.execute.slots import Slots, usable_cores, visible_devices

NOTES_ITS_SIBLINGS = """
import os, pathlib

def test_it():
    own, supervisor = str(os.getpid()), os.getppid()
    children = pathlib.Path(f"/proc/{supervisor}/task/{supervisor}/children").read_text().split()
    print(own, *(child for child in children if child != own), file=open("seen", "a"), flush=True)
"""


def test_the_visible_devices_share_the_work_and_a_bad_one_is_retired(tmp_path, torch_python):
    python = torch_python("2.10.0", "2.10.0.post4")
    cann = standin.install(
        tmp_path / "cann", "9.0.0", python, devices=4, sleep=0.03, bad_device=1, good_for=30
    )
    project = standin.project(
        tmp_path / "lab",
        cann,
        suites=["logged"],
        ASCEND_RT_VISIBLE_DEVICES="1,2,3",
        CASE_LOG=str(tmp_path / "log"),
        OPERATORS="24",
    )
    project.write("logged/ops_logged.py", standin.SUITE.with_name("ops_logged.py").read_text())
    assert "NPU 1 is retired" in project.run("run")
    assert set(project.statuses().values()) == {"pass"}
    assert list(project.newest_run.cell("cann9.0.0").read_info().retired_devices) == ["1"]
    spans = sorted(
        (d, float(began), float(ended)) for d, _, began, ended in map(str.split, (tmp_path / "log").open())
    )
    assert {device for device, _, _ in spans} == {"1", "2", "3"}
    assert all(ended <= began for (one, _, ended), (other, began, _) in pairwise(spans) if one == other)


@pytest.mark.skipif(usable_cores() < 2, reason="it takes a core that serves no device")
def test_the_next_worker_starts_while_this_one_runs_and_none_is_wasted(tmp_path, torch_python):
    cann = standin.install(tmp_path / "cann", "9.0.0", torch_python("2.10.0", "2.10.0.post4"))
    project = standin.project(tmp_path / "lab", cann, suites=["tests"])
    for name in "ab":
        project.write(f"tests/test_{name}.py", NOTES_ITS_SIBLINGS)
    project.run("run")
    first, second = (line.split() for line in (project.path / "seen").read_text().splitlines())
    assert second[0] != first[0] and second[0] in first[1:]
    assert second[1:] == []


def test_two_runs_on_one_host_never_hold_the_same_device(tmp_path, monkeypatch):
    monkeypatch.setenv("OPMATRIX_LOCKS", str(tmp_path))

    async def take(slots):
        async with asyncio.timeout(0.3), slots.take(["0", "1"]) as device:
            return device

    async def contend():
        ours, theirs = Slots(None, print), Slots(None, print)
        async with ours.take(["0"]):
            assert await take(theirs) == "1"
            async with ours.take(["1"]):
                with pytest.raises(TimeoutError):
                    await take(theirs)
        assert await take(theirs) == "0"

    asyncio.run(contend())


def test_a_device_list_that_cann_would_cut_short_is_refused():
    with pytest.raises(BrokenCellError, match="ids and commas only"):
        visible_devices({"ASCEND_RT_VISIBLE_DEVICES": "0, 1"}, 1)
