"""What the host has of Ascend apart from CANN: one driver, and its NPUs."""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from opmatrix.processes import run_tied
from opmatrix.provision.cann.layout import read_keys

# The root of the system's own files.
SYSTEM = Path("/")
_CARD_ROW = re.compile(r"\|\s*(\d+)\s+(\w*\d{3}[\w-]*)\s*\|\s*([A-Za-z]+)\s*\|")
# The first that matches names the operator package. A bare 910B is the first generation, and A3 is `Ascend910`.
_OPERATOR_PACKAGES = {
    r"910_93\d\d|Ascend910$": "a3",
    r"910B\d": "910b",
    r"910(Pro|Premium)?[AB]$": "910",
    r"310P": "310p",
    r"950": "950",
}


@dataclass(frozen=True)
class Chip:
    card: str
    name: str
    health: str

    @property
    def soc(self) -> str:
        return next((soc for pattern, soc in _OPERATOR_PACKAGES.items() if re.search(pattern, self.name)), "")


def driver_version() -> str:
    prefix = read_keys(SYSTEM / "etc/ascend_install.info").get("driver_install_path_param", "")
    folders = [Path(prefix)] if prefix else []
    files = (read_keys(folder / "driver/version.info") for folder in (*folders, SYSTEM / "usr/local/Ascend"))
    return next(filter(None, files), {}).get("version", "")


def device_nodes() -> list[Path]:
    return sorted((SYSTEM / "dev").glob("davinci[0-9]*"))


def ask_npu_smi(environ: Mapping[str, str]) -> tuple[list[Chip], str]:
    """The chips, and what went wrong if it lists none."""
    path = os.pathsep.join([environ.get("PATH", os.defpath), str(SYSTEM / "usr/local/sbin")])
    if not (program := shutil.which("npu-smi", path=path)):
        return [], "npu-smi is not on PATH"
    try:
        _, output = run_tied([program, "info"], environ, timeout=30)
    except OSError as error:
        return [], f"npu-smi cannot be started: {error.strerror}"
    chips = [Chip(*row) for row in _CARD_ROW.findall(re.split(r"Process id", output, flags=re.I)[0])]
    return chips, "" if chips else f"npu-smi lists no NPU: {' '.join(output.split())[:200]}"


def install_record() -> Path:
    """The one file in which Huawei's installers keep a user's prefix."""
    return (Path.home() if os.geteuid() else SYSTEM / "etc") / "Ascend/ascend_cann_install.info"
