"""A pytest plugin for what goes wrong in a test's threads. pytest only warns, so such a check could never fail."""

from __future__ import annotations

import re
import threading
import time
import warnings
from typing import Any

import pytest

from opmatrix_cell.records import Status

# Seconds to wait for the threads that a test leaves running. Some, such as a pool's, never end.
_GRACE = 2
_RAISED = re.compile(r"(?m)^[\w.]*(?:Error|Exception|Failed)\b(?! in thread).*")


class Threads:
    def __init__(self) -> None:
        self._accounts: list[str] = []
        # By name. They are not to be blamed on whichever test runs when they die.
        self._left_behind: set[str] = set()

    def take_fault(self) -> tuple[Status, str] | None:
        """Call it after each test."""
        accounts, self._accounts = self._accounts, []
        self._left_behind = {thread.name for thread in threading.enumerate()}
        if not accounts:
            return None
        *_, raised = ["an exception", *_RAISED.findall(accounts[0])]
        status: Status = "fail" if raised.startswith(("AssertionError", "Failed")) else "error"
        return status, f"in a thread of the test: {raised}\n\n{accounts[0]}"

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Any:
        before = set(threading.enumerate())
        yield
        deadline = time.monotonic() + _GRACE
        for thread in set(threading.enumerate()) - before:
            if not thread.daemon:
                thread.join(max(0, deadline - time.monotonic()))

    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage) -> None:
        if issubclass(warning_message.category, pytest.PytestUnhandledThreadExceptionWarning):
            account = str(warning_message.message)
            if account.partition("\n")[0].removeprefix("Exception in thread ") not in self._left_behind:
                self._accounts.append(account)
