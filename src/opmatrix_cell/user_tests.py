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
from opmatrix_cell.npu.signatures import Declined
from opmatrix_cell.npu.user_files import lacks_npu
from opmatrix_cell.ops.compiled import GENERATED
from opmatrix_cell.records import Result, Status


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

    def __init__(self, device: Device) -> None:
        self._device = device
        self._reports: list[pytest.TestReport] = []
        self._errors: list[BaseException] = []

    def check(self, case: str, item: pytest.Item, following: pytest.Item | None) -> Result:
        self._reports, self._errors, seen, late = [], [], Observation(), None
        seed_generators(case)
        # Seeding every device costs more than a small test.
        (torch.default_generator if self._device.type == "cpu" else torch).manual_seed(random.getrandbits(32))
        if "torch._dynamo" in sys.modules:
            # After eight recompiles of one function, dynamo runs it eagerly and says nothing.
            torch._dynamo.reset()
        before = _Compilations.so_far()
        try:
            # Fixtures launch kernels too.
            with self._device.observe() as seen:
                item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
        except RuntimeError as error:
            late = error
        compiled = _Compilations.so_far().since(before)
        status, message = self._outcome()
        # A kernel that failed in the queue is the cause of whatever the test then saw.
        if late and (status == "pass" or not isinstance(late, Declined)):
            status, message = self._device.diagnose(late)
        elif status == "pass":
            status, message = self._kind_of_pass(seen, compiled)
        elif reason := lacks_npu(message, self._device.settings):
            status, message = "skipped", reason
        return Result(case, status, message, kernels=seen.kernels + (GENERATED,) * bool(compiled.kernels))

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

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self) -> tuple[str, str, str]:
        """No progress letters: the process's output is kept for the test's own words."""
        return "", "", ""
