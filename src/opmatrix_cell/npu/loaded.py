"""The torch_npu and the CANN that this process really holds."""

from __future__ import annotations

import ctypes
import os
import re
from dataclasses import replace
from pathlib import Path

import torch

from opmatrix_cell.records import Loaded

_CANN_LIBRARY = re.compile(
    r"/.*/lib(ascendcl|acl_\w+|aclnn_\w+|opapi\w*|nnopbase|hccl|ge_runner|graph|atb)\.so$", re.MULTILINE
)
# An imitation of CANN exports this symbol.
_STAND_IN = "opmatrix_stand_in"


def _version_in_files() -> str:
    """torch_npu's own search follows no links, so it finds nothing in the `latest` folder of CANN 8.3."""
    home = os.environ.get("ASCEND_HOME_PATH")
    files = Path(home).glob("*-linux/ascend_toolkit_install.info") if home else ()
    return next(
        (found for file in files for found in re.findall(r"(?m)^version=(\S+)", file.read_text())), ""
    )


def with_ascend(loaded: Loaded) -> Loaded:
    import torch_npu

    libraries = sorted({found[0] for found in _CANN_LIBRARY.finditer(Path("/proc/self/maps").read_text())})
    # Releases before 2.5.1 cannot ask the runtime.
    version_of = getattr(torch_npu.npu.utils, "get_cann_version", lambda _: "")
    return replace(
        loaded,
        torch_npu=str(torch_npu.__version__),
        cann_files=_version_in_files(),
        cann_runtime=version_of("CANN"),
        cann_libraries=libraries,
        driver=version_of("DRIVER"),
        soc=torch.npu.get_device_name(0),
        stand_in=any(hasattr(ctypes.CDLL(path, os.RTLD_NOLOAD), _STAND_IN) for path in libraries),
    )
