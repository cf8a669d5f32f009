"""Lets plain pytest collect the ops_*.py files. Under `opmatrix run` the plugin is already there."""

import pytest

from opmatrix_cell.ops import collect


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    if not pluginmanager.is_registered(collect):
        pluginmanager.register(collect)
