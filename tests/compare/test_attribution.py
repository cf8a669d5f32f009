from render.runs import Cell, report_of

from opmatrix_cell.records import Loaded

CASE = "add/eager/float32/a"


def cell(name, status, torch="2.7.1", cann="8.5.0", **more):
    return Cell(
        name, {CASE: status}, {"device": "npu", "torch": torch, "torch_npu": torch, "cann": cann, **more}
    )


def attribution(tmp_path, *cells):
    (finding,) = report_of(tmp_path, cells).verdict.blocking
    return finding.attribution


def test_a_pair_that_differs_in_one_axis_settles_a_wider_step(tmp_path):
    cells = cell("a", "pass"), cell("b", "fail", cann="9.0.0"), cell("c", "fail", "2.10.0", "9.1.0")
    assert attribution(tmp_path, *cells) == "CANN 8.5.0 → 9.0.0: a and b differ in nothing else."


def test_otherwise_the_suspects_and_the_cell_that_would_settle_it_are_named(tmp_path):
    cells = cell("a", "pass"), cell("b", "pass", cann="9.0.0"), cell("c", "fail", "2.10.0", "9.1.0")
    said = attribution(tmp_path, *cells)
    assert said.startswith("Suspects: CANN 8.5.0 → 9.1.0; torch_npu 2.7.1 → 2.10.0; torch 2.7.1 → 2.10.0.")
    assert said.endswith('torch = "2.7.1", torch_npu = "2.7.1", cann = "9.1.0".')


def test_a_driver_variable_or_package_is_a_suspect_too(tmp_path):
    for more, named in [
        ({"loaded": Loaded(driver="26.0")}, "driver"),
        ({"loaded": Loaded(soc="Ascend910_9391")}, "SoC"),
        ({"env": {"TASK_QUEUE_ENABLE": "2"}}, "variables (TASK_QUEUE_ENABLE)"),
        ({"packages": {"scipy": "1"}}, "other packages (scipy)"),
    ]:
        said = attribution(tmp_path, cell("a", "pass"), cell("b", "fail", cann="9.0.0", **more))
        assert said.startswith("Suspects: CANN") and named in said


def test_packages_chosen_for_cann_count_as_cann_and_are_listed(tmp_path):
    more = {"packages": {"triton-ascend": "3.2.1"}, "cann_packages": ["triton-ascend"]}
    said = attribution(tmp_path, cell("a", "pass"), cell("b", "fail", cann="9.0.0", **more))
    assert said.startswith("CANN 8.5.0 → 9.0.0, with triton-ascend:")


def test_cann_is_never_blamed_where_it_did_not_run(tmp_path):
    said = attribution(
        tmp_path, cell("a", "pass", device="cpu"), cell("b", "fail", "2.10.0", "9.1.0", device="cpu")
    )
    assert said.startswith("torch 2.7.1 → 2.10.0:")


def test_a_wheel_rebuilt_under_one_name_is_an_axis(tmp_path):
    cells = cell("a", "pass", wheels={"torch-npu": "1"}), cell("b", "fail", wheels={"torch-npu": "2"})
    assert attribution(tmp_path, *cells).startswith("torch_npu 2.7.1 (another build):")
