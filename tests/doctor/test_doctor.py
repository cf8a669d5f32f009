import platform
from pathlib import Path

import pytest
import standin
from cann.bench import Bench, write_npu_smi
from cann.layout import write_cann

from opmatrix.cli import main
from opmatrix.doctor.smoke import anonymous
from opmatrix.plan import pairings
from opmatrix.plan.matrix import load_matrix


@pytest.fixture
def bench(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", write_npu_smi(tmp_path / "bin"))
    (tmp_path / "suite").mkdir()
    return Bench(tmp_path, monkeypatch)


@pytest.fixture
def doctor(capsys):
    def doctor(code):
        found, output = main(["doctor"]), capsys.readouterr().out
        assert found == code, output
        return [" ".join(line.split()) for line in output.splitlines()]

    return doctor


def cell(torch, torch_npu, cann):
    return f'torch = "{torch}"\ntorch_npu = "{torch_npu}"\ncann = "{cann}"'


def test_a_fit_host_passes_and_an_unlisted_pair_is_only_noted(bench, doctor):
    home = write_cann(bench.system / "usr/local/Ascend", "9.0.0", atb=True)
    (driver := home.parent / "driver").mkdir()
    (driver / "version.info").write_text("Version=25.3.rc1\nascendhal_version=7.35\ncompatible_version=[x]\n")
    bench.matrix(cell=cell("2.7.1", "2.7.1", "9.0.0"))
    lines = doctor(0)
    assert {"ok Driver 25.3.rc1.", "ok NPUs: 2 x 910B3.", f"ok CANN 9.0.0 in {home}, with ATB."} <= set(lines)
    notes = "\n".join(line for line in lines if line.startswith("note"))
    for words in (
        "NPU 96 the health Warning",
        "Its official pair is CANN 8.3.RC1",
        "Driver 25.3.rc1 is not listed",
    ):
        assert words in notes
    assert not (bench.path / "cache/envs").exists()


def test_an_impossible_pair_is_an_error_that_names_the_right_one(bench, doctor):
    bench.matrix(cell=cell("2.10.0", "2.7.1.post8", "9.1.0"))
    advice = 'Set torch = "2.7.1", or torch_npu = "2.10.0.post4".'
    assert f"error torch_npu 2.7.1.post8 cannot load on torch 2.10.0. {advice}" in doctor(2)


def test_it_says_what_a_run_would_break_on(bench, doctor, monkeypatch):
    good = cell("2.7.1", "2.7.1.post4", "9.0.0")
    bench.matrix(cell=good)
    assert any(line.startswith("error") and "accept_cann_licence" in line for line in doctor(3))
    bench.matrix('accept_cann_licence = true\ncann_mirror = "http://127.0.0.1:1"', good)
    assert any("will be downloaded and installed" in line and "910b-ops" in line for line in doctor(0))
    write_cann(bench.home / "Ascend", "9.0.0", operators=False)
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "0, 1")
    write_npu_smi(bench.path / "bin", "dcmi module initialize failed\n")
    errors = "\n".join(line for line in doctor(3) if line.startswith("error"))
    for words in ("dcmi module initialize failed", "ids and commas only", "has no operator package"):
        assert words in errors


def test_the_shipped_matrix_has_only_listed_pairs_and_a_host_alone_can_be_checked(bench, doctor):
    assert any("no cell was checked" in line for line in doctor(0))
    assert main(["init"]) == 0
    cells = load_matrix(Path("matrix.toml")).cells
    assert {pairings.standing(each.torch_npu, each.cann) for each in cells} == {"official", "compatible"}
    assert all(pairings.torch_for(each.torch_npu) == each.torch for each in cells)


@pytest.mark.parametrize(
    ("installed", "proposed"),
    [
        (["9.0.0", "8.3.RC1"], [("2.8.0", "2.8.0", "8.3.RC1"), ("2.8.0", "2.8.0.post4", "9.0.0")]),
        (["8.5.1"], [("2.8.0", "2.8.0.post2", "8.5.1"), ("2.9.0", "2.9.0", "8.5.1")]),
        (["9.0.0", "9.3.0"], [("2.9.0", "2.9.0.post2", "9.0.0"), ("2.9.0", "2.9.0.post6", "9.3.0")]),
    ],
)
def test_init_proposes_cells_that_a_later_shell_can_run(bench, doctor, monkeypatch, installed, proposed):
    write_cann(bench.home / "Ascend", "8.0.0", operators=False)
    monkeypatch.setenv("ASCEND_HOME_PATH", str(write_cann(bench.path / "odd place", installed[0])))
    for version in installed[1:]:
        write_cann(bench.system / "usr/local/Ascend", version)
    assert main(["init"]) == 0
    monkeypatch.delenv("ASCEND_HOME_PATH")
    file = Path("matrix.toml")
    file.write_text(file.read_text().replace('"auto"', '"npu"'))
    assert [(each.torch, each.torch_npu, each.cann) for each in load_matrix(file).cells] == proposed
    assert sum(line.startswith("ok It uses CANN") for line in doctor(0)) == 2


def test_the_smoke_file_names_nobody(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ada")
    monkeypatch.setenv("LOGNAME", "ada")
    monkeypatch.setattr(platform, "node", lambda: "npu-7.lab.example")
    text = "/srv/lab/a /home/ada/b ada@npu-7 10.1.2.3 https://u:p@wheels.example/a hunter22 7.7.0.1.220 adapt"
    expected = "<project>/a ~/b <user>@<host> <address> <address> *** 7.7.0.1.220 adapt"
    assert anonymous(text, Path("/srv/lab"), {"MY_TOKEN": "hunter22"}) == expected


def test_smoke_runs_the_real_torch_npu_and_does_not_take_a_stand_in_for_an_npu(tmp_path, torch_python):
    python = torch_python("2.10.0", "2.10.0.post4")
    cann = standin.install(tmp_path / "project/cann", "9.0.0", python, wrong=["Exp"])
    project = standin.project(tmp_path / "project", cann, PATH=write_npu_smi(tmp_path / "bin"))
    project.run("doctor", "--smoke", code=3)
    text = (project.path / "reports/doctor.txt").read_text()
    errors = [line.split(None, 1)[1] for line in text.splitlines() if line.startswith("  error")]
    assert errors[0] == "The runtime is a stand-in, so no NPU was tested."
    assert {line.partition("/")[0] for line in errors[2:]} == {"exp"}
    for words in (
        "on Ascend910B1",
        "9.0.0 by its runtime",
        "aclnnAdd",
        "fallback of special.bessel_j0 was seen",
    ):
        assert words in text
    assert str(project.path) not in text
    assert not (project.path / "reports/runs").exists()
