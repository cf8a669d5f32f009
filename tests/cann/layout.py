"""Writes the folders, version files and scripts of a CANN install. It holds no library."""

import platform
from pathlib import Path

from opmatrix.plan.versions import CannVersion

ARCH = f"{platform.machine()}-linux"

# Like the real ones, these read unset variables and leave a trailing colon on an empty list.
_EXPORTS = """
export ASCEND_TOOLKIT_HOME="$home" ASCEND_HOME_PATH="$home" ASCEND_AICPU_PATH="$home"
export ASCEND_OPP_PATH="$home/opp" TOOLCHAIN_HOME="$home/toolkit"
export PATH="$home/bin:$PATH"
export LD_LIBRARY_PATH="$home/lib64:$home/lib64/plugin/opskernel:$LD_LIBRARY_PATH"
export PYTHONPATH="$home/python/site-packages:$home/opp/built-in/op_impl/ai_core/tbe:$PYTHONPATH"
"""
_ATB_SCRIPT = """
case "$1" in --cxx_abi=[01]) abi=${1#*=} ;; *) echo "this would import torch"; abi=unknown ;; esac
export ATB_HOME_PATH="$(dirname "${BASH_SOURCE[0]}")/latest/atb/cxx_abi_$abi"
export LD_LIBRARY_PATH="$ATB_HOME_PATH/lib:$LD_LIBRARY_PATH"
export ATB_MATMUL_SHUFFLE_K_ENABLE=1 LCCL_DETERMINISTIC=0
"""


def write_cann(prefix, version, *, operators=True, atb=False, inner="V100R001C01B001"):
    """Returns the version's home, and makes it the prefix's latest.

    Libraries belong in `home / "lib64"`, Python modules in `home / "python/site-packages"`, and ATB's libraries in
    `prefix / "nnal/atb" / version / "atb/cxx_abi_1/lib"`.
    """
    prefix = Path(prefix)
    old = is_old_layout(version)
    home = home_of(prefix, version)
    for folder in (f"{ARCH}/lib64", "bin", "compiler", "runtime", "toolkit", "opp", "python/site-packages"):
        (home / folder).mkdir(parents=True, exist_ok=True)
    _link(home / "lib64", f"{ARCH}/lib64")
    _write_info(home / ARCH / "ascend_toolkit_install.info", "Ascend-cann-toolkit", version, inner)
    if old:
        # `latest` is a folder of links, and the script knows no other name.
        latest = home.parent / "latest"
        for part in home.iterdir():
            _link(latest / part.name, f"../{version}/{part.name}")
        _write(latest / "version.cfg", f"# version: 1.0\ntoolkit_running_version=[7.7.0.1.220:{version}]\n")
        _write(home.parent / "set_env.sh", f"home='{latest}'{_EXPORTS}")
    else:
        _link(prefix / "cann", home.name)
        _write(home / "set_env.sh", f'home="$(dirname "$(readlink -f "$BASH_SOURCE")")"{_EXPORTS}')
    if operators:
        write_operators(prefix, version, inner)
    if atb:
        write_atb(prefix, version)
    return home


def write_operators(prefix, version, inner="V100R001C01B001"):
    home = home_of(prefix, version)
    if is_old_layout(version):
        _write(home / "opp_kernel/version.info", "Version=7.7.0.1.220\n")
        with (home.parent / "latest/version.cfg").open("a") as versions:
            versions.write(f"opp_kernel_running_version=[7.7.0.1.220:{version}]\n")
    else:
        _write_info(home / ARCH / "ascend_ops_install.info", "Ascend-cann-910b-ops", version, inner)


def write_atb(prefix, version):
    folder = Path(prefix, "nnal/atb")
    for abi in (0, 1):
        (folder / version / f"atb/cxx_abi_{abi}/lib").mkdir(parents=True, exist_ok=True)
    _write(folder / version / "version.info", f"    Ascend-cann-atb : {version}\n    commit id : 0123abc\n")
    _link(folder / "latest", version)
    _write(folder / "set_env.sh", _ATB_SCRIPT)


def is_old_layout(version):
    return CannVersion.parse(version).key < (8, 5)


def home_of(prefix, version):
    return Path(prefix, f"ascend-toolkit/{version}" if is_old_layout(version) else f"cann-{version}")


def _write_info(path, package, version, inner):
    lines = (
        f"package_name={package}\nversion={version}\ninnerversion={inner}\ncompatible_version=[V100R001C15]\n"
    )
    _write(path, f"{lines}arch={platform.machine()}\nos=linux\npath={path.parent}\n")


def _write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def _link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    path.symlink_to(target)
