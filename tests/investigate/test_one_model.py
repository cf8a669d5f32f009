"""Tracing, timing and repro scripts, on real torch, with faults planted in a second cell."""

import json
import os
import subprocess

import pytest

from helpers import Project

pytestmark = pytest.mark.xdist_group("one model")

MATRIX = """
modes = ["eager"]
[[cell]]
name = "good"
torch = "2.10.0"
[[cell]]
name = "bad-fmod"
torch = "2.10.0"
env = { WRONG = "fmod" }
[[cell]]
name = "bad-norm"
torch = "2.10.0"
env = { WRONG = "layer_norm" }
"""
SUITE = """
import os
import numpy as np
import torch
from opmatrix_cell.ops import NORMWISE, elementwise, operator

def planted(owner, name):
    real = getattr(owner, name)
    if os.environ.get("WRONG") == name:
        setattr(owner, name, lambda *arguments: real(*arguments) + 1)

planted(torch, "fmod")
planted(torch.nn.functional, "layer_norm")
elementwise("fmod", "torch.fmod(x, y)", np.fmod, dtypes=("float32",))
normalised = lambda x: (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
call = "F.layer_norm(x, x.shape[-1:])"
operator("layer_norm", call, normalised, x="m n", dtypes=("float32",), accuracy=NORMWISE)
"""
MODEL = """
import sys
import torch
torch.manual_seed(0)
words = torch.nn.Embedding(50, 16)
layer = torch.nn.TransformerEncoderLayer(16, 2, 32, activation="gelu", batch_first=True)
tokens = torch.full((2, int(sys.argv[1])), 37)
hidden = layer(torch.nn.Softsign()(words(tokens)) + 0.12345)
loss = torch.nn.functional.cross_entropy(hidden.flatten(0, 1), tokens.flatten() % 16)
loss.backward()
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("model"), MATRIX)
    project.write("suite/ops_two.py", SUITE)
    project.write("model.py", MODEL)
    project.run("run")
    project.run("trace", "model.py", "--", "7")
    return project


def test_the_trace_has_operators_dtypes_and_shapes_both_ways_and_no_data(project):
    text = (project.path / "trace.json").read_text()
    calls = {call["op"]: call for call in json.loads(text)["calls"]}
    assert calls.keys() >= {
        "embedding",
        "linear",
        "addmm",
        "gelu",
        "softsign",
        "scaled_dot_product_attention",
        "cross_entropy",
    }
    norm = calls["layer_norm"]
    assert (norm["dtypes"], norm["shapes"][0][0], norm["forward"] > 0, norm["backward"] > 0) == (
        ["float32"],
        [2, 7, 16],
        True,
        True,
    )
    assert "12345" not in text


def test_the_verdict_counts_only_what_the_model_uses(project):
    project.run("gate", "--candidate", "bad-fmod", code=1)
    output = project.run("gate", "--candidate", "bad-fmod", "--trace", "trace.json")
    assert "embedding" in output.partition("Not covered")[2]
    project.run("gate", "--candidate", "bad-norm", "--trace", "trace.json", code=1)


def test_a_script_that_fails_leaves_no_trace(project):
    assert "IndexError" in project.run("trace", "model.py", "-o", "failed.json", code=2)
    assert not (project.path / "failed.json").exists()


def test_a_repro_script_stands_alone_and_shows_a_real_bug(tmp_path, torch_python):
    case = "fmod/eager/int64/min+minus-one"
    project = Project(tmp_path, '[[cell]]\ntorch = "2.7.1"\ntorch_npu = "2.7.1.post2"\ndevice = "cpu"')
    project.run("init")
    project.run("run", "--case", case)
    project.run("repro", case, "-o", "bug.py")
    head = (tmp_path / "bug.py").read_text().splitlines()[:2]
    assert (head[0].split()[:3], head[1].split()[1]) == (["#", "result", "torch"], "crash")
    bare = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    pythons = torch_python("2.7.1", "2.7.1.post2"), torch_python("2.10.0")
    assert [
        subprocess.run([python, tmp_path / "bug.py"], env=bare, check=False).returncode for python in pythons
    ] == [-8, 0]
