"""A host of our own: its system folders, its home and a matrix file, all in a temporary folder."""

import os

from opmatrix.plan.matrix import load_matrix
from opmatrix.provision.cann import host

SMI_A2 = """\
| npu-smi 25.5.1                   Version: 25.5.1                                               |
| NPU   Name                | Health        | Power(W)    Temp(C)           Hugepages-Usage(page)|
| Chip                      | Bus-Id        | AICore(%)   Memory-Usage(MB)  HBM-Usage(MB)        |
| 0     910B3               | OK            | 93.1        41                0    / 0             |
| 0                         | 0000:C1:00.0  | 0           0    / 0          3379 / 65536         |
| 96    910B3               | Warning       | NA          40                0    / 0             |
| 0                         | 0000:C2:00.0  | 0           0    / 0          3380 / 65536         |
| NPU     Chip              | Process id    | Process name             | Process memory(MB)      |
| 0       0                 | 4242          | python                   | 120                     |
"""


def write_npu_smi(folder, output=SMI_A2):
    """Returns a PATH that finds it."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "npu-smi").write_text(f"#!/bin/sh\ncat <<'END'\n{output}END\n")
    (folder / "npu-smi").chmod(0o755)
    return f"{folder}:{os.environ['PATH']}"


class Bench:
    def __init__(self, path, monkeypatch):
        self.path, self.system, self.home = path, path / "system", path / "home"
        self.home.mkdir()
        monkeypatch.setattr(host, "SYSTEM", self.system)
        for name in [name for name in os.environ if name.startswith(("ASCEND", "ATB", "CONDA"))]:
            monkeypatch.delenv(name)
        for name, value in {
            "HOME": self.home,
            "OPMATRIX_CACHE": path / "cache",
            "OPMATRIX_LOCKS": path,
        }.items():
            monkeypatch.setenv(name, str(value))
        self.environ = {name: os.environ[name] for name in ("HOME", "OPMATRIX_LOCKS")} | {
            "PATH": os.defpath,
            "PIP_CONFIG_FILE": os.devnull,
        }

    def matrix(self, top="", cell='torch = "2.7.1"', tables=""):
        (self.path / "matrix.toml").write_text(f'device = "npu"\n{top}\n[[cell]]\n{cell}\n{tables}\n')
        return load_matrix(self.path / "matrix.toml")
