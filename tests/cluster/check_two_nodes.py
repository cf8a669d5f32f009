"""Two real Ray nodes with a stand-in NPU each. `nox -s ray` runs this file; plain pytest does not collect it.

Ray contacts cloud metadata and statistics addresses when it starts, so it starts only where no route leads out.
"""

import socket
import time

import pytest
import standin

LOGGED = standin.SUITE.with_name("ops_logged.py")


@pytest.fixture
def cluster(tmp_path):
    interfaces = [name for _, name in socket.if_nameindex()]
    assert interfaces == ["lo"], "Ray starts only in a network namespace of its own: use `nox -s ray`"
    from ray.cluster_utils import Cluster

    small = {"num_cpus": 1, "object_store_memory": 100 << 20}
    cluster = Cluster(initialize_head=True, head_node_args={**small, "include_dashboard": False})
    cluster.small = small
    yield cluster
    cluster.shutdown()


def test_ray_sharded_and_local_runs_agree_though_a_node_is_killed(
    tmp_path, torch_python, cluster, monkeypatch
):
    python = torch_python("2.10.0", "2.10.0.post4")
    good = standin.install(tmp_path / "good", "8.5.0", python, sleep=0.02)
    bad = standin.install(tmp_path / "bad", "9.0.0", python, sleep=0.02, wrong=["Dot"], missing=["Aminmax"])
    project = standin.project(
        tmp_path / "lab", good, bad, CASE_LOG=str(tmp_path / "local.log"), OPERATORS="12"
    )
    project.write("suite/ops_logged.py", LOGGED.read_text())

    def statuses():
        assert [cell["state"] for cell in project.report["cells"]] == ["complete"] * 2
        return [project.statuses(name) for name in ("cann8.5.0", "cann9.0.0")], project.report["changes"]

    project.run("run")
    local = statuses()
    assert {change["op"] for change in local[1]} == {"vdot", "aminmax"}

    shards = []
    for number in (1, 2):
        project.run("run", f"--shard={number}/2")
        shards.append(project.newest_run.path)
    project.run("report", *shards)
    assert statuses()[0] == local[0]

    nodes = []
    for name in ("doomed", "survivor"):
        # A node inherits these. Each has a cache and device locks of its own, as another host would.
        own = {
            "OPMATRIX_CACHE": tmp_path / name,
            "OPMATRIX_LOCKS": tmp_path / name,
            "CASE_LOG": tmp_path / f"{name}.log",
        }
        for variable, value in {**own, "OPERATORS": 12}.items():
            monkeypatch.setenv(variable, str(value))
        nodes.append(cluster.add_node(**cluster.small, resources={"NPU": 1}))
    cluster.wait_for_nodes()
    run = project.start("run", "--ray", cluster.address)
    while not (tmp_path / "doomed.log").exists():
        assert run.poll() is None, run.communicate()[0]
        time.sleep(0.1)
    # The nodes have their copy by now, and must not need ours.
    (project.path / "suite").rename(project.path / "gone")
    cluster.remove_node(nodes[0], allow_graceful=False)
    output = run.communicate(timeout=900)[0]
    assert run.returncode == 0, output
    on_ray = statuses()
    assert on_ray[0] == local[0]
    assert sorted(map(str, on_ray[1])) == sorted(map(str, local[1]))
    ran = {name: len((tmp_path / f"{name}.log").read_text().splitlines()) for name in ("doomed", "survivor")}
    assert (
        0
        < ran["doomed"]
        < ran["survivor"]
        == 2 * sum(case.startswith("neg") and case[3] != "/" for case in local[0][0])
    )
