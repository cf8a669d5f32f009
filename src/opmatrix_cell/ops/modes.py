"""The modes: each says which cases it plans, and rewrites the call for them."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opmatrix_cell.devices import Device
from opmatrix_cell.ops import compiled, gradients, tensors, values
from opmatrix_cell.ops.cases import Case, with_keywords
from opmatrix_cell.ops.declare import Form
from opmatrix_cell.ops.dtypes import INEXACT, rounded, widened
from opmatrix_cell.ops.rules import Variant
from opmatrix_cell.ops.tensors import Input, Placed
from opmatrix_cell.ops.trial import Trial


class Mode:
    """Eager mode, and what the others override."""

    name = "eager"

    def applies(self, op: str, form: Form) -> bool:
        return self.name == "eager" or self.name in form.modes.split()

    def adapt(self, op: str, form: Form) -> Form:
        """The form as this mode plans it."""
        return form

    def dtypes(self, form: Form) -> Sequence[str]:
        return form.dtypes

    def takes(self, variant: Variant) -> bool:
        return self.name in variant.modes

    def trial(self, case: Case) -> Trial:
        return Trial(case.source(), case.inputs, case.expected(), is_elementwise=case.form.is_elementwise)

    def place(self, trial: Trial, device: Device) -> list[Placed]:
        return [tensors.place(entry, device.type) for entry in trial.inputs]

    def call(self, trial: Trial, arguments: Sequence[Any]) -> tuple[Any, tuple[str, ...]]:
        """Runs the call under test. Returns its result, and kernels that the device cannot see."""
        return tensors.function(trial.source, trial.names)(*arguments), ()

    def repro_lines(self, trial: Trial) -> list[str]:
        """What a standalone script must do before the call, to match `place`."""
        return []


class Out(Mode):
    name = "out"

    def trial(self, case: Case) -> Trial:
        trial, layout = super().trial(case), case.variant.result_layout
        buffers = [
            Input(
                f"out{number}",
                tensors.sentinels((0,) if layout == "empty" else expected.values.shape, expected.dtype),
                expected.dtype,
                "contiguous" if layout == "empty" else layout,
            )
            for number, expected in enumerate(trial.expected)
        ]
        names = tuple(buffer.name for buffer in buffers)
        keyword = f"out={names[0]}" if len(names) == 1 else f"out=({', '.join(names)})"
        source = with_keywords(trial.source, [keyword])
        return replace(trial, source=source, inputs=trial.inputs + buffers, written=names)


class Inplace(Mode):
    name = "inplace"

    def dtypes(self, form: Form) -> Sequence[str]:
        return [dtype for dtype in form.dtypes if dtype in INEXACT or not form.to_float]

    def trial(self, case: Case) -> Trial:
        trial, target = super().trial(case), case.inputs[0]
        method = re.sub(r"^torch\.(\w+)\((\w)(?:, )?", r"\2.\1_(", case.form.call)
        if method == case.form.call:
            method = with_keywords(method, ["inplace=True"])
        (expected,) = trial.expected
        if expected.dtype != target.dtype:
            # A comparison writes ones and zeros of its operand's dtype.
            expected = replace(expected, values=rounded(expected.values, target.dtype), dtype=target.dtype)
        source = case.source(case.form.inplace or method)
        return replace(trial, source=source, expected=[expected], written=(target.name,))


class Backward(Mode):
    name = "backward"

    def dtypes(self, form: Form) -> Sequence[str]:
        return [dtype for dtype in form.dtypes if dtype in INEXACT]

    def trial(self, case: Case) -> Trial:
        layout, forward = case.variant.result_layout, case.expected()
        incoming = []
        # Indices come after the values that they belong to.
        for number, output in enumerate(entry for entry in forward if entry.dtype in INEXACT):
            shape = output.values.shape
            drawn = values.draw(
                "ordinary",
                output.dtype,
                () if layout == "constant" else shape,
                f"{case.id}:{number}",
                (0.25, 2),
            )
            incoming.append(Input(f"grad{number}", np.broadcast_to(drawn, shape), output.dtype, layout))
        inputs = [
            entry._replace(
                requires_grad=entry.dtype in INEXACT and case.form.operands[entry.name].differentiable
            )
            for entry in case.inputs
        ]
        leaves = [entry for entry in inputs if entry.requires_grad]
        weights = [widened(entry.values) for entry in incoming]
        outputs = case.source() + (f"[:{len(incoming)}]" if len(forward) > 1 else "")
        lists = (", ".join(entry.name for entry in group) for group in (leaves, incoming))
        return Trial(
            "torch.autograd.grad({}, [{}], [{}])".format(outputs, *lists),
            inputs + incoming,
            [gradients.expected_gradient(case, leaf.name, weights, leaf.dtype) for leaf in leaves],
            is_elementwise=case.form.is_elementwise,
        )


class Compile(Mode):
    name = "compile"

    def call(self, trial: Trial, arguments: Sequence[Any]) -> tuple[Any, tuple[str, ...]]:
        return compiled.run([trial], [arguments])[0]


MODES: dict[str, Mode] = {mode.name: mode for mode in (Mode(), Out(), Inplace(), Backward(), Compile())}
