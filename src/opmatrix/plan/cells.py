"""Expands the entries of matrix.toml into cells."""

import itertools
import os
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path

from packaging.utils import parse_wheel_filename

from opmatrix.hashing import digest
from opmatrix.plan.config import CellEntry, Config, Defaults
from opmatrix.plan.names import check_cell_name
from opmatrix.plan.versions import is_url, version_of, wheel_name

OPINFO = "opinfo"
_AXES = {"python": "py", "torch": "torch", "torch_npu": "npu", "cann": "cann"}
_DRIVER_SIGNS = ("/dev/davinci_manager", "/dev/davinci0", "/usr/local/Ascend/driver/version.info")


@dataclass(frozen=True)
class Cell:
    """One version set. Paths are absolute, and an empty string is a part that the cell does not name."""

    name: str
    python: str
    # A version, or a wheel's path or URL.
    torch: str
    torch_npu: str
    cann: str
    device: str
    # `device` is this host's reading of `auto`, which a cluster may read otherwise.
    automatic: bool
    soc: str
    suites: tuple[str, ...]
    modes: tuple[str, ...] | None
    packages: tuple[str, ...]
    env: dict[str, str]
    interpreter: str
    torch_index: str
    wheelhouse: str
    timeout: float
    compile_timeout: float
    startup_timeout: float
    memory_gb: float | None
    # A hash of what the file says of it, the same on every host. It tells when a stored run is out of date.
    declaration: str = field(default="", repr=False, compare=False)

    @property
    def compiles(self) -> bool:
        return not self.modes or "compile" in self.modes

    @property
    def versions(self) -> dict[str, str]:
        """As declared, with wheels reduced to their versions."""
        return {axis: _version(getattr(self, axis), axis) for axis in _AXES}


def resolve_device(device: str) -> str:
    if device != "auto":
        return device
    on_ascend = any(Path(sign).exists() for sign in _DRIVER_SIGNS) or any(Path("/dev").glob("davinci*"))
    return "npu" if on_ascend else "cpu"


def expand(entry: CellEntry, config: Config, root: Path) -> list[Cell]:
    """Raises ValueError, with the key and the advice."""
    inherited = {
        key: getattr(config, key) for key in Defaults.model_fields if key not in entry.model_fields_set
    }
    if entry.interpreter:
        inherited.update(python=entry.python, packages=[], wheelhouse=entry.wheelhouse or config.wheelhouse)
    entry = entry.model_copy(update=inherited)
    own_python = "" if entry.interpreter else f"{sys.version_info.major}.{sys.version_info.minor}"
    axes = {axis: getattr(entry, axis) or [own_python if axis == "python" else ""] for axis in _AXES}
    as_typed = [
        entry.suites,
        entry.modes,
        entry.packages,
        config.env | entry.env,
        entry.interpreter,
        entry.soc,
    ]
    cells = []
    for values in itertools.product(*axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        cells.append(
            Cell(
                name=_name(entry, chosen, [axis for axis, choices in axes.items() if len(choices) > 1]),
                python=chosen["python"],
                torch=_wheel(root, "torch", chosen["torch"]),
                torch_npu=_wheel(root, "torch_npu", chosen["torch_npu"]),
                cann=chosen["cann"],
                device=resolve_device(entry.device),
                automatic=entry.device == "auto",
                soc=entry.soc or "",
                suites=tuple(dict.fromkeys(s if s == OPINFO else absolute(root, s) for s in entry.suites)),
                modes=tuple(entry.modes) if entry.modes else None,
                packages=tuple(p if " @ " in p else _wheel(root, "packages", p) for p in entry.packages),
                env=config.env | entry.env,
                interpreter=_interpreter(root, entry.interpreter) if entry.interpreter else "",
                torch_index=entry.torch_index or "",
                wheelhouse=absolute(root, entry.wheelhouse) if entry.wheelhouse else "",
                timeout=entry.timeout,
                compile_timeout=entry.compile_timeout,
                startup_timeout=entry.startup_timeout,
                memory_gb=entry.memory_gb,
                declaration=digest([chosen | ({} if entry.python else {"python": ""}), *as_typed]),
            )
        )
    return cells


def name_by_versions(cell: Cell) -> str:
    return "-".join(
        _AXES[axis] + version for axis, version in cell.versions.items() if version and axis != "python"
    )


def absolute(root: Path, path: str) -> str:
    # Links are kept: a virtual environment's python is one, and resolving it leaves the environment.
    return os.path.normpath(root / os.path.expanduser(path))  # noqa: PTH111


def _version(value: str, axis: str) -> str:
    return str(version_of(value)) if value and axis.startswith("torch") else value


def _name(entry: CellEntry, chosen: dict[str, str], listed: list[str]) -> str:
    shown = listed if entry.name else [axis for axis in _AXES if axis != "python" or axis in listed]
    parts = [_AXES[axis] + _version(chosen[axis], axis) for axis in shown if chosen[axis]]
    if not entry.name and not parts:
        raise ValueError(
            'key `name`: an interpreter cell has no versions to be named by. Add name = "nightly".'
        )
    return check_cell_name("-".join([entry.name, *parts] if entry.name else parts))


def _wheel(root: Path, key: str, source: str) -> str:
    name = wheel_name(source)
    if name and key != "packages" and (project := parse_wheel_filename(name)[0]) != key.replace("_", "-"):
        raise ValueError(f"key `{key}`: {name} is a wheel of {project}. Name a wheel of {key}.")
    return absolute(root, source) if name and not is_url(source) else source


def _interpreter(root: Path, given: str) -> str:
    path = Path(absolute(root, given))
    if path.is_dir():
        return str(path / "bin" / "python")
    return (shutil.which(given) if "/" not in given else None) or str(path)
