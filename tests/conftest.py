import os
from pathlib import Path

import pytest

from helpers import real_python

# The tests start hundreds of interpreters, and each would compile torch or pydantic again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


def pytest_addoption(parser):
    parser.addoption(
        "--shared", type=Path, help="A folder of third-party test files, which are not ours to ship."
    )


@pytest.fixture(scope="session")
def shared(request):
    return (request.config.getoption("--shared") or pytest.skip("needs --shared=FOLDER")).absolute()


@pytest.fixture(scope="session")
def torch_python():
    return real_python
