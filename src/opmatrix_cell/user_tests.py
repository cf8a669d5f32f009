"""Runs a user's own pytest test, with its fixtures and plugins, and reduces its reports to one result."""

from __future__ import annotations

import random
import sys
import zlib
from typing import Any, NamedTuple

import numpy as np
import pytest
import torch

from opmatrix_cell.devices import Device, Observation
from opmatrix_cell.npu import formats
from opmatrix_cell.npu.signatures import Declined
from opmatrix_cell.npu.user_files import lacks_npu
from opmatrix_cell.ops.compiled import GENERATED
from opmatrix_cell.records import RIGHT, Result, Status
from opmatrix_cell.threads import Threads

_ONLY_IN_BASE_FORMAT = (
    "It passes by default, but only because this torch_npu ignores the private format that it asks for. "
    "This is its result with that format. To test without, set torch.npu.config.allow_internal_format = False."
)


def seed_generators(name: str) -> None:
    """A test then draws the same inputs in every cell, whatever ran before it."""
    seed = zlib.crc32(name.encode("utf-8", "backslashreplace"))
    random.seed(seed)
    np.random.seed(seed)


def skip_reason(report: pytest.TestReport | pytest.CollectReport) -> str:
    if hasattr(report, "wasxfail"):
        return f"expected to fail: {report.wasxfail or 'no reason given'}"
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext
    return reason.removeprefix("Skipped: ") or "skipped by the test, with no reason given"


def cause_of(report: pytest.TestReport | pytest.CollectReport) -> str:
    """The exception's own line, then pytest's account."""
    text = report.longreprtext
    crash = getattr(report.longrepr, "reprcrash", None)
    marked = [line[1:].strip() for line in text.splitlines() if line.startswith("E ")]
    headline = crash.message.partition("\n")[0] if crash else marked[-1] if marked else ""
    return f"{headline}\n\n{text}".strip()


class _Compilations(NamedTuple):
    """The frames that dynamo tried, the graphs that it compiled, and the kernels that inductor made."""

    frames: int = 0
    graphs: int = 0
    kernels: int = 0

    @classmethod
    def so_far(cls) -> _Compilations:
        if "torch._dynamo" not in sys.modules:
            return cls()
        counters = torch._dynamo.utils.counters
        kernels = getattr(sys.modules.get("torch._inductor.metrics"), "generated_kernel_count", 0)
        return cls(counters["frames"]["total"], counters["stats"]["unique_graphs"], kernels)

    def since(self, before: _Compilations) -> _Compilations:
        # A test may reset a count.
        return _Compilations(*(now - then if now >= then else now for now, then in zip(self, before)))


class UserTests:
    ends_at_failure = False
    _formats_off_after_setup = False

    def __init__(self, device: Device) -> None:
        self._device = device
        self._reports: list[pytest.TestReport] = []
        self._errors: list[BaseException] = []
        self.threads = Threads()

    def check(self, case: str, item: pytest.Item, following: pytest.Item | None) -> Result:
        """A pass that never got the format that it asked for has to be earned again, with that format."""
        first, seen = self._run(case, item, following)
        if not seen.dropped_format or first.status not in RIGHT:
            return first
        with formats.allowed():
            second, seen = self._run(case, item, following)
        second.kernels = tuple(dict.fromkeys(first.kernels + second.kernels))
        if second.status not in RIGHT:
            second.message += f"\n\n{_ONLY_IN_BASE_FORMAT}"
        elif seen.dropped_format:
            second.status, second.message = (
                "unsupported",
                "torch_npu kept the base format where another was asked for",
            )
        elif first.status == "fallback":
            second.status = "fallback"
        return second

    def _run(self, case: str, item: pytest.Item, following: pytest.Item | None) -> tuple[Result, Observation]:
        self._reports, self._errors = [], []
        seen, late = Observation(), None
        seed_generators(case)
        if "torch._dynamo" in sys.modules:
            # After eight recompiles of one function, dynamo runs it eagerly and says nothing.
            torch._dynamo.reset()
        before = _Compilations.so_far()
        try:
            # Seeding every device costs more than a small test.
            generators = torch.default_generator if self._device.type == "cpu" else torch
            generators.manual_seed(random.getrandbits(32))
            # Fixtures launch kernels too.
            with self._device.observe() as seen:
                item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        except RuntimeError as error:
            late = error
        # What a file or a fixture chose lasts. What one test chose must not excuse the next.
        formats.users_choice.turned_off = self._formats_off_after_setup
        compiled = _Compilations.so_far().since(before)
        status, message = self._outcome()
        if (fault := self.threads.take_fault()) and status == "pass":
            status, message = fault
        # A kernel that failed in the queue is the cause of whatever the test then saw.
        if late and (status == "pass" or not isinstance(late, Declined)):
            status, message = self._device.diagnose(late)
        elif status == "pass":
            status, message = self._kind_of_pass(seen, compiled)
        elif reason := lacks_npu(message, self._device.settings):
            status, message = "skipped", reason
        kernels = seen.kernels + (GENERATED,) * bool(compiled.kernels)
        return Result(case, status, message, kernels=kernels), seen

    def _kind_of_pass(self, seen: Observation, compiled: _Compilations) -> tuple[Status, str]:
        if seen.idle:
            return "fallback", f"it used no {self._device.type} tensor, so it ran on the CPU alone"
        status: Status = "fallback" if seen.fell_back else "pass"
        if compiled.frames and not compiled.graphs:
            # In a rehearsal, our own imitation of the NPU may be what stopped dynamo.
            rehearsed = self._device.settings.npu_as_cpu
            return "skipped" if rehearsed else status, "torch.compile captured no graph, so it ran eagerly"
        return status, seen.remark

    def _outcome(self) -> tuple[Status, str]:
        if failed := next((report for report in self._reports if report.failed), None):
            error = self._errors[0] if self._errors else None
            if error is None or isinstance(error, (AssertionError, pytest.fail.Exception)):
                return ("fail" if failed.when == "call" else "error"), cause_of(failed)
            status, message = self._device.diagnose(error)
            return status, f"{message}\n\n{failed.longreprtext}"
        # Subtests report before the test that holds them, so the last word of each phase is the test's own.
        phases = {report.when: report for report in self._reports}
        if skipped := next((report for report in phases.values() if report.skipped), None):
            return "skipped", skip_reason(skipped)
        subtests = [report for report in self._reports if report.when == "call"][:-1]
        if subtests and all(report.skipped for report in subtests):
            return "skipped", skip_reason(subtests[0])
        if "call" not in phases:
            return "missing", "a pytest plugin kept the test from running"
        if retried := next((report for report in self._reports if str(report.outcome) == "rerun"), None):
            return "flaky", cause_of(retried)
        return "pass", ""

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Any:
        failed = (yield).get_result().failed
        if failed and call.excinfo:
            self._errors.append(call.excinfo.value)
        if failed and self.ends_at_failure:
            # pytest then tears down every fixture, and not only the test's own.
            item.session.shouldstop = "the worker is about to be replaced"

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)
        if report.when == "setup":
            self._formats_off_after_setup = formats.users_choice.turned_off

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self) -> tuple[str, str, str]:
        """No progress letters: the process's output is kept for the test's own words."""
        return "", "", ""
