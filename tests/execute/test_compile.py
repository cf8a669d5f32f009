"""Batches are a saving, and never decide a status."""

import subprocess

import pytest

from helpers import Project, cell_environ

pytestmark = pytest.mark.xdist_group("compile")

MATRIX = 'modes = ["compile"]\n[[cell]]\ntorch = "2.10.0"\n'
SUITE = """
import os
import numpy as np
import torch
from opmatrix_cell.ops import Variant, elementwise

def tracing(action):
    # dynamo calls it for real while it traces.
    constant = torch._dynamo.assume_constant_result(action)
    return lambda x: x.neg() + constant()

def count_graphs():
    with open("traced", "a") as log:
        log.write("x")
    return 0

def refuse():
    raise ValueError("cannot be traced")

torch.counted, torch.wrong = tracing(count_graphs), tracing(lambda: 1)
torch.crashes, torch.raises = tracing(lambda: os.abort()), tracing(refuse)
for name in ("counted", "crashes", "neg", "raises", "wrong"):
    variants = [Variant("only", frozenset({"compile"}))]
    elementwise(name, f"torch.{name}(x)", np.negative, dtypes=("float32",), modes="compile", variants=variants)
"""


def by_operator(project):
    return {case.partition("/")[0]: result for case, result in project.results().items()}


def test_a_bad_batch_is_split_down_to_the_case_and_agrees_with_single_runs(tmp_path, torch_python):
    project = Project(tmp_path, MATRIX)
    project.write("suite/ops_compile.py", SUITE)
    expected = {"counted": "pass", "crashes": "crash", "neg": "pass", "raises": "error", "wrong": "fail"}
    traced = []
    for options in ([], ["--no-batch"]):
        project.run("run", *options)
        assert {op: result.status for op, result in by_operator(project).items()} == expected
        traced.append(len((tmp_path / "traced").read_text()))
        (tmp_path / "traced").unlink()
    # Only a case that shared a failing graph is traced again.
    assert traced[0] > traced[1] > 0
    # Our shorter probe must leave inductor with the vector code that it would have chosen.
    ask = "from torch._inductor.cpu_vec_isa import pick_vec_isa; print(pick_vec_isa() or 'none')"
    unaided = subprocess.check_output([torch_python("2.10.0"), "-c", ask], text=True, env=cell_environ())
    assert project.report["cells"][0]["loaded"]["vector_isa"] == unaided.strip()


def test_a_mode_whose_canary_fails_is_one_finding_and_its_cases_are_missing(tmp_path):
    project = Project(tmp_path, '[[cell]]\ntorch = "2.10.0"\nenv = { TORCHDYNAMO_DISABLE = "1" }')
    project.run("init")
    project.run("run", "--op=squared_relu", code=3)
    by_mode = {(case.split("/")[1] == "compile", status) for case, status in project.statuses().items()}
    assert by_mode == {(True, "missing"), (False, "pass")}
    assert list(project.newest_run.cell("torch2.10.0").read_info().mode_faults) == ["compile"]
