"""The stack to beat: nox, parametrised pytest and a JUnit file per cell."""

import nox


@nox.session(venv_backend="uv", reuse_venv=True)
@nox.parametrize("torch", ["2.7.1", "2.10.0"])
def cell(session: nox.Session, torch: str) -> None:
    # pytest-forked fails every test under later versions of pytest.
    session.install(f"torch=={torch}", "numpy", "setuptools", "pytest<9.2", "pytest-xdist", "pytest-forked")
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", f"--junitxml=junit-{torch}.xml"]
    session.run("pytest", *options, *session.posargs, env={"OMP_NUM_THREADS": "1"}, success_codes=[0, 1])
