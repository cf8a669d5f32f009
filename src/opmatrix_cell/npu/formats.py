"""The NPU's private memory layouts."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import torch

CODES = {"ND": 2, "NC1HWC0": 3, "FRACTAL_NZ": 29}


def are_allowed() -> bool:
    """The default differs between releases and between chips, and the public setting cannot be read."""
    import torch_npu

    return bool(torch_npu._C._npu_getOption("ALLOW_INTERNAL_FORMAT") != b"disable")


@contextmanager
def allowed() -> Iterator[None]:
    """The other modes share the process, and run with the stack's own default."""
    before = are_allowed()
    torch.npu.config.allow_internal_format = True
    try:
        yield
    finally:
        torch.npu.config.allow_internal_format = before
