import pytest


@pytest.fixture(scope="session")
def npu_python(torch_python):
    return torch_python("2.10.0", "2.10.0.post4")
