"""The nox session that installs a cell. It stands alone, and gets its steps from `environment.py`."""

import json
import os

import nox

JOB = json.loads(os.environ["OPMATRIX_INSTALL"])


@nox.session(python=JOB["python"], venv_backend="uv", download_python="never")
@nox.parametrize("name", [nox.param(JOB["cell"], id=JOB["cell"])])
def cell(session: nox.Session, name: str) -> None:
    for step in JOB["steps"]:
        session.run_install("uv", "pip", *step["arguments"], env=step["env"], silent=False)
    session.log(f"{name} is in {session.virtualenv.location}")
