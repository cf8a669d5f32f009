import pytest
from render.runs import Cell, store

from helpers import Project
from opmatrix.cli import main
from opmatrix.provision.cache import cache_in_use
from opmatrix.store.manifest import Scope
from opmatrix_cell.records import Result

A, B, OTHER = "fmod/eager/int64/a", "fmod/eager/int64/b", "fmod_like/eager/int64/a"


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPMATRIX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("COLUMNS", "120")
    return Project(tmp_path)


def stored(project, execution, scope=None, **by_version):
    cells = [
        Cell(
            f"torch{v[1:]}".replace("_", "."),
            results,
            {"torch": v[1:].replace("_", "."), "stack": v, "execution": execution + v},
        )
        for v, results in by_version.items()
    ]
    return store(project.path / "reports", cells, scope).path


def history(capsys, op="fmod"):
    assert main(["history", op]) == 0
    return " ".join(capsys.readouterr().out.split())


def test_versions_are_ordered_by_number_across_runs_and_gaps_are_stepped_over(project, capsys):
    stored(project, "1", v2_10={A: "fail", OTHER: "crash"}, v2_7={A: "pass", OTHER: "pass"})
    stored(project, "2", v2_8={A: None}, v2_9={A: "fail"}, v2_13={A: "pass"})
    said = history(capsys)
    assert f"regression of 1 case, such as {A} last good: torch2.7 first bad: torch2.9" in said
    assert "last bad: torch2.10 first good: torch2.13" in said
    assert "crash" not in said


def test_one_stack_being_right_and_wrong_on_the_same_inputs_is_flaky(project, capsys):
    for run, status in enumerate(["pass", "fail"]):
        stored(
            project,
            str(run),
            v2_7={A: Result("", status, inputs="1"), B: Result("", status, inputs=str(run + 1))},
        )
    assert f"1 flaky case in torch2.7, such as {A}" in history(capsys)


def test_an_unknown_operator_gets_the_nearest(project, capsys):
    stored(project, "1", v2_7={A: "pass"})
    assert (main(["history", "fmdo"]), "Did you mean 'fmod'" in capsys.readouterr().err) == (2, True)


def test_prune_spares_the_newest_the_pinned_and_the_one_that_the_gate_would_judge(project):
    pinned, old, whole = (stored(project, str(n), v2_7={A: "pass"}) for n in range(3))
    narrowed = stored(project, "3", Scope(ops=("fmod",)), v2_7={A: "pass"})
    project.write("matrix.toml", f'baseline = "{pinned.name}:torch2.7"\n[[cell]]\ntorch = "2.7"')
    environment, foreign = project.write("cache/envs/x/ready.json", ""), project.write("cache/mine/file", "")
    everything = [pinned, old, whole, narrowed, environment, foreign]

    assert main(["prune", "--keep", "1", "--dry-run"]) == 0
    with cache_in_use(project.path / "cache"):
        assert main(["prune", "--keep", "1"]) == 2
    assert all(path.exists() for path in everything)
    assert main(["prune", "--keep", "1"]) == 0
    assert [path for path in everything if not path.exists()] == [old, environment]
    assert main(["prune", "--keep", "0"]) == 0
    assert [path for path in everything if path.exists()] == [pinned, foreign]
