"""What torch_npu's and CANN's errors mean. They are all RuntimeError, so only their words tell them apart."""

from __future__ import annotations

import re
from typing import NamedTuple

from opmatrix_cell.records import Status


class Signature(NamedTuple):
    meaning: str
    status: Status
    pattern: str
    # The process may drop later kernels silently.
    poisons: bool = False


def _codes(*codes: int) -> str:
    """A bare number could as well be a time or a size."""
    return rf"error code\D{{0,6}}({'|'.join(map(str, codes))})\b"


QUEUED = Signature("a queued kernel failed", "error", "process exits for this inner error", poisons=True)
# The first that matches holds. `missing` blames the machine and not the operator.
SIGNATURES = (
    Signature(
        "hardware fault",
        "missing",
        f"UCE ERROR|HBM MULTI BIT ECC ERROR|SUSPECT MEM ERROR|HCCS LINK ERROR|{_codes(507053, 507054)}",
        poisons=True,
    ),
    Signature("out of device memory", "missing", f"NPU out of memory|{_codes(207001)}"),
    Signature(
        "environment fault",
        "missing",
        rf"{_codes(107001, 507008, 507033, 561103)}|AclSetCompileopt.*{_codes(500001)}|\bE40020\b",
        poisons=True,
    ),
    Signature("a core raised an exception", "error", _codes(507011, 507015, 507018, 507035), poisons=True),
    Signature("a core timed out", "error", _codes(507014, 507017, 507034, 507046), poisons=True),
    Signature("this CANN lacks the kernel", "unsupported", r"GetWorkspaceSize not in libopapi\.so"),
    # Its code, 161002, also stands for any other bad argument.
    Signature("the dtype is refused", "unsupported", r"not implemented for DT_|be in dtype support list"),
    Signature(
        "no legacy kernel takes these inputs",
        "unsupported",
        r"No supported Ops kernel and engine|of Ops kernel \[\w+\] is unsupported",
    ),
    Signature("torch_npu declines the call", "unsupported", r"\bERR0[01]007\b"),
    Signature("ATB declines these inputs", "unsupported", r"InferShape fail"),
    QUEUED,
)
# The C++ function and line, which differ between releases and between overloads.
_ORIGIN = re.compile(r"^\S*:\d+ (?=(NPU|OPS) function error)")


def signature_of(text: str) -> Signature | None:
    return next((entry for entry in SIGNATURES if re.search(entry.pattern, text)), None)


def headline(signature: Signature, error: str) -> str:
    """The same words for every case with this cause."""
    queued = re.search(r"working operator name is (\w+)", error)
    said = f"{queued[1]}, in the queue" if queued else _ORIGIN.sub("", error.lstrip().partition("\n")[0])
    return f"{signature.meaning}: {said}"


class Declined(RuntimeError):
    """torch_npu raised nothing, but did something other than what it was asked."""
