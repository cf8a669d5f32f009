"""The npu device and its modes, on the real torch_npu of two releases."""

import json
import os
import subprocess
from pathlib import Path

import pytest
import standin

from helpers import CACHE, cell_environ

pytestmark = pytest.mark.xdist_group("npu-device")
SCENARIOS = Path(__file__).parent / "fixtures" / "scenarios.py"


@pytest.fixture(scope="module", params=["2.10.0.post4", "2.7.1.post2"])
def found(request, torch_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("device")
    python = torch_python(request.param.partition(".post")[0], request.param)
    home = standin.install(
        folder,
        "9.0.0",
        python,
        atb=True,
        devices=4,
        bad_device=3,
        good_for=2,
        wrong=["Sin"],
        missing=["Aminmax", "Cos"],
        refused={"Neg": "INT32"},
        queued=["Sqrt"],
        hardware_fault={"Tanh": "always"},
        out_of_memory={"Exp": "always"},
    ).home
    environ = cell_environ()
    environ |= {
        "LD_LIBRARY_PATH": str(home / "lib64"),
        "PYTHONPATH": os.pathsep.join([environ["PYTHONPATH"], str(home / "python" / "site-packages")]),
        "ASCEND_HOME_PATH": str(home),
        "ASCEND_OPP_PATH": str(home / "opp"),
        "ASCEND_PROCESS_LOG_PATH": str(folder / "log"),
        "PYTHONPYCACHEPREFIX": str(CACHE / "bytecode"),
        "ASCEND_RT_VISIBLE_DEVICES": "1,3",
    }
    with (folder / "output").open("ab") as output:
        command = [python, SCENARIOS, standin.SUITE, folder / "found.json"]
        process = subprocess.run(command, env=environ, stdout=output, stderr=output, cwd=folder, timeout=600)
    assert not process.returncode, (folder / "output").read_text()
    outcomes = json.loads((folder / "found.json").read_text())
    assert not [outcome for outcome in outcomes.values() if isinstance(outcome, str)]
    return {**outcomes, "release": request.param, "home": home}


def results(found, prefix):
    chosen = [result for case, result in found["started"]["results"].items() if case.startswith(prefix)]
    assert chosen, prefix
    return chosen


def statuses(by_case):
    return {case: result["status"] for case, result in by_case.items()}


def test_counting_sees_the_visible_devices_and_starts_none(found):
    assert (found["count"], found["started_by_counting"]) == (2, False)


def test_it_describes_what_was_really_loaded(found):
    loaded = found["started"]["loaded"]
    libraries = list(map(Path, loaded.pop("cann_libraries")))
    assert {"libascendcl.so", "libopapi.so"} <= {library.name for library in libraries}
    assert {library.parent for library in libraries} == {(found["home"] / "lib64").resolve()}
    expected = {"torch_npu": found["release"], "cann_files": "9.0.0", "cann_runtime": "9.0.0"}
    expected |= {"driver": "25.5.1", "soc": "Ascend910B1", "stand_in": True}
    assert {key: loaded[key] for key in expected} == expected


def test_every_canary_passes_and_hf32_is_off(found):
    modes = ("eager", "out", "inplace", "backward", "format", "atb")
    assert found["started"]["canaries"] == dict.fromkeys(modes, "pass")
    assert found["started"]["hf32"] == [False, False]


def test_kernels_are_recorded_and_the_legacy_path_is_marked(found):
    for prefix, kernel in {"add/eager": "aclnnAdd", "add/out": "aclnnAdd", "cos/eager": "legacy:Cos"}.items():
        assert {(result["status"], result["kernels"][-1]) for result in results(found, prefix)} == {
            ("pass", kernel)
        }


@pytest.mark.parametrize(
    ("prefix", "kernel"),
    [
        ("special.bessel_j0/eager", "cpu:special_bessel_j0"),
        ("special.bessel_j0/out", "cpu:special_bessel_j0"),
        ("sinc/eager", "cpu:sinc"),
        ("logit/eager/float", "cpu:logit"),
    ],
)
def test_both_kinds_of_fallback_show_on_every_case(found, prefix, kernel):
    fallen = results(found, prefix)
    assert len(fallen) > 1
    assert all(result["status"] == "fallback" and kernel in result["kernels"] for result in fallen)


@pytest.mark.parametrize(
    ("fault", "status", "cause", "healthy"),
    [
        ("absent", "unsupported", "this CANN lacks the kernel: aclnnAminmax or", True),
        ("no_legacy_kernel", "unsupported", "no legacy kernel takes these inputs: Asin, in the queue", False),
        ("queued", "error", "a core raised an exception: aclnnSqrt, in the queue", False),
        ("hardware", "missing", "hardware fault", False),
        ("memory", "missing", "out of device memory", True),
    ],
)
def test_an_error_gets_the_status_of_its_signature(found, fault, status, cause, healthy):
    result = found[fault]
    assert (result["status"], result["healthy"]) == (status, healthy)
    assert result["message"].startswith(cause)


def test_a_device_that_has_gone_bad_is_unhealthy_in_every_process(found):
    assert (found["going_bad"], found["gone_bad"]) == ([True, True, False], [False] * 3)


def test_a_refused_dtype_costs_no_other(found):
    by_dtype = {result["case"].split("/")[2]: result["status"] for result in results(found, "neg/eager")}
    assert by_dtype == {"int32": "unsupported", "bfloat16": "pass", "float32": "pass", "float64": "pass"}


def test_a_failure_keeps_its_own_plog_errors_and_no_chatter(found):
    plog = found["queued"]["message"].partition("\nplog:\n")[2]
    assert plog.startswith("[ERROR]") and plog.endswith("exception in Sqrt") and "\n" not in plog


def test_narrowed_float64_does_not_pass(found):
    (result,) = results(found, "to/")
    assert result["status"] == "unsupported" and "gave float32 where float64" in result["message"]


def test_a_chip_without_bfloat16_or_infinity_is_not_asked_for_them(found):
    by_case = statuses(found["first_generation"])
    assert by_case["neg/eager/bfloat16/ordinary"] == "unsupported"
    assert by_case["neg/eager/float32/ordinary"] == "pass"
    assert by_case["abs/eager/float32/inf"] == "skipped"
    assert results(found, "abs/")[0]["status"] == "pass"


def test_private_formats_really_reach_the_kernel(found):
    by_format = {
        result["case"]: (result["status"], result["kernels"]) for result in results(found, "fmod/format")
    }
    assert by_format == {
        f"fmod/format/{dtype}/{layout}": ("pass", [kernel])
        for dtype in ("float16", "float32")
        for layout, kernel in {
            "ND": "aclnnFmodTensor",
            "NC1HWC0": "legacy:Mod",
            "FRACTAL_NZ": "legacy:Mod",
        }.items()
    }
    # A vector has no private format.
    assert not any(case.startswith("vdot/format") for case in found["started"]["results"])


def test_format_mode_leaves_each_release_its_own_default(found):
    by_default = found["release"] == "2.7.1.post2"
    assert found["started"]["formats_allowed"] == [by_default, by_default]


def test_a_dropped_format_does_not_pass(found):
    dropped = found["dropped_format"]["add/format/float32/FRACTAL_NZ"]
    assert dropped["status"] == "unsupported" and "kept another format" in dropped["message"]


def test_atb_has_its_own_operators_and_dtypes(found):
    planned = {result["case"].rpartition("/")[0]: result["status"] for result in results(found, "")}
    assert {group: status for group, status in planned.items() if "/atb/" in group} == dict.fromkeys(
        ["eq/atb/float16", "eq/atb/float32", "add/atb/float16", "add/atb/float32", "neg/atb/bfloat16"], "pass"
    )


def test_an_atb_comparison_that_writes_nothing_or_zeros_fails(found):
    assert [set(statuses(each).values()) for each in found["idle_atb"]] == [{"pass"}, {"fail"}, {"fail"}]


def test_repro_scripts_of_both_modes_tell_right_from_wrong(found):
    assert found["scripts"] == {"add/format": 0, "eq/atb": 0, "sin/format": 1, "sin/atb": 1}
