"""Has pytest find and collect files, then keeps its session open while the worker runs cases."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

import pytest

from opmatrix_cell.checks import SETTINGS, CaseGroup
from opmatrix_cell.devices import Device
from opmatrix_cell.npu import user_files
from opmatrix_cell.ops import collect as operator_files
from opmatrix_cell.records import (
    ASCEND_HARNESS,
    OPERATOR_FILES,
    TEST_MODE,
    Planned,
    Result,
    Settings,
    operator_of_test,
)
from opmatrix_cell.user_tests import UserTests, cause_of, seed_generators, skip_reason

# addopts is cleared because -x, -n or --junitxml would take over what the supervisor does.
_ALWAYS = (
    "-qq -s --tb=short -p no:cacheprovider -p no:faulthandler -o addopts= --continue-on-collection-errors"
)
_FOR_OPERATORS = f"-c {os.devnull} --assert=plain -p no:logging -p no:warnings"


def _run_pytest(paths: list[str], settings: Settings, plugins: list[object], options: str = "") -> None:
    arguments = [
        *_ALWAYS.split(),
        *options.split(),
        f"--rootdir={settings.root}",
        f"--confcutdir={_top(paths, settings)}",
    ]
    pytest.main([*arguments, *paths], plugins)


def _top(paths: list[str], settings: Settings) -> str:
    """conftest.py files count up to the folder that the files share with matrix.toml."""
    return os.path.commonpath([settings.root, *paths])


class _FirstConftests:
    """pytest gives up if a conftest.py at or above its arguments fails, as it does there for want of an NPU."""

    reason_to_skip = ""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self) -> Any:
        if failure := (yield).excinfo:
            self.reason_to_skip = user_files.lacks_npu(str(failure[1]), self._settings)


class _Finder:
    """Notes the files that pytest would collect, under the user's own settings, and imports none."""

    def __init__(self, path: str) -> None:
        self._path = os.path.normpath(Path(path).absolute())
        self.found: dict[str, Any] = {"operators": [], "tests": [], "message": "pytest could not start"}

    def pytest_collection_finish(self) -> None:
        self.found["message"] = ""

    @pytest.hookimpl(hookwrapper=True)
    def pytest_collect_file(self, file_path: Path) -> Any:
        outcome = yield
        # To find one file, pytest 8 is shown all of its folder.
        named = file_path.is_relative_to(self._path)
        if named and file_path.match(OPERATOR_FILES):
            self.found["operators"].append(str(file_path))
        elif named and outcome.get_result():
            self.found["tests"].append(str(file_path))
        outcome.force_result([])

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        # A folder whose conftest.py fails. Collected as a source of its own, it reports why.
        if not report.passed and report.fspath:
            self.found["tests"].append(str(Path(report.fspath).absolute()))


def find_files(path: str, settings: Settings) -> dict[str, Any]:
    finder, conftests = _Finder(path), _FirstConftests(settings)
    user_files.prepare(path, settings)
    _run_pytest([path], settings, [finder, conftests], "--collect-only")
    return {**finder.found, "tests": [path], "message": ""} if conftests.reason_to_skip else finder.found


class Collection:
    def __init__(self, device: Device, send: Callable[..., None]) -> None:
        self._device = device
        self._send = send
        self._groups: dict[str, CaseGroup] = {}
        self._tests: dict[str, pytest.Item] = {}
        self.user_tests = UserTests(device)

    def open(
        self, files: list[str], *, operators: bool, listing: bool, then: Callable[[], NoReturn]
    ) -> NoReturn:
        self._listing, self._then = listing, then
        seed_generators("collection")
        if operators:
            os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
            _run_pytest(files, self._device.settings, [self, operator_files], _FOR_OPERATORS)
        else:
            settings = self._device.settings
            conftests = _FirstConftests(settings)
            user_files.prepare(files[0], settings)
            # The harness imports hypothesis, and pytest warns of a plugin that it comes too late to rewrite.
            options = "--assert=plain" if ASCEND_HARNESS in sys.modules else ""
            _run_pytest(files, settings, [self, self.user_tests, self.user_tests.threads, conftests], options)
            if reason := conftests.reason_to_skip:
                case = os.path.relpath(files[0], settings.root)
                self._send("uncollected", case=case, status="skipped", message=reason)
                then()
        self._send("done", message="pytest could not start")
        os._exit(1)

    def pytest_configure(self, config: pytest.Config) -> None:
        config.stash[SETTINGS] = self._device.settings

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.File):
            self._send("collecting", file=str(collector.path))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Any:
        report = (yield).get_result()
        if self._listing and report.skipped:
            self._send("uncollected", case=self._id(collector), status="skipped", message=skip_reason(report))
        elif self._listing and report.failed:
            cause = cause_of(report)
            reason = user_files.lacks_npu(cause, self._device.settings)
            status = "skipped" if reason else "error"
            self._send("uncollected", case=self._id(collector), status=status, message=reason or cause)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> NoReturn:
        for item in session.items:
            if user_files.is_imported_helper(item):
                continue
            if not isinstance(item, CaseGroup):
                self._tests[self._id(item)] = item
            elif item.mode in self._device.modes:
                self._groups[f"{item.op}/{item.mode}"] = item
        if self._listing:
            for planned in self._plan():
                self._send("planned", group=vars(planned))
        self._then()

    def _id(self, node: pytest.Item | pytest.Collector) -> str:
        """pytest's own id loses the path of a file outside the root."""
        return os.path.relpath(node.path, self._device.settings.root) + "".join(
            node.nodeid.partition("::")[1:]
        )

    def _plan(self) -> Iterator[Planned]:
        for group in self._groups.values():
            yield Planned(group.op, group.mode, group.case_ids(), group.varies)
        if self._tests:
            yield Planned(operator_of_test(next(iter(self._tests))), TEST_MODE, list(self._tests))

    def _group(self, case: str) -> CaseGroup:
        return self._groups["/".join(case.split("/", 2)[:2])]

    def check(self, case: str, following: str | None) -> Result:
        if case in self._tests:
            return self.user_tests.check(case, self._tests[case], self._tests.get(following or ""))
        if not self._groups:
            return Result(
                case, "missing", "its id changes from one collection to the next: give it a fixed id"
            )
        return self._group(case).check(case, self._device)

    def check_together(self, cases: list[str]) -> list[Result]:
        return self._group(cases[0]).check_together(
            [(self._group(case), case) for case in cases], self._device
        )

    def inputs_hash(self, case: str) -> str:
        return self._group(case).inputs_hash(case) if self._groups and case not in self._tests else ""

    def repro_script(self, case: str, device: str) -> str:
        return self._group(case).repro_script(case, device)
