"""ATB's elementwise operations, through torch_atb."""

from __future__ import annotations

import importlib.util
from collections.abc import Sequence
from typing import Any

import torch

_NOT_INSTALLED = "needs torch_atb, which NNAL carries from 8.1.RC1 and for Python 3.10 and 3.11 alone"


def why_unavailable() -> str:
    return "" if importlib.util.find_spec("torch_atb") else _NOT_INSTALLED


def elewise(kind: str, inputs: Sequence[Any]) -> list[Any]:
    """`kind` is a name such as ELEWISE_EQUAL: ATB's kernels and its operations number them differently."""
    import torch_atb

    param = torch_atb.ElewiseParam()
    param.elewise_type = getattr(torch_atb.ElewiseParam.ElewiseType, kind)
    operation = torch_atb.Operation(param)
    outputs = list(operation.forward(list(inputs)))
    # The call is queued, and must not outlive the operation.
    torch.npu.synchronize()
    return outputs
