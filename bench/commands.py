"""Times every command that does not run the suite, in a new project and in a lab's after a year."""

import argparse
import contextlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

import standin
from measure import measure
from msgspec.structs import replace
from report import generate

from helpers import Project, real_python
from opmatrix.store.folder import RunFolder, find_run

# Cells, cases in each, stored runs, waivers, and the steps of the traced model.
SIZES = {"small": (2, 500, 2, 1, 1), "large": (20, 50_000, 200, 200, 2000)}
MODEL = """
import sys, torch
model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.GELU(), torch.nn.LayerNorm(8))
for _ in range(int(sys.argv[1])):
    model(torch.randn(4, 8)).sum().backward()
"""


def stored_project(folder: Path, cells: int, cases: int, runs: int, waivers: int) -> Project:
    project = Project(folder)
    folder.mkdir()
    with contextlib.chdir(folder):
        generate(argparse.Namespace(cells=cells, cases=cases))
    newest = find_run(folder / "reports", "latest")
    newest.finish()
    names = newest.read_info().cells
    for number in range(runs - 1):
        _copy_as_earlier(newest, f"earlier{number:03}", names[-3:])
    tables = [f'[[cell]]\nname = "{name}"\ntorch = "2.10.0"' for name in names]
    tables += [f'[[waiver]]\ncase = "op{n}/*/int64/*"\nreason = "known"' for n in range(waivers)]
    project.write("matrix.toml", "\n".join(tables))
    project.write("model.py", MODEL)
    project.run("init")
    return project


def _copy_as_earlier(run: RunFolder, name: str, cells: list[str]) -> None:
    copy = RunFolder(run.path.with_name(name))
    for cell in cells:
        shutil.copytree(run.cell(cell).path, copy.cell(cell).path, copy_function=os.link)
        copy.cell(cell).write_info(replace(run.cell(cell).read_info(), execution=f"{name}:{cell}"))
    copy.write_info(replace(run.read_info(), id=name, started=f"2020-{name}", cells=cells))


def show(project: Project, command: str, label: str = "") -> None:
    """The better of two, so that what is cached for good has been."""
    words = command.split() if command.startswith("nox") else ["opmatrix", *command.split()]
    costs = [
        measure(sys.executable, "-m", *words, cwd=project.path, environ=project.environ, codes=(0, 1, 3))
        for _ in range(2)
    ]
    print(f"  {label or command:38}{min(costs, key=lambda cost: cost.wall)}   first {costs[0].wall:.2f} s")


def on_stored_runs(folder: Path, cells: int, cases: int, runs: int, waivers: int, steps: int) -> None:
    print(f"{cells} cells x {cases:,} cases; stored runs: {runs}; waivers: {waivers}; traced steps: {steps}")
    project = stored_project(folder, cells, cases, runs, waivers)
    for command in ("init", "schema", "jobs --shards 8", "nox -l", "doctor", "prune --dry-run"):
        show(project, command)
    show(project, f"trace model.py {steps}")
    for command in ("report", "gate", "gate --trace trace.json", "history op7"):
        show(project, command)
    show(project, "repro add/eager/float32/ordinary")
    show(project, "report earlier000 latest", "report, merging two runs")
    show(project, f"import {' '.join(f'{f.stem}={f}' for f in sorted(folder.glob('xml/*')))}", "import")


def on_the_stand_in(folder: Path) -> None:
    print("torch_npu on the stand-in runtime, with one device")
    cann = standin.install(folder / "cann", "9.0.0", real_python("2.10.0", "2.10.0.post4"))
    project = standin.project(folder / "project", cann)
    for command in ("inspect", "doctor --smoke"):
        show(project, command)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name, size in SIZES.items():
            on_stored_runs(Path(scratch, name), *size)
        on_the_stand_in(Path(scratch))
