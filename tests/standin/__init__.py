"""A stand-in for CANN that computes in host memory, so that the real torch_npu runs with no NPU.

It shows what torch_npu and opmatrix do with a runtime's answers, and nothing about CANN or an NPU.

    python = torch_python("2.10.0", "2.10.0.post4")
    good = standin.install(tmp / "good", "8.3.RC1", python)
    bad = standin.install(tmp / "bad", "9.0.0", python, wrong=["Dot"], devices=8, sleep=0.02)
    project = standin.project(tmp / "project", good, bad)
    project.run("run")

The project's suite/ is a copy of `SUITE`, the few operators that the stand-in serves.

Faults name a kernel: Add, Sub, Mul, Div, Fmod, Eq, Neg, Abs, Sqrt, Exp, Sin, Cos, Tanh, Dot, Matmul, Aminmax,
Fill, Copy or Cast. One name covers its scalar, in-place and legacy forms. Add, Matmul, Copy and Cast are the
floor that every worker passes first, so a fault in one of them breaks the cell.
"""

import json
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from cann.layout import write_cann
from filelock import FileLock

from helpers import CACHE, Project
from opmatrix.hashing import digest, file_sha256
from opmatrix.inspection.stubs import write_stubs

SUITE = Path(__file__).parent / "fixtures" / "suite"
_SOURCES = Path(__file__).parent / "native"
_RUNTIME, _OPERATORS, _COMPILER = "libascendcl.so", "libopapi.so", "libacl_op_compiler.so"


@dataclass(frozen=True)
class Install:
    version: str
    home: Path
    # The environment whose torch_npu it was made for.
    python: Path


def install(
    prefix,
    version,
    python,
    *,
    wrong=(),
    missing=(),
    refused=None,
    queued=(),
    hardware_fault=None,
    out_of_memory=None,
    slower=(),
    operators=True,
    atb=False,
    sleep=0.0,
    devices=1,
    bad_device=None,
    good_for=0,
    soc="Ascend910B1",
    runtime_version=None,
):
    """Writes a CANN install under `prefix`, in the layout of its version. Only the first one compiles.

    wrong            kernels that give wrong values
    missing          aclnn symbols to leave out, less the prefix: ["Aminmax", "InplaceSin"]
    refused          by kernel, a dtype that it declines, as CANN spells it: {"Neg": "INT32"}
    queued           kernels that fail inside torch_npu's queue, which poisons the process
    hardware_fault   by kernel, "once" (counted across processes) or "always"
    out_of_memory    likewise
    sleep            seconds that every kernel takes; those in `slower` take twice that
    operators        False leaves out the operator package, libopapi.so
    atb              adds NNAL, and a double of torch_atb
    devices          how many there are; ASCEND_RT_VISIBLE_DEVICES chooses among them
    bad_device       the id of one that fails for good, in every process, after `good_for` kernels
    runtime_version  what the library says that it is, where that differs from the version files
    """
    assert sleep or not slower, "`slower` doubles `sleep`"
    home = write_cann(Path(prefix), version, operators=operators, atb=atb)
    if atb:
        shutil.copy(SUITE.with_name("torch_atb.py"), home / "python" / "site-packages")
    settings = {
        "version": version if runtime_version is None else runtime_version,
        "driver": "25.5.1",
        "soc": soc,
        "devices": devices,
        "sleep": round(sleep * 1e6),
        **({} if bad_device is None else {"bad_device": bad_device, "good_for": good_for}),
    }
    for fault, kernels in {"wrong": wrong, "queued": queued, "slower": slower}.items():
        settings |= {f"{fault}.{kernel}": "always" for kernel in kernels}
    for fault, by_kernel in {
        "refused": refused,
        "hardware_fault": hardware_fault,
        "out_of_memory": out_of_memory,
    }.items():
        settings |= {f"{fault}.{kernel}": value for kernel, value in (by_kernel or {}).items()}
    (home / "lib64" / "standin").mkdir()
    for name, value in settings.items():
        (home / "lib64" / "standin" / name).write_text(str(value))
    _write_libraries(home / "lib64", python, missing, operators)
    return Install(version, home, Path(python))


def project(folder, *installs, suites=("suite",), settings='modes = ["eager"]', **variables):
    """Has a cell for each install, named as `cann9.0.0`. `settings` are further top lines of matrix.toml."""
    shutil.copytree(SUITE, Path(folder, "suite"))
    lines = ['device = "npu"', f"suites = {json.dumps([str(suite) for suite in suites])}", settings]
    for each in installs:
        lines += [
            f'[[cell]]\nname = "cann{each.version}"\ninterpreter = "{each.python}"\ncann = "{each.version}"',
            f'[cann."{each.version}"]\npath = "{each.home}"',
        ]
    usual = {"OPMATRIX_LOCKS": str(folder)}
    return Project(folder, "\n".join(lines) + "\n", **usual | variables)


def _write_libraries(folder, python, missing, operators):
    built = _built(python)
    for library in built.glob("*.so"):
        shutil.copy(library, folder)
    if operators:
        hidden = "".join(f"aclnn{name}; aclnn{name}GetWorkspaceSize; " for name in missing)
        with tempfile.NamedTemporaryFile("w") as script:
            script.write(f"{{ global: *; local: none; {hidden}}};")
            script.flush()
            _link(
                folder / _OPERATORS,
                built / "opapi.o",
                folder / _RUNTIME,
                f"-Wl,--version-script={script.name}",
            )


def _built(python):
    """What every install for this environment shares."""
    (site_packages,) = Path(python).parent.parent.glob("lib/python3*/site-packages")
    (release,) = site_packages.glob("torch_npu-*.dist-info")
    sources = [*sorted(_SOURCES.iterdir()), Path(__file__), Path(write_stubs.__code__.co_filename)]
    folder = CACHE / "standin" / digest([release.name, *map(file_sha256, sources)])
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        if not (folder / "done").exists():
            write_stubs(site_packages, folder, provided=(_RUNTIME, _OPERATORS, _COMPILER))
            _cc("-c", _SOURCES / "opapi.c", "-o", folder / "opapi.o")
            _link(folder / _RUNTIME, *set(_SOURCES.glob("*.c")) - {_SOURCES / "opapi.c"}, "-lm", "-ldl")
            # torch_npu looks some functions up in this library, which finds them in the one that it links to.
            _link(folder / _COMPILER, folder / _RUNTIME)
            (folder / "done").touch()
    return folder


def _link(library, *inputs):
    _cc("-shared", f"-Wl,--no-as-needed,-Bsymbolic,-soname,{library.name}", "-o", library, *inputs)


def _cc(*arguments):
    options = ["-O2", "-march=native", "-fno-semantic-interposition", "-fPIC", "-Wno-unused-result"]
    subprocess.run(["cc", *options, *arguments], check=True)
