from helpers import Project

MATRIX = """
modes = ["eager"]
[[cell]]
name = "first"
torch = "2.10.0"
[[cell]]
name = "again"
torch = "2.10.0"
env = { SEED = "1" }
[[cell]]
name = "slow"
torch = "2.10.0"
env = { SEED = "2", FACTOR = "2" }
"""
# The clock is the operator's own, with noise and a slow first call, so that a busy machine changes nothing.
SUITE = """
import os, random, time
import numpy as np
import torch
from opmatrix_cell.ops import Variant, elementwise

noise, clock, calls = random.Random(os.environ.get("SEED", "0")), [0.0], [0]

def ticking(x):
    calls[0] += 1
    clock[0] += 0.001 * float(os.environ.get("FACTOR", 1)) * noise.uniform(1, 1.3) + (calls[0] < 3)
    return x.neg()

torch.ticking, time.perf_counter = ticking, lambda: clock[0]
elementwise("ticking", "torch.ticking(x)", np.negative, dtypes=("float32",), variants=[Variant("a", timed=True)])
"""


def test_twice_as_slow_is_flagged_without_blocking_and_noise_is_not(tmp_path):
    project = Project(tmp_path, MATRIX)
    project.write("suite/ops_ticking.py", SUITE)
    project.run("run", "--timing", "--gate")
    changes = {(change["kind"], change["from"], change["to"]) for change in project.report["changes"]}
    assert changes == {("slower", "again", "slow"), ("slower", "first", "slow")}
