"""The pytest plugin that turns each ops_*.py file into groups of cases."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import pytest

from opmatrix_cell.checks import SETTINGS, CaseGroup
from opmatrix_cell.devices import Device, device_for
from opmatrix_cell.npu.modes import MODES
from opmatrix_cell.ops import canary, declare, repro
from opmatrix_cell.ops.cases import Case
from opmatrix_cell.ops.check import check, check_compiled
from opmatrix_cell.ops.declare import DeclarationError, Operator
from opmatrix_cell.ops.plan import Recipe, forms_in, has_cases, plan
from opmatrix_cell.records import OPERATOR_FILES, RIGHT, Result, Settings

_FILE_OF = pytest.StashKey[dict[str, str]]()
_DEVICE = pytest.StashKey[Device]()
_SHOWN = 10


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("opmatrix")
    group.addoption("--op-device", default="cpu", choices=("cpu", "cuda", "npu"), help="where operators run")
    group.addoption(
        "--op-profile", default="quick", choices=("quick", "full"), help="full compiles every case"
    )


def pytest_report_header(config: pytest.Config) -> str:
    settings = settings_of(config)
    return f"opmatrix: operators run on {settings.device}, profile {settings.profile}"


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if not file_path.match(OPERATOR_FILES):
        return None
    if file_path.match("ops/opinfo/ops_opinfo.py"):
        from opmatrix_cell.ops.opinfo.ops_opinfo import OpInfoFile

        return OpInfoFile.from_parent(parent, path=file_path)
    return OperatorFile.from_parent(parent, path=file_path)


def settings_of(config: pytest.Config) -> Settings:
    if SETTINGS in config.stash:
        return config.stash[SETTINGS]
    return Settings(
        device=config.getoption("op_device", "cpu"), profile=config.getoption("op_profile", "quick")
    )


def is_selected(op: str, settings: Settings) -> bool:
    return not settings.ops or any(fnmatchcase(op, glob) for glob in settings.ops)


class OperatorFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        settings, file_of = settings_of(self.config), self.config.stash.setdefault(_FILE_OF, {})
        try:
            operators = declare.load(self.path)
        except DeclarationError as error:
            raise self.CollectError(str(error)) from error
        # pytest may collect a file again, which is not a second declaration.
        own: dict[str, str] = {}
        for operator in operators:
            where = (
                operator.file if operator.file == str(self.path) else f"{operator.file} (through {self.path})"
            )
            earlier = own.get(operator.name) or file_of.setdefault(operator.name, where)
            if operator.name in own or earlier != where:
                raise self.CollectError(
                    f"{operator.name} is declared twice, in {earlier} and in {where}: rename or remove one"
                )
            own[operator.name] = where
        for operator in operators:
            if not is_selected(operator.name, settings):
                continue
            if not has_cases(operator):
                raise self.CollectError(
                    f"{operator.name} has no case, so nothing of it would be checked: "
                    "correct its `dtypes`, `variants` or `without`, or remove it"
                )
            for mode in (MODES[name] for name in device_for(settings).modes):
                if forms_in(operator, mode, settings.device):
                    name = f"{operator.name}/{mode.name}"
                    yield OperatorGroup.from_parent(self, name=name, operator=operator, mode=mode.name)


class PlainGroup(CaseGroup):
    """Runs its cases under plain pytest too, where a crash ends the session."""

    def runtest(self) -> None:
        if _DEVICE not in self.config.stash:
            device = device_for(settings_of(self.config))
            device.start()
            self.config.stash[_DEVICE] = device
        device = self.config.stash[_DEVICE]
        if self.mode not in device.modes:
            pytest.skip(f"mode {self.mode} does not apply on {device.type}")
        if self.mode == "compile" and canary.missing_compiler(device):
            pytest.skip(canary.missing_compiler(device))
        results = [self.check(case, device) for case in self.case_ids()]
        bad = [result for result in results if result.status not in {*RIGHT, "unsupported", "skipped"}]
        if bad:
            shown = (f"{result.case}: {result.status}: {result.message}" for result in bad[:_SHOWN])
            pytest.fail("\n\n".join([f"{len(bad)} of {len(results)} cases are wrong", *shown]), pytrace=False)
        if not any(result.status in RIGHT for result in results):
            pytest.skip(results[0].message if results else "no cases")

    def reportinfo(self) -> tuple[Path, None, str]:
        return self.path, None, self.name


class OperatorGroup(PlainGroup):
    def __init__(self, *, operator: Operator, mode: str, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.operator, self.op, self.mode = operator, operator.name, mode

    @cached_property
    def recipes(self) -> dict[str, Recipe]:
        settings = settings_of(self.config)
        return plan(self.operator, MODES[self.mode], settings.profile, settings.device)

    def case(self, case: str) -> Case:
        return self.recipes[case].make(case, MODES[self.mode])

    def case_ids(self) -> list[str]:
        return list(self.recipes)

    def inputs_hash(self, case: str) -> str:
        return self.case(case).inputs_hash()

    def check(self, case: str, device: Device) -> Result:
        return check(self.case(case), MODES[self.mode], device)

    @staticmethod
    def check_together(cases: Sequence[tuple[CaseGroup, str]], device: Device) -> list[Result]:
        return check_compiled([cast(OperatorGroup, group).case(case) for group, case in cases], device)

    def repro_script(self, case: str, device_type: str) -> str:
        return repro.script(self.case(case), MODES[self.mode], device_type)
