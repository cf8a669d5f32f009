"""What a cell gets on the NPU. Its packages are small empty wheels."""

import os
import subprocess
import sys
import zipfile
from dataclasses import replace

import pytest
from cann.layout import write_cann
from provision.test_install import write_stack, write_wheel

from opmatrix.errors import BrokenCellError
from opmatrix.provision.cann.find import available_cann_versions, find_existing
from opmatrix.provision.cann.layout import install_at
from opmatrix.provision.cann.variables import with_cann
from opmatrix.provision.cann.verify import verify_loaded
from opmatrix.provision.recipe import CANN_PACKAGES, project_of, recipe_for
from opmatrix.provision.stack import provision
from opmatrix_cell.records import Loaded

CELL = 'torch = "2.7.1"\ntorch_npu = "2.7.1.post2"\n'
DRIVER = "/usr/local/Ascend/driver/lib64"


def sourced(home, **variables):
    """A shell that has sourced this CANN."""
    return with_cann(install_at(home), {"PATH": os.defpath, **variables}, {})


@pytest.mark.parametrize(("theirs", "ours"), [("8.3.RC1", "9.0.0"), ("9.0.0", "8.3.RC1")])
def test_nothing_of_the_callers_cann_reaches_a_cell(tmp_path, theirs, ours):
    shell = sourced(
        write_cann(tmp_path / "theirs", theirs, atb=True), LD_LIBRARY_PATH=DRIVER, PYTHONPATH="/mine"
    )
    shell |= {"SHELLOPTS": "nounset", "LD_PRELOAD": "/gone/ascend-toolkit/7.0.0/lib64/libold.so"}
    home = write_cann(tmp_path / "ours", ours)
    variables = with_cann(install_at(home), shell, {})
    assert install_at(tmp_path / variables["ASCEND_HOME_PATH"]).home == home
    assert not [name for name, value in variables.items() if "/theirs/" in value or name.startswith("ATB_")]
    assert "LD_PRELOAD" not in variables
    assert variables["LD_LIBRARY_PATH"].endswith(f":{DRIVER}") and variables["PYTHONPATH"].endswith(
        "/tbe:/mine"
    )


def test_a_cells_own_variables_win_and_its_folders_come_first(tmp_path):
    home = write_cann(tmp_path, "9.0.0", atb=True)
    own = {"LCCL_DETERMINISTIC": "1", "LD_LIBRARY_PATH": "/mine", "ODD": "a\r\nb $(c)"}
    variables = with_cann(install_at(home), own, own, cxx11_abi=False)
    atb = f"{tmp_path}/nnal/atb/latest/atb/cxx_abi_0"
    assert variables["LD_LIBRARY_PATH"].split(":")[:3] == ["/mine", f"{atb}/lib", f"{home}/lib64"]
    assert (variables["LCCL_DETERMINISTIC"], variables["ODD"]) == ("1", own["ODD"])
    assert "" not in variables["PYTHONPATH"].split(":")


@pytest.mark.parametrize("versions", [("8.2.RC1", "8.3.RC1"), ("8.5.0", "9.0.0")])
def test_an_older_version_in_a_shared_prefix_is_not_replaced_by_latest(tmp_path, versions):
    older = write_cann(tmp_path, versions[0], atb=True)
    write_cann(tmp_path, versions[1], atb=True)
    variables = sourced(older)
    assert variables["ASCEND_HOME_PATH"] == str(older)
    assert variables["ATB_HOME_PATH"].startswith(f"{tmp_path}/nnal/atb/{versions[0]}/")
    assert not [value for value in variables.values() if "/latest" in value or f"{versions[1]}/" in value]


def test_atb_of_another_version_is_not_borrowed(tmp_path):
    older = write_cann(tmp_path, "8.5.0")
    write_cann(tmp_path, "9.0.0", atb=True)
    assert "ATB_HOME_PATH" not in sourced(older)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("export ASCEND_HOME_PATH=/moved", "sets ASCEND_HOME_PATH to /moved"),
        ("echo why; exit", "ended the shell"),
    ],
)
def test_a_script_that_does_not_select_its_cann_breaks_the_cell(tmp_path, script, message):
    home = write_cann(tmp_path, "9.0.0")
    (home / "set_env.sh").write_text(script)
    with pytest.raises(BrokenCellError, match=message):
        sourced(home)


def test_installs_are_found_by_their_version_files(bench):
    homes = {
        "8.2.RC1": write_cann(bench.system / "usr/local/Ascend", "8.2.RC1"),
        "8.3.RC1": write_cann(bench.home / "Ascend", "8.3.RC1"),
        "8.5.0": write_cann(bench.path / "more/one", "8.5.0").rename(bench.path / "more/one/cann-renamed"),
        "10.0.0": write_cann(bench.path / "recorded", "10.0.0"),
    }
    (bench.home / "Ascend/ascend_cann_install.info").write_text(f"Install_Path={bench.path}/recorded\r\n")
    matrix = bench.matrix('cann_roots = "more"', tables='[cann."9.0.0"]\ninstallers = "files"')
    assert {version: find_existing(version, matrix, bench.environ).home for version in homes} == homes
    assert available_cann_versions(matrix) == ["8.2.RC1", "8.3.RC1", "8.5.0", "9.0.0", "10.0.0"]


@pytest.mark.parametrize(
    "path",
    ["", "ascend-toolkit", "ascend-toolkit/latest", "ascend-toolkit/8.3.RC1", "ascend-toolkit/set_env.sh"],
)
def test_a_path_may_name_any_part_of_an_install_but_not_another_version(bench, path):
    home = write_cann(bench.path / "A", "8.3.RC1")
    matrix = bench.matrix(tables=f'[cann."8.3.rc1"]\npath = "A/{path}"\n[cann."9.0.0"]\npath = "A/{path}"')
    assert find_existing("8.3.RC1", matrix, {}).home == home
    with pytest.raises(BrokenCellError, match=r"names CANN 9\.0\.0, but .* holds CANN 8\.3\.RC1"):
        find_existing("9.0.0", matrix, {})


def test_a_loaded_cann_that_is_not_the_cells_is_named(tmp_path):
    install, other = install_at(write_cann(tmp_path / "a", "9.0.0")), write_cann(tmp_path / "b", "8.3.RC1")
    own = [f"{install.home}/lib64/libascendcl.so", f"{DRIVER}/libascend_hal.so"]
    for unknown_or_same in ("", "9.0.0", "9.0.0-beta.2", "9.0.T2", "8.2.0.2.220", "7.7.T20.0.B210"):
        verify_loaded(install, Loaded(cann_files="9.0.0", cann_runtime=unknown_or_same, cann_libraries=own))
    for loaded, named in (
        (Loaded(cann_files="8.5.0"), "version files name CANN 8.5.0"),
        (Loaded(cann_runtime="9.0.1"), "runtime reports CANN 9.0.1"),
        (
            Loaded(cann_libraries=[*own, f"{other}/lib64/libgraph.so"]),
            "libgraph.so was loaded from CANN 8.3.RC1",
        ),
        (Loaded(cann_libraries=["/usr/lib/libopapi.so"]), "libopapi.so was loaded from /usr/lib"),
    ):
        with pytest.raises(BrokenCellError, match=f"The cell has CANN 9.0.0.*{named}"):
            verify_loaded(install, loaded)


def test_off_the_npu_cann_makes_no_difference_to_the_recipe(bench):
    matrix = bench.matrix(cell=CELL + 'cann = ["8.3.RC1", "9.0.0"]')
    on_cpu = {recipe_for(replace(cell, device="cpu"), matrix.cache, {}) for cell in matrix.cells}
    (recipe,) = on_cpu
    assert "decorator" not in recipe.others
    assert "decorator" in recipe_for(matrix.cells[0], matrix.cache, {}).others


@pytest.fixture
def equip(bench):
    wheels = bench.path / "wheels"
    write_stack(lambda _: wheels)
    for name in {*map(project_of, CANN_PACKAGES), "pycparser", "pybind11"} - {"pyyaml", "scipy"}:
        needs = ["pycparser", "numpy"] if name == "cffi" else []
        write_wheel(wheels, name.replace("-", "_"), "3.20.3", requires=needs)
    write_wheel(wheels, "triton_ascend", "3.2.0", requires=["numpy==2.3.0"])

    def equip(cell, environ=None, **options):
        matrix = bench.matrix('wheelhouse = "wheels"\ncann_roots = "."', CELL + cell)
        environ = bench.environ | {"UV_CACHE_DIR": str(bench.path / "uv")} | (environ or {})
        return provision(matrix.cells[0], matrix, environ, say=print, log=print, **options)

    return equip


def test_a_cell_gets_its_canns_packages_logs_and_caches(bench, equip):
    home = write_cann(bench.path / "a", "8.5.0", atb=True)
    write_cann(bench.path / "b", "9.0.0")
    python = "cp{}{}".format(*sys.version_info)
    (folder := bench.path / "a/nnal/atb/8.5.0/whl").mkdir()
    with zipfile.ZipFile(folder / f"torch_atb-0.0.1-{python}-none-any.whl", "w") as wheel:
        wheel.writestr("torch_atb/__init__.py", "")
    shell = {"ASCEND_PROCESS_LOG_PATH": "/shared", "ACL_OP_COMPILER_CACHE_DIR": "/shared"}

    first = equip('cann = "8.5.0"\nenv = { OMP_NUM_THREADS = 2 }', shell)
    imports = [first.python, "-c", "import torch_atb, triton_ascend, pybind11, decorator"]
    assert subprocess.run(imports, env=first.environ).returncode == 0
    assert (first.atb, first.mode_hints, first.environ["ASCEND_HOME_PATH"]) == (True, {}, str(home))
    kept = [
        first.environ[name]
        for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "TORCH_DEVICE_BACKEND_AUTOLOAD")
    ]
    assert kept == ["2", "1", "0"]
    assert first.environ["PATH"].split(":")[:2] == [os.path.dirname(first.python), f"{home}/bin"]  # noqa: PTH120
    assert {"cffi", "pycparser", "triton-ascend", "pybind11"} <= set(first.info.cann_packages)
    assert not {"numpy", "pyyaml", "scipy"} & set(first.info.cann_packages)
    assert (first.info.packages["numpy"], first.info.cann_components["atb"]) == ("1.26.4", "8.5.0")

    second = equip('cann = "9.0.0"', shell)
    assert (second.python, second.atb) == (first.python, False)
    assert "triton-ascend==3.2.1 could not be installed" in second.mode_hints["compile"]
    for stack in (first, second):
        stack.use_caches(bench.path / "cache")
    for name in (*shell, "ASCEND_WORK_PATH", "ASCEND_CACHE_PATH", "TRITON_CACHE_DIR"):
        folders = {bench.path / stack.environ[name] for stack in (first, second)}
        assert len(folders) == 2 and all(
            f.is_dir() and f.is_relative_to(bench.path / "cache") for f in folders
        )

    assert "triton-ascend" not in equip('cann = "8.5.0"\nmodes = "eager"').info.packages
    assert equip('cann = "9.0.0"', compiles=False).mode_hints == {}
    before = second.identity()
    write_cann(bench.path / "b", "9.0.0", inner="rebuilt")
    assert equip('cann = "9.0.0"', shell).identity() != before
    second.accept(Loaded(driver="26.0.rc1"))
    assert second.identity() != before

    inherited = equip("", sourced(home))
    assert (inherited.info.cann, inherited.atb, inherited.environ["ASCEND_HOME_PATH"]) == (
        "8.5.0",
        True,
        str(home),
    )


def test_a_cell_without_a_usable_cann_breaks_before_torch_is_installed(bench, equip):
    write_cann(bench.path / "a", "9.0.0", operators=False)
    with pytest.raises(BrokenCellError, match="has no operator package"):
        equip('cann = "9.0.0"')
    with pytest.raises(BrokenCellError, match=r"names no `cann`.*Installed here: 9\.0\.0"):
        equip("")
    assert not (bench.path / "cache/envs").exists()
