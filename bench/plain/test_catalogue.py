"""The real suite's cases and checks, one pytest item each."""

import json
from pathlib import Path

import pytest

from opmatrix_cell.devices import device_for
from opmatrix_cell.ops import declare
from opmatrix_cell.ops.check import check
from opmatrix_cell.ops.modes import MODES
from opmatrix_cell.ops.plan import plan
from opmatrix_cell.records import WRONG, Settings

# Less those that crash, which plain pytest would not survive.
WANTED = json.loads(Path("cases.json").read_text())
GROUPS = {tuple(case.split("/")[:2]) for case in WANTED}
OPERATORS = {operator.name: operator for operator in declare.load(Path("suite/ops_catalogue.py"))}
RECIPES = {
    case: recipe for op, mode in GROUPS for case, recipe in plan(OPERATORS[op], MODES[mode], "quick").items()
}
DEVICE = device_for(Settings())


@pytest.mark.parametrize("case", WANTED)
def test_case(case):
    mode = MODES[case.split("/")[1]]
    result = check(RECIPES[case].make(case, mode), mode, DEVICE)
    assert result.status not in WRONG, result.message
