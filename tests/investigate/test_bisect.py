import os
import random

import pytest
from provision.test_install import write_wheel

from opmatrix.investigate.bisect import narrow
from opmatrix.investigate.releases import releases_between
from opmatrix.plan.matrix import load_matrix


@pytest.mark.parametrize("seed", range(50))
def test_the_search_brackets_the_first_bad_step_as_tightly_as_can_be(seed):
    rng = random.Random(seed)
    steps = range(rng.randint(2, 40))
    first_bad = rng.choice(steps[1:])
    uninstallable = {step for step in steps[1:-1] if rng.random() < rng.choice([0, 0.5])}
    tried = []

    def is_bad(step):
        tried.append(step)
        return None if step in uninstallable else step >= first_bad

    boundary = narrow(steps, is_bad)
    assert boundary.last_good < first_bad <= boundary.first_bad
    assert (
        set(boundary.stepped_over) == set(range(boundary.last_good + 1, boundary.first_bad)) <= uninstallable
    )
    assert len(set(tried)) == len(tried) and len(set(tried) - uninstallable) <= len(steps).bit_length()


def test_releases_come_from_the_cells_own_source_in_either_direction(tmp_path):
    for version in (
        "2.6.0",
        "2.7.1",
        "2.7.1.post2",
        "2.7.1.post4",
        "2.8.0",
        "2.9.0",
        "2.9.0.post2",
        "2.10.0",
    ):
        write_wheel(tmp_path / "wheels", "torch_npu", version)
    (tmp_path / "matrix.toml").write_text('wheelhouse = "wheels"\n[[cell]]\ntorch = "2.7.1"')
    (cell,) = load_matrix(tmp_path / "matrix.toml").cells
    between = ["2.7.1.post2", "2.7.1.post4", "2.8.0", "2.9.0"]
    assert releases_between("torch-npu", "2.7.1", "2.9.0.post2", cell, os.environ) == between
    assert releases_between("torch-npu", "2.9.0.post2", "2.7.1", cell, os.environ) == between[::-1]
