"""The NPU's private memory layouts."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

CODES = {"ND": 2, "NC1HWC0": 3, "FRACTAL_NZ": 29}


def are_allowed() -> bool:
    """The default differs between releases and between chips, and the public setting cannot be read."""
    import torch_npu

    return bool(torch_npu._C._npu_getOption("ALLOW_INTERNAL_FORMAT") != b"disable")


def _allow(wanted: bool) -> None:
    import torch_npu

    torch_npu._C._npu_setOption({"ALLOW_INTERNAL_FORMAT": "enable" if wanted else "disable"})


@contextmanager
def allowed() -> Iterator[None]:
    """The other modes share the process, and run with the stack's own default."""
    before = are_allowed()
    _allow(True)
    try:
        yield
    finally:
        _allow(before)


class _Choice:
    """Tells a test that turns private formats off from a release that has them off."""

    turned_off = False

    def watch(self) -> None:
        setting: Any = type(torch.npu.config)
        original = setting.__setattr__

        def watched(_: object, name: str, value: object) -> None:
            if name == "allow_internal_format":
                self.turned_off = not value
            original(name, value)

        setting.__setattr__ = watched


users_choice = _Choice()
