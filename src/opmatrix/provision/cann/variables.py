"""A cell's variables: its own set_env.sh, sourced on a base that holds nothing of any other CANN."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from opmatrix.errors import BrokenCellError
from opmatrix.processes import run_tied
from opmatrix.provision.cann.layout import Install, install_at, install_holding, version_at

_PATH_LISTS = (
    "PATH",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "PYTHONPATH",
    "CMAKE_PREFIX_PATH",
    "LIBRARY_PATH",
    "CPATH",
    "CPLUS_INCLUDE_PATH",
    "ASCEND_CUSTOM_OPP_PATH",
)
_SET_BY_CANN = re.compile(r"ASCEND_\w*(HOME|HOME_PATH)|ASCEND_(OPP|OPP_KERNEL|AICPU)_PATH|TOOLCHAIN_HOME")
_SET_BY_NNAL = ("ATB_", "ASDOPS_", "ASDSIP_", "LCCL_")
_CANN_FOLDER = re.compile(r"/(ascend-toolkit|nnal/(atb|asdsip)|nnae|nnrt|cann-\d+\.\d[^/]*)(/|$)")
# These would make bash run the caller's code, or stop at the unset variables that the scripts read.
_STEERS_BASH = ("BASH_ENV", "BASHOPTS", "SHELLOPTS", "POSIXLY_CORRECT", "BASH_FUNC_")
_MARK = "\0opmatrix\0"
_SOURCE = r"""
dump() { printf '\0opmatrix\0'; /usr/bin/env -0; printf '\0opmatrix\0'; }
dump
while (($#)); do script=$1 option=$2; shift 2; load() { source "$script"; }; load $option; done
dump
"""


def without_cann(environ: Mapping[str, str]) -> dict[str, str]:
    """The driver's folders stay: one driver serves every CANN."""
    from_nnal = _SET_BY_NNAL if "ATB_HOME_PATH" in environ else ()
    cleaned = {
        name: value
        for name, value in environ.items()
        if not _SET_BY_CANN.fullmatch(name) and not name.startswith(from_nnal)
    }
    for name in cleaned.keys() & _PATH_LISTS:
        _set_list(cleaned, name, [entry for entry in cleaned[name].split(":") if not _is_canns(entry)])
    return cleaned


def _is_canns(entry: str) -> bool:
    if not entry.startswith("/"):
        return False
    # By name only for what is gone or has no toolkit: a user's own folder may be called cann-9.0 too.
    named = _CANN_FOLDER.search(entry)
    return bool(
        install_holding(Path(entry)) or (named and not (named[1][:4] == "cann" and Path(entry).exists()))
    )


def _set_list(variables: dict[str, str], name: str, entries: Iterable[str]) -> None:
    # An empty entry would stand for the working folder.
    variables[name] = ":".join(dict.fromkeys(filter(None, entries)))
    if not variables[name]:
        del variables[name]


def with_cann(
    install: Install, base: Mapping[str, str], own: Mapping[str, str], *, cxx11_abi: bool = True
) -> dict[str, str]:
    """The `own` variables win over the scripts'. In a list of folders, they go first."""
    variables = without_cann(base)
    changes = _source(install, variables, cxx11_abi)
    for alias, real in _moved_aliases(install, changes).items():
        changes = {name: value.replace(alias, real) for name, value in changes.items()}
    home = changes.get("ASCEND_HOME_PATH", "")
    if not home or install_at(Path(home)) != install:
        raise BrokenCellError(
            f"{install.script} should select CANN {install.version} in {install.home}, but it sets ASCEND_HOME_PATH "
            f"to {home or 'nothing'}. An install that was moved or copied keeps its old paths: install it again."
        )
    variables |= changes
    for name in variables.keys() & _PATH_LISTS:
        _set_list(variables, name, [*own.get(name, "").split(":"), *variables[name].split(":")])
    return dict(own) | variables | {name: value for name, value in own.items() if name not in _PATH_LISTS}


def _source(install: Install, base: Mapping[str, str], cxx11_abi: bool) -> dict[str, str]:
    """The variables that the scripts set or change."""
    if not install.script.is_file():
        raise BrokenCellError(f"CANN {install.version} has no {install.script}. Install it again.")
    scripts = [str(install.script), ""]
    if (compiler := install.home / "share/info/ascendnpu-ir/bin/set_env.sh").is_file():
        scripts += [str(compiler), ""]
    if install.atb:
        # Without the option, ATB's script imports torch twice to find out.
        scripts += [str(install.prefix / "nnal/atb/set_env.sh"), f"--cxx_abi={int(cxx11_abi)}"]
    plain = {name: value for name, value in base.items() if not name.startswith(_STEERS_BASH)}
    plain.setdefault("PATH", os.defpath)
    _, output = run_tied(["/bin/bash", "--norc", "-c", _SOURCE, "bash", *scripts], plain, timeout=120)
    parts = output.split(_MARK)
    if len(parts) != 5:
        said = parts[2].strip()[-600:] if len(parts) > 2 else ""
        raise BrokenCellError(f"{install.script} ended the shell that sourced it. Source it by hand.\n{said}")
    before, after = (dict(line.partition("=")[::2] for line in parts[i].split("\0") if line) for i in (1, 3))
    return {name: value for name, value in after.items() if before.get(name) != value}


def _moved_aliases(install: Install, changes: Mapping[str, str]) -> dict[str, str]:
    """Where a prefix holds several versions, the scripts name `latest`, which may be another."""
    aliases = {}
    home = Path(changes.get("ASCEND_HOME_PATH", ""))
    in_our_prefix = install.is_old_layout and home.parent.resolve() == install.home.parent
    if in_our_prefix and version_at(home) != version_at(install.home):
        aliases[str(home)] = str(install.home)
    atb = re.match(r".*/nnal/atb/latest", changes.get("ATB_HOME_PATH", ""))
    if atb and install.atb and Path(atb[0]).resolve() != install.atb:
        aliases[atb[0]] = str(install.atb)
    return aliases
