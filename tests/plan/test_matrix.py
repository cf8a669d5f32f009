import json
import tomllib

import jsonschema
import pytest

from helpers import REPOSITORY, Project
from opmatrix.cli import main
from opmatrix.plan import cells
from opmatrix.plan.matrix import load_matrix
from opmatrix.plan.schema import schema_text

CELL = '[[cell]]\ntorch = "2.7.1"\n'
WAIVER = CELL + "[[waiver]]\n"


def load(tmp_path, text):
    (tmp_path / "matrix.toml").write_bytes(text.encode())
    return load_matrix(tmp_path / "matrix.toml")


def test_the_shipped_matrix_expands_to_three_cells():
    assert [cell.name for cell in load_matrix(REPOSITORY / "matrix.toml").cells] == [
        "torch2.7.1-npu2.7.1.post2-cann8.5.0",
        "torch2.7.1-npu2.7.1.post2-cann9.0.0",
        "torch2.10.0-npu2.10.0.post4-cann9.1.0",
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CELL + 'torch_nup = "2.7.1"', ["[[cell]] 1", "torch_nup", "Did you mean 'torch_npu'"]),
        ('[[cell]]\ntorhc = "2.7.1"', ["torhc", "Did you mean 'torch'"]),
        ('[[cells]]\ntorch = "2.7.1"', ["cells", "Did you mean 'cell'"]),
        ("[[cell]]\ntorch = 2.10", ["`torch`", "number", 'torch = "2.10"']),
        ("python = 3.10\n" + CELL, ["`python`", 'python = "3.10"']),
        ("[[cell]]\ntorch = 2.7.1", ["line 2", "`torch`", "quotes"]),
        ('[[cell]]\ntorch =\xa0"2.7.1"', ["line 2", "no-break space"]),
        ("[[cell]]\ntorch = “2.7.1”", ["left double quotation mark"]),
        (CELL + CELL, ["`name`", "2 cells are named 'torch2.7.1'"]),
        (CELL + 'name = "../elsewhere"', ["`name`", "is a path"]),
        (CELL + 'name = "run:cell"', ["`name`", "cannot name a cell"]),
        ("", ["`cell`", "no cells", "[[cell]]"]),
        ('[cell]\ntorch = "2.7.1"', ["double brackets"]),
        ('torch = "2.7.1"', ["belongs to a cell"]),
        (CELL + 'baseline = "a"', ["belongs at the top"]),
        ('cann = "9.0.0"\n' + CELL, ["Move the version into a [[cell]]"]),
        ('[[cell]]\ncann = "9.0.0"', ["names no torch"]),
        ('[[cell]]\ntorch = ">=2.7"', ["neither one version nor a wheel"]),
        ('[[cell]]\ntorch = "numpy-2.0-py3-none-any.whl"', ["a wheel of numpy"]),
        ("[[cell]]\ntorch = []", ["`torch`", "empty"]),
        (CELL + 'cann = "9.0"', ["`cann`", "in full"]),
        (CELL + 'torch-npu = "1"\ntorch_npu = "2"', ["same key"]),
        ('device = "gpu"\n' + CELL, ["`device`", "'gpu' is not known"]),
        ('modes = ["eagre"]\n' + CELL, ["`modes`", "Did you mean 'eager'"]),
        ('baseline = "torch2.7"\n' + CELL, ["`baseline`", "Did you mean 'torch2.7.1'"]),
        (CELL + 'packages = ["torch==2.8"]', ["key of its own"]),
        ('[[cell]]\ninterpreter = "python"', ["`name`"]),
        ('suites = ["nowhere"]\n' + CELL, ["`suites`", "nowhere does not exist"]),
        (WAIVER + 'op = "fmod"', ["[[waiver]] 1", "`reason`", "required"]),
        (WAIVER + 'reason = "x"', ["what to waive"]),
        (WAIVER + 'op = "a"\nreason = "x"\ncann = "~9"', ["`cann`", "not a version range"]),
        (WAIVER + 'op = "a"\nreason = "x"\nexpires = "soon"', ["`expires`", "not a date"]),
        (
            f"[[cell]]\ntorch = {[f'2.{n}' for n in range(99)]}\ncann = {[f'9.0.{n}' for n in range(99)]}",
            ["over 1000"],
        ),
    ],
    ids=lambda value: value[-1] if isinstance(value, list) else "",
)
def test_a_mistake_gets_one_message_before_anything_is_installed(tmp_path, capsys, text, words):
    (tmp_path / "matrix.toml").write_text(text)
    assert main(["run", "--config", str(tmp_path / "matrix.toml")]) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert [word for word in words if word not in message] == [], message
    assert [path.name for path in tmp_path.iterdir()] == ["matrix.toml"]


def test_ordinary_spellings_give_the_same_cells(tmp_path):
    clean = load(tmp_path, CELL + 'torch_npu = "2.7.1.post2"\ncann = "8.3.RC1"\n').cells
    typed = '\ufeffdevice = "Auto"\r\n[[cell]]\r\ntorch = " 2.7.1"\r\ntorch-npu = "2.7.1-post2"\r\ncann = ["8.3.rc1"]'
    assert load(tmp_path, typed).cells == clean


def test_a_cell_overrides_the_defaults_and_adds_to_their_variables(tmp_path):
    top = 'device = "cuda"\npython = "3.10"\nenv = { A = "1", B = "1" }\n'
    first, second = load(tmp_path, top + CELL + CELL + 'name = "b"\ndevice = "cpu"\nenv = { B = 2 }').cells
    assert (first.device, first.python, first.env) == ("cuda", "3.10", {"A": "1", "B": "1"})
    assert (second.device, second.python, second.env) == ("cpu", "3.10", {"A": "1", "B": "2"})


def test_a_named_list_and_a_wheel_are_named_by_their_versions(tmp_path):
    wheel = "rc/torch_npu-2.8.0rc1-cp311-cp311-linux_aarch64.whl"
    matrix = load(
        tmp_path, CELL + 'name = "lab"\ncann = ["8.5.0", "9.0.0"]\n' + CELL + f'torch_npu = "{wheel}"'
    )
    assert [cell.name for cell in matrix.cells] == [
        "lab-cann8.5.0",
        "lab-cann9.0.0",
        "torch2.7.1-npu2.8.0rc1",
    ]
    assert matrix.cells[-1].torch_npu == str(tmp_path / wheel)


def test_auto_is_npu_wherever_a_driver_is(tmp_path, monkeypatch):
    monkeypatch.setattr(cells, "_DRIVER_SIGNS", [tmp_path])
    assert load(tmp_path, CELL).cells[0].device == "npu"


def test_the_shipped_schema_is_current_and_tells_right_from_wrong():
    shipped = (REPOSITORY / "src/opmatrix/matrix.schema.json").read_text()
    assert shipped == schema_text(), "run `opmatrix schema > src/opmatrix/matrix.schema.json`"
    schema = json.loads(shipped)
    jsonschema.validate(
        tomllib.loads((REPOSITORY / "matrix.toml").read_text() + "\n" + CELL + 'torch-npu = "1"'), schema
    )
    for wrong in ("[[cell]]\ntorch = 2.10", '[[cell]]\ntorhc = "2.7.1"', 'device = "gpu"'):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(tomllib.loads(wrong), schema)


def test_operators_in_a_file_that_would_never_run_are_refused(tmp_path):
    project = Project(tmp_path, '[[cell]]\ntorch = "2.10.0"\n')
    declaration = "from opmatrix_cell.ops import elementwise\nelementwise('neg', '-x', None)\n"
    for name in ("ops_named.py", "_parked.py", "imported.py"):
        project.write(f"suite/{name}", declaration)
    project.write("suite/ops_importing.py", "import imported")
    project.write("suite/helper.py", "from opmatrix_cell.ops import elementwise\ndef f():\n    elementwise()")
    matrix = load_matrix(tmp_path / "matrix.toml")
    matrix.check_paths(matrix.cells)
    project.write("suite/nested/mine.py", declaration)
    assert "Rename it ops_mine.py" in project.run("run", code=2)
