import os
from pathlib import Path

import pytest

from helpers import CACHE
from opmatrix.plan.matrix import load_matrix
from opmatrix.provision.environment import ensure_environment
from opmatrix.provision.recipe import recipe_for


def pytest_addoption(parser):
    parser.addoption(
        "--shared", type=Path, help="A folder of third-party test files, which are not ours to ship."
    )


@pytest.fixture(scope="session")
def shared(request):
    return (request.config.getoption("--shared") or pytest.skip("needs --shared FOLDER")).absolute()


@pytest.fixture(scope="session")
def torch_python(tmp_path_factory):
    """The python of a real environment, installed as a cell's is."""

    def install(version, torch_npu=None):
        matrix = tmp_path_factory.mktemp("environment") / "matrix.toml"
        matrix.write_text(
            f'[[cell]]\ntorch = "{version}"\n' + (f'torch_npu = "{torch_npu}"' if torch_npu else "")
        )
        (cell,) = load_matrix(matrix).cells
        recipe = recipe_for(cell, CACHE, os.environ)
        return Path(ensure_environment(cell.name, recipe, CACHE, os.environ, say=print, log=print).python)

    return install
