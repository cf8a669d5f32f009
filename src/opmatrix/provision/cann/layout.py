"""An installed CANN, as its version files describe it.

Up to 8.3 a version lives in PREFIX/ascend-toolkit/VERSION, and from 8.5 in PREFIX/cann-VERSION.
"""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from opmatrix.plan.versions import CannVersion

_TOOLKIT_INFO = "*-linux/ascend_toolkit_install.info"
_OPERATORS_INFO = "*-linux/ascend_ops_install.info"
_HOMES = ("ascend-toolkit/*", "cann*")


def read_keys(path: Path) -> dict[str, str]:
    """A file of `key=value` or `key : value` lines, with the keys in lower case. Empty if it cannot be read."""
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return {}
    pairs = re.findall(r"^[ \t]*([^#=:\n]+?)[ \t]*[=:](.*)$", text, re.MULTILINE)
    return {key.lower(): value.strip() for key, value in pairs}


def matches_in(folder: Path, pattern: str) -> list[Path]:
    """Hosts are shared, so some folders are closed to us."""
    with suppress(OSError):
        return sorted(folder.glob(pattern))
    return []


def _keys_of(home: Path, pattern: str) -> dict[str, str]:
    return next(filter(None, map(read_keys, matches_in(home, pattern))), {})


def version_at(home: Path) -> str:
    return _keys_of(home, _TOOLKIT_INFO).get("version", "")


def is_same_version(first: str, second: str) -> bool:
    try:
        return CannVersion.parse(first) == CannVersion.parse(second)
    except ValueError:
        return first == second


@dataclass(frozen=True)
class Install:
    # With links resolved.
    home: Path
    version: str

    @property
    def is_old_layout(self) -> bool:
        return self.home.parent.name == "ascend-toolkit"

    @property
    def prefix(self) -> Path:
        return self.home.parent.parent if self.is_old_layout else self.home.parent

    @property
    def script(self) -> Path:
        own = self.home / "set_env.sh"
        return self.home.parent / own.name if self.is_old_layout and not own.exists() else own

    @cached_property
    def atb(self) -> Path | None:
        """ATB's folder for this version. One that belongs to another CANN in the prefix is not borrowed."""
        folders = {
            info.parent.resolve(): _atb_version(info.parent)
            for info in matches_in(self.prefix, "nnal/atb/*/version.info")
        }
        for folder, version in folders.items():
            if is_same_version(version, self.version):
                return folder
        latest = (self.prefix / "nnal/atb/latest").resolve()
        others = [install.version for install in installs_under(self.prefix)]
        if latest in folders and not any(is_same_version(folders[latest], other) for other in others):
            return latest
        return None

    @cached_property
    def components(self) -> dict[str, str]:
        """What tells two builds of one version apart."""
        operators = _keys_of(self.home, _OPERATORS_INFO)
        kernels = read_keys(self.home / "opp_kernel/version.info").get("version", "")
        if (
            not kernels
            and self.is_old_layout
            and version_at(latest := self.home.parent / "latest") == self.version
        ):
            kernels = read_keys(latest / "version.cfg").get("opp_kernel_running_version", "").strip("[]")
        found = {
            "inner": _keys_of(self.home, _TOOLKIT_INFO).get("innerversion", ""),
            "runtime": _keys_of(self.home, "share/info/runtime/version.info").get("version", ""),
            "operators": operators.get("version") or kernels,
            "operators inner": operators.get("innerversion", ""),
            "operator package": operators.get("package_name", ""),
            "atb": _atb_version(self.atb) if self.atb else "",
            "atb commit": read_keys(self.atb / "version.info").get("commit id", "") if self.atb else "",
        }
        return {name: value for name, value in found.items() if value}

    @property
    def has_operators(self) -> bool:
        return "operators" in self.components or bool(matches_in(self.home, "lib64/libopapi*.so"))


def _atb_version(folder: Path) -> str:
    keys = read_keys(folder / "version.info")
    return keys.get("ascend-cann-atb") or keys.get("ascend-cann-atb version") or folder.name


def install_at(home: Path) -> Install | None:
    if not (version := version_at(home)):
        return None
    home = home.resolve()
    if home.name == "latest":
        # In the old layout it is a folder of links into the real one.
        homes = [each for each in matches_in(home.parent, "*") if not each.is_symlink() and each != home]
        home = next((each for each in homes if version_at(each) == version), home)
    with suppress(ValueError):
        version = str(CannVersion.parse(version))
    return Install(home, version)


def installs_under(folder: Path) -> list[Install]:
    """The folder may be a version's home, an install prefix or its `ascend-toolkit`."""
    patterns = ["*"] if folder.name == "ascend-toolkit" else _HOMES
    homes = [folder, *(home for pattern in patterns for home in matches_in(folder, pattern))]
    return list(dict.fromkeys(filter(None, map(install_at, homes))))


def install_holding(path: Path) -> Install | None:
    return next(filter(None, map(install_at, (path, *path.parents))), None)
