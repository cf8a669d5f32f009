from dataclasses import replace

import pytest

from helpers import Project
from opmatrix.cluster.bundle import pack_project, unpack
from opmatrix.cluster.dispatch import Placement, place
from opmatrix.errors import InputError
from opmatrix.plan.matrix import load_matrix

A2, A3 = "accelerator_type:Ascend910B1", "accelerator_type:Ascend910_9391"
NODES = [{"CPU": 4}, {"CPU": 9, "NPU": 8, A2: 1}, {"CPU": 9, "NPU": 16, A3: 1}]


def test_the_cluster_settles_auto_and_a_cell_stays_on_one_soc(tmp_path):
    cell = '[[cell]]\nname = "{}"\ntorch = "2.7.1"\n{}\n'.format
    project = Project(
        tmp_path, cell("a", "") + cell("b", 'soc = "Ascend910B1"') + cell("c", 'device = "cpu"')
    )
    cells = load_matrix(project.path / "matrix.toml").cells
    groups = place(cells, NODES)
    assert groups == {Placement("npu", A3): ["a"], Placement("npu", A2): ["b"], Placement("cpu", ""): ["c"]}
    assert [placement.capacity(NODES) for placement in groups] == [16, 8, 22]
    with pytest.raises(InputError, match="Ascend310P3 that b needs"):
        place([replace(cells[1], soc="Ascend310P3")], NODES)


def test_a_node_gets_what_the_matrix_names_and_nothing_else(tmp_path):
    wheel = "torch_npu-2.8.0rc1-cp311-cp311-linux_aarch64.whl"
    project = Project(tmp_path / "here/lab")
    project.write(
        "matrix.toml",
        f'suites = ["suite", "../tests/test_a.py"]\n[[cell]]\ntorch = "2.8"\ntorch_npu = "{wheel}"',
    )
    wanted = [
        "lab/suite/ops_a.py",
        "lab/suite/data/x.npy",
        f"lab/{wheel}",
        "tests/test_a.py",
        "tests/helper.py",
        "conftest.py",
    ]
    for name in [*wanted, "lab/.env", "lab/suite/.env", "lab/reports/runs/x", "lab/notes.txt"]:
        project.write(f"../{name}", "")
    archive, config = pack_project(load_matrix(project.path / "matrix.toml"))
    unpack(archive, tmp_path / "there")
    arrived = {
        str(path.relative_to(tmp_path / "there"))
        for path in (tmp_path / "there").rglob("*")
        if path.is_file()
    }
    assert (config, arrived) == ("lab/matrix.toml", {config, *wanted})
