"""The real torch_npu wheels of the shipped matrix."""

import shutil
import time

import pytest
from cann.layout import write_cann

from helpers import CACHE, Project
from opmatrix.inspection.elf import stub_library
from opmatrix.inspection.stubs import OPAPI, WORKSPACE, kernel_names, read_needs, write_stubs

pytestmark = pytest.mark.xdist_group("inspection")

OLD = '[[cell]]\nname = "old"\ntorch = "2.7.1"\ntorch_npu = "2.7.1.post2"\n'
NEW = '[[cell]]\nname = "new"\ntorch = "2.10.0"\ntorch_npu = "2.10.0.post4"\n'
TOP = 'device = "cpu"\nmodes = ["eager", "backward"]\n'
SUITE = """
    import numpy as np

    from opmatrix_cell.ops import COMPOSED, ELEMENTARY, elementwise, operator

    one = {"dtypes": ("float32",), "accuracy": COMPOSED}
    elementwise("sin", "torch.sin(x)", np.sin, dtypes=("float32",), accuracy=ELEMENTARY)
    elementwise("crashes", "__import__('os').abort() or x", np.sin, device="npu", **one)
    elementwise("fmod", "torch.fmod(x, y)", np.fmod, scalars="y", device="npu", **one)
    elementwise("sinc", "torch.sinc(x)", np.sinc, device="npu", **one)
    elementwise("special.bessel_j0", "torch.special.bessel_j0(x)", None, device="npu", **one)
    operator("aminmax", "torch.aminmax(x)", None, x="m", modes="", device="npu", **one)
    operator("rope", "torch_npu.npu_apply_rotary_pos_emb(x, x, x, x)", None, x="b s n d", device="npu", **one)
    """


def project(folder, matrix):
    made = Project(folder, TOP + matrix)
    made.write("suite/ops_own.py", SUITE)
    return made


@pytest.fixture(scope="module")
def inspected(tmp_path_factory):
    made = project(tmp_path_factory.mktemp("inspected"), OLD + NEW)
    return made, made.run("inspect"), made.report


def test_inspect_finds_the_real_breaking_changes(inspected):
    _, output, report = inspected
    found = [(c["kind"], c["op"], c["detail"]) for c in report["inspection"]["changes"] if c["breaking"]]
    assert found[0] == ("default changed", "npu_apply_rotary_pos_emb", "layout defaults to 'BSND', not 'BSH'")
    assert ("call broken", "npu_format_cast", "customize_dtype is now keyword-only") in found
    assert len(found) == 9 and all(detail in output for _, _, detail in found)
    assert [(cell["aten"], cell["schemas"]) for cell in report["inspection"]["cells"]] == [
        ({"kernel": 1067, "composite": 1699, "fallback": 235, "absent": 156}, {"npu": 335, "atb": 34}),
        ({"kernel": 1084, "composite": 1720, "fallback": 232, "absent": 157}, {"npu": 424, "atb": 37}),
    ]


def test_the_dry_run_names_each_operators_kernels_and_outlives_a_crash(inspected):
    for cell in inspected[2]["inspection"]["cells"]:
        kernels = cell["kernels"]
        assert {"aclnnFmodTensor", "aclnnFmodScalar"} <= set(kernels["fmod"])
        assert {"aclnnSin", "aclnnCos"} <= set(kernels["sin"])
        assert (kernels["crashes"], kernels["special.bessel_j0"]) == ([], ["cpu:special_bessel_j0"])


def test_an_inspection_is_no_run_and_no_pass(inspected):
    made, _, report = inspected
    assert report["verdict"]["state"] == "incomplete"
    assert not any(count for cell in report["cells"] for count in cell["counts"].values())
    assert "There is no run" in made.run("gate", code=3)


def test_a_run_is_judged_on_it_later_and_elsewhere(inspected, tmp_path):
    made = project(tmp_path / "here", OLD + NEW)
    made.write(
        "suite/test_clean.py",
        """
        import os, pathlib

        def test_no_stub_is_in_reach():
            assert "stubs" not in str(os.environ) and "libascendcl" not in pathlib.Path("/proc/self/maps").read_text()
        """,
    )
    made.run("run")
    assert set(made.statuses().values()) == {"pass"}
    for file in ("index.html", "matrix.md"):
        assert "npu_apply_rotary_pos_emb" in (made.latest / file).read_text()

    elsewhere = Project(tmp_path / "there", TOP + OLD + NEW, OPMATRIX_CACHE=str(tmp_path / "empty"))
    shutil.copytree(made.path / "reports", elsewhere.path / "reports")
    elsewhere.run("gate", "--device", "cpu", code=1)
    (reason,) = elsewhere.report["verdict"]["reasons"]
    assert "default changed in npu_apply_rotary_pos_emb" in reason
    elsewhere.write("matrix.toml", TOP + OLD + NEW + '[[waiver]]\nop = "npu_apply_*"\nreason = "we pass it"')
    elsewhere.run("gate", "--device", "cpu")


def test_a_second_inspection_starts_no_process(inspected):
    made, _, report = inspected
    # No torch_npu can be imported in that time.
    made.write("matrix.toml", "startup_timeout = 0.001\n" + TOP + OLD + NEW)
    made.run("inspect")
    assert made.report["inspection"] == report["inspection"]


def test_no_stub_outlives_its_inspection(inspected):
    began = (inspected[0].path / "suite" / "ops_own.py").stat().st_mtime
    # The cache is shared with the tests that run beside this one. Their stubs go in time; leaked ones would stay.
    deadline, stubs = time.monotonic() + 600, list((CACHE / "inspection").glob("*/*.so"))

    def is_left(stub):
        try:
            return stub.stat().st_mtime >= began
        except FileNotFoundError:
            return False

    while stubs := list(filter(is_left, stubs)):
        assert time.monotonic() < deadline, stubs
        time.sleep(0.5)


def test_a_cann_on_disk_is_checked_for_what_it_exports(inspected, tmp_path, torch_python):
    (site,) = torch_python("2.10.0", "2.10.0.post4").parent.parent.glob("lib/*/site-packages")
    needs = read_needs(site)
    lacking = {"8.3.RC1": (), "9.0.0": ("aclnnAminmax", "aclnnSin", "aclnnSinc"), "9.1.0": ()}
    for version, left_out in lacking.items():
        kernels = [name + end for name in kernel_names(site) - set(left_out) for end in ("", WORKSPACE)]
        folder = write_cann(tmp_path / "cann" / version, version) / "lib64"
        write_stubs(site, folder, extra={OPAPI if version == "8.3.RC1" else "libopapi_math.so": kernels})
    symbols = sorted(needs.cann_symbols - {"aclrtMalloc"})
    (folder / "libgraph.so").write_bytes(stub_library("libgraph.so", symbols, needs.machine))

    made = project(tmp_path, f'cann_roots = "cann"\n{NEW}cann = {list(lacking)}')
    made.run("inspect")
    whole, partial, unloadable = made.report["inspection"]["cells"]
    assert (whole["problems"], "checked against CANN 8.3.RC1" in whole["summary"]) == ([], True)
    assert partial["problems"] == [
        "CANN 9.0.0 cannot serve: aminmax (aclnnAminmax)",
        "CANN 9.0.0 leaves to the CPU: sinc (aclnnSinc, aclnnSin)",
        "CANN 9.0.0 leaves to the legacy path: sin (aclnnSin)",
    ]
    assert unloadable["problems"] == ["torch_npu needs aclrtMalloc, which CANN 9.1.0 lacks"]
    changes = [
        (c["kind"], c["op"]) for c in made.report["inspection"]["changes"] if c["to"] == partial["cell"]
    ]
    assert changes == [
        ("missing from CANN", "aminmax"),
        ("lost to CPU fallback", "sinc"),
        ("launches changed", "sin"),
    ]


def test_a_mismatched_pair_names_its_undefined_symbol(tmp_path):
    made = project(tmp_path, '[[cell]]\ntorch = "2.7.1"\ntorch_npu = "2.10.0.post4"\n')
    assert "undefined symbol _Z" in made.run("inspect")
    assert made.report["inspection"]["cells"][0]["loads"] is False


def test_a_failed_inspection_does_not_break_a_cell_that_runs(tmp_path, torch_python):
    made = project(
        tmp_path, f'[[cell]]\nname = "own"\ninterpreter = "{torch_python("2.7.1", "2.7.1.post2")}"\n'
    )
    made.environ["PYTHONPATH"] = str(made.write("broken/torch_npu/__init__.py", "").parent.parent)
    made.run("run", "--op", "sin")
    (cell,) = made.report["inspection"]["cells"]
    assert (made.report["cells"][0]["state"], cell["summary"]) == ("complete", "not inspected") and cell[
        "problems"
    ]
