"""Runs the real command line in a throwaway project."""

import csv
import json
import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from opmatrix.plan.matrix import load_matrix
from opmatrix.provision.environment import ensure_environment
from opmatrix.provision.private_path import own_code
from opmatrix.provision.recipe import recipe_for
from opmatrix.store.folder import list_runs

REPOSITORY = Path(__file__).parent.parent
# Shared with `nox -s matrix`, so that each torch is installed once.
CACHE = Path(os.environ.get("OPMATRIX_CACHE") or REPOSITORY / ".nox" / "opmatrix")


def real_python(version, torch_npu=None):
    """The python of a real environment, installed as a cell's is."""
    with tempfile.NamedTemporaryFile("w") as matrix:
        matrix.write(f'[[cell]]\ntorch = "{version}"\n' + (f'torch_npu = "{torch_npu}"' if torch_npu else ""))
        matrix.flush()
        (cell,) = load_matrix(Path(matrix.name)).cells
    recipe = recipe_for(cell, CACHE, os.environ)
    return Path(ensure_environment(cell.name, recipe, CACHE, os.environ, say=print, log=print).python)


def cell_environ():
    """For running in-cell code under a `torch_python`."""
    quiet = {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0", "OMP_NUM_THREADS": "1"}
    outer = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    return outer | quiet | {"PYTHONPATH": str(own_code(CACHE))}


class Project:
    def __init__(self, path, matrix=None, **variables):
        self.path = Path(path)
        self.environ = {**os.environ, "OPMATRIX_CACHE": str(CACHE), "COLUMNS": "200", **variables}
        if matrix is not None:
            self.write("matrix.toml", matrix)

    def write(self, name, text):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text), encoding="utf-8")
        return file

    def start(self, *arguments, module="opmatrix", **options):
        return subprocess.Popen(
            [sys.executable, "-m", module, *map(str, arguments)],
            cwd=self.path,
            env=self.environ,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            **options,
        )

    def run(self, *arguments, code=0, **options):
        """Returns all that it printed, having checked its exit code."""
        process = self.start(*arguments, **options)
        output = process.communicate(timeout=1500)[0]
        assert process.returncode == code, f"exit {process.returncode}, not {code}:\n{output}"
        return output

    @property
    def latest(self):
        return self.path / "reports" / "latest"

    @property
    def report(self):
        return json.loads((self.latest / "matrix.json").read_text(encoding="utf-8"))

    @property
    def newest_run(self):
        return list_runs(self.path / "reports")[-1]

    def statuses(self, cell=None):
        """By case, from matrix.csv. The last cell by default."""
        with (self.latest / "matrix.csv").open(encoding="utf-8-sig", newline="") as file:
            rows = csv.DictReader(file)
            return {row["case"]: row[cell or rows.fieldnames[-1]] for row in rows}

    def results(self, cell=None):
        """By case, each one's last record in the newest run."""
        run = self.newest_run
        folder = run.cell(cell or run.read_info().cells[-1])
        return {result.case: result for results in folder.read_results() for result in results}
