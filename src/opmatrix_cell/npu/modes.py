"""The modes that exist on an NPU alone. Each derives its cases from the operators as they are declared."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opmatrix_cell.devices import Device
from opmatrix_cell.npu import atb, formats
from opmatrix_cell.npu.signatures import Declined
from opmatrix_cell.ops import modes, tensors
from opmatrix_cell.ops.cases import Case
from opmatrix_cell.ops.declare import Form
from opmatrix_cell.ops.modes import Mode
from opmatrix_cell.ops.rules import Variant
from opmatrix_cell.ops.tensors import Placed
from opmatrix_cell.ops.trial import Trial
from opmatrix_cell.records import Status

# For elementwise operators. Each blocked dimension spans more than one block of 16, and ends in padding.
_SHAPES = {"ND": (2, 19, 3, 5), "NC1HWC0": (2, 19, 3, 5), "FRACTAL_NZ": (19, 35)}
_FORMAT_DTYPES = ("float16", "float32")

_HALVES = ("float16", "bfloat16")
_FLOATS = (*_HALVES, "float32")
# By torch's name: ATB's, and the dtypes that ATB lists for it in ops_configs/atb_ops_info.ini.
_ELEWISE = {
    "eq": ("ELEWISE_EQUAL", _FLOATS),
    "lt": ("ELEWISE_LESS", (*_FLOATS, "int64")),
    "gt": ("ELEWISE_GREATER", (*_FLOATS, "int64")),
    "add": ("ELEWISE_ADD", (*_FLOATS, "int32", "int64")),
    "sub": ("ELEWISE_SUB", (*_HALVES, "int64")),
    "mul": ("ELEWISE_MUL", _HALVES),
    "div": ("ELEWISE_REALDIV", _FLOATS),
    "neg": ("ELEWISE_NEG", _HALVES),
    "sin": ("ELEWISE_SIN", _FLOATS),
    "cos": ("ELEWISE_COS", _FLOATS),
    "tanh": ("ELEWISE_TANH", _HALVES),
}
_ATB = frozenset({"atb"})
# Independent draws are almost never equal, and a comparison that wrote only zeros would pass on them.
_ATB_VARIANTS = (
    Variant("ordinary", _ATB, equal=True),
    Variant("length=1", _ATB, shapes=((1,),), equal=True),
    Variant("large-shape", _ATB, shapes=((37, 887),), equal=True),
)


def _fits(layout: str, rank: int) -> bool:
    return rank == 4 if layout == "NC1HWC0" else rank >= 2


@dataclass
class _FormatTrial(Trial):
    layout: str = ""

    @property
    def cast(self) -> list[str]:
        """The inputs that take the format. Indices, masks and biases stay as they are."""
        return [
            entry.name
            for entry in self.inputs
            if entry.dtype in _FORMAT_DTYPES and _fits(self.layout, entry.values.ndim)
        ]

    def describe(self) -> str:
        return f"{super().describe()}; {', '.join(self.cast)} in {self.layout}"


class Format(Mode):
    name = "format"

    def applies(self, op: str, form: Form) -> bool:
        return bool(self.adapt(op, form).variants and self.dtypes(form))

    def adapt(self, op: str, form: Form) -> Form:
        ranks = [len(operand.shape.split()) for operand in form.operands.values() if not operand.dtype]
        plain = Variant("", frozenset({self.name}), sizes=form.variants[0].sizes if form.variants else ())
        variants = [
            plain._replace(name=layout, shapes=(shape,))
            for layout, shape in _SHAPES.items()
            if any(form.is_elementwise or _fits(layout, rank) for rank in ranks)
        ]
        return replace(form, variants=variants, options=form.options[:1])

    def dtypes(self, form: Form) -> Sequence[str]:
        return [dtype for dtype in _FORMAT_DTYPES if dtype in form.dtypes]

    def trial(self, case: Case) -> Trial:
        return _FormatTrial(**vars(super().trial(case)), layout=case.variant.name)

    def place(self, trial: Trial, device: Device) -> list[Placed]:
        assert isinstance(trial, _FormatTrial)
        with formats.allowed():
            return [
                _in_format(placed, trial.layout) if name in trial.cast else placed
                for name, placed in zip(trial.names, super().place(trial, device))
            ]

    def call(self, trial: Trial, arguments: Sequence[Any]) -> tuple[Any, tuple[str, ...]]:
        with formats.allowed():
            return super().call(trial, arguments)

    def repro_lines(self, trial: Trial) -> list[str]:
        assert isinstance(trial, _FormatTrial)
        code = formats.CODES[trial.layout]
        casts = (f"{name} = {name}_memory = torch_npu.npu_format_cast({name}, {code})" for name in trial.cast)
        checks = (f"assert int(torch_npu.get_npu_format({name})) == {code}" for name in trial.cast)
        return ["torch.npu.config.allow_internal_format = True", *casts, *checks]


def _in_format(placed: Placed, layout: str) -> Placed:
    import torch_npu

    tensor = torch_npu.npu_format_cast(placed.tensor, formats.CODES[layout])
    if int(torch_npu.get_npu_format(tensor)) != formats.CODES[layout]:
        raise Declined(f"torch_npu kept another format where {layout} was asked for")
    if tensors.stored(tensor).tobytes() != placed.original:
        raise Declined(f"a cast to {layout} and back changes the values")
    return Placed(tensor, tensor, placed.original)


class _AtbTrial(Trial):
    def obstacle(self, device: Device) -> tuple[Status, str] | None:
        reason = atb.why_unavailable()
        return ("skipped", reason) if reason else super().obstacle(device)


class Atb(Mode):
    name = "atb"

    def applies(self, op: str, form: Form) -> bool:
        return op in _ELEWISE and form.is_elementwise and not form.label and bool(self.adapt(op, form).dtypes)

    def adapt(self, op: str, form: Form) -> Form:
        dtypes = tuple(dtype for dtype in _ELEWISE[op][1] if dtype in form.dtypes)
        return replace(form, variants=_ATB_VARIANTS, options=({},), dtypes=dtypes)

    def trial(self, case: Case) -> Trial:
        kind, _ = _ELEWISE[case.id.partition("/")[0]]
        (expected,) = case.expected()
        if expected.dtype == "bool":
            expected = replace(expected, values=expected.values.astype(np.int8), dtype="int8")
        source = f"elewise({kind!r}, [{', '.join(entry.name for entry in case.inputs)}])"
        return _AtbTrial(source, case.inputs, [expected], is_elementwise=True)

    def call(self, trial: Trial, arguments: Sequence[Any]) -> tuple[Any, tuple[str, ...]]:
        return eval(trial.source, {"elewise": atb.elewise}, dict(zip(trial.names, arguments))), ()

    def repro_lines(self, trial: Trial) -> list[str]:
        return [inspect.getsource(atb.elewise)]


MODES: dict[str, Mode] = {**modes.MODES, "format": Format(), "atb": Atb()}
