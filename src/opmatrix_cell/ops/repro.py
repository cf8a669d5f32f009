"""A case as a standalone script."""

from __future__ import annotations

import base64
import inspect
import textwrap
import zlib

import numpy as np

from opmatrix_cell.ops import compare, tensors
from opmatrix_cell.ops.cases import Case
from opmatrix_cell.ops.dtypes import LIMITS, Array
from opmatrix_cell.ops.modes import Mode
from opmatrix_cell.ops.tensors import Input
from opmatrix_cell.ops.tolerance import Expected

_LONGEST_LIST = 256
_HEAD = '''\
"""{case}: exits 1 if the result is wrong."""

from __future__ import annotations

import base64, os, sys, zlib
from math import inf, nan
from types import SimpleNamespace as Expected

# Otherwise torch imports an installed torch_npu, which fails where there is no CANN.
os.environ.setdefault("TORCH_DEVICE_BACKEND_AUTOLOAD", "0")

import numpy as np
import torch
import torch.nn.functional as F
{import_npu}
DEVICE = {device!r}
'''
_TAIL = """\
outputs = list(result) if isinstance(result, (tuple, list)) else [result]
faults = [] if len(outputs) == len(expected) else [f"{len(outputs)} outputs, expected {len(expected)}"]
for output, wanted in zip(outputs, expected):
    kind = (output.device.type, output.dtype, tuple(output.shape))
    wanted_kind = (DEVICE, getattr(torch, wanted.dtype), wanted.values.shape)
    if kind != wanted_kind:
        faults.append(f"found {kind}, expected {wanted_kind}")
        continue
    found = output.cpu()
    found = (found.float() if found.dtype == torch.bfloat16 else found).numpy(force=True)
    with np.errstate(all="ignore"):
        wrong = errors(found, wanted) > 1
    if wrong.any():
        faults.append(f"{wrong.sum()} of {wrong.size} elements differ")
        faults.append(f"found {found[wrong][:5]}, expected {wanted.values[wrong][:5]}")
for name, (view, before) in kept.items():
    if not torch.equal(view().cpu().reshape(-1).view(torch.uint8), before.reshape(-1).view(torch.uint8)):
        faults.append(f"memory of {name} that is not an output was changed")
print(f"torch {torch.__version__}:", "\\n".join(faults) or "right")
sys.exit(1 if faults else 0)
"""


def _wrapped(text: str) -> str:
    return "\n    ".join(textwrap.wrap(text, 100, break_on_hyphens=False, break_long_words=False))


def _array(values: Array | None) -> str:
    if values is None:
        return "None"
    values = np.asarray(values)
    shape, dtype = values.shape, values.dtype.name
    if values.size > _LONGEST_LIST:
        packed = base64.b64encode(zlib.compress(values.tobytes())).decode()
        return (
            f"np.frombuffer(zlib.decompress(base64.b64decode({packed!r})), {dtype!r}).reshape({shape}).copy()"
        )
    if values.dtype.kind == "c":
        # A complex literal loses signed zeros and infinities.
        return f"{_array(values.flatten().view(values.real.dtype))}.view({dtype!r}).reshape({shape})"
    reshape = "" if values.ndim == 1 else f".reshape({shape})"
    return f"np.array({_wrapped(str(values.ravel().tolist()))}, {dtype!r}){reshape}"


def _input(entry: Input, written: bool) -> list[str]:
    name, shape = entry.name, entry.values.shape
    # As float32, so that bfloat16 values can be read.
    held = tensors.allocation(entry._replace(dtype="float32") if entry.dtype == "bfloat16" else entry)
    cast = ".bfloat16()" if entry.dtype == "bfloat16" else ""
    lines = [f"{name}_host = torch.from_numpy({_array(held)}){cast}"]
    lines.append(f"{name} = {name}_memory = {name}_host.to(DEVICE, copy=True)")
    if entry.layout == "conjugated":
        lines.append(f"{name} = {name}.conj()")
    elif entry.layout != "contiguous":
        strides, offset, size = tensors.geometry(shape, entry.layout)
        lines.append(f"{name} = {name}.as_strided({shape}, {strides}, {offset})")
        if written and entry.layout == "strided":
            gaps = np.ones(size, dtype=bool)
            tensors.window(gaps, shape, strides, offset)[...] = False
            lines.append(f"{name}_gaps = torch.from_numpy({_array(gaps)})")
            lines.append(
                f"kept[{name!r}] = lambda: {name}_memory.cpu()[{name}_gaps], {name}_host[{name}_gaps]"
            )
    if entry.requires_grad:
        lines.append(f"{name} = {name}.detach().requires_grad_()")
    if not written and entry.values.size:
        lines.append(f"kept[{name!r}] = lambda: {name}_memory, {name}_host")
    return lines


def _expected(expected: Expected) -> str:
    arrays = {"values": expected.values, "tolerance": expected.tolerance, "undefined": expected.undefined}
    fields = [f"{key}={_array(values)}" for key, values in arrays.items()]
    fields.append(f"dtype={str(expected.dtype)!r}, up_to_sign={expected.up_to_sign}")
    fields.append(f"signed_zero={expected.signed_zero}")
    return "Expected(\n    " + ",\n    ".join(fields) + ")"


def script(case: Case, mode: Mode, device_type: str) -> str:
    with np.errstate(all="ignore"):
        trial = mode.trial(case)
    import_npu = "import torch_npu\n" if device_type == "npu" else ""
    lines = [_HEAD.format(case=case.id, import_npu=import_npu, device=device_type) + "kept = {}"]
    if device_type == "cuda":
        lines.append("torch.backends.cudnn.allow_tf32 = False")
    for entry in trial.inputs:
        lines += _input(entry, entry.name in trial.written)
    call, names = trial.source, ", ".join(trial.names)
    if mode.name == "compile":
        call = f"torch.compile(lambda {names}: {call}, fullgraph=True, dynamic=False)({names})"
    lines += ["", *mode.repro_lines(trial), f"result = {call}", ""]
    lines.append(f"expected = [{', '.join(map(_expected, trial.expected))}]")
    limits = (
        f"{dtype!r}: Expected(**{LIMITS[dtype]._asdict()})"
        for dtype in sorted({str(entry.dtype) for entry in trial.expected} & LIMITS.keys())
    )
    lines += [f"LIMITS = {{{', '.join(limits)}}}", f"WORST = {compare.WORST}", "\n"]
    return "\n".join([*lines, inspect.getsource(compare.errors), "", _TAIL])
