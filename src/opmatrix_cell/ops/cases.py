"""One case on the host: its call, its input values and what the reference makes of them."""

from __future__ import annotations

import hashlib
import math
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, TypeVar

import numpy as np

from opmatrix_cell.ops import tensors, values
from opmatrix_cell.ops.declare import Form
from opmatrix_cell.ops.dtypes import COMPLEX, INEXACT, Array, promote, rounded, widened
from opmatrix_cell.ops.operands import Operand
from opmatrix_cell.ops.rules import Fill, Shape, Variant
from opmatrix_cell.ops.tensors import Input
from opmatrix_cell.ops.tolerance import Expected, Output, expect

T = TypeVar("T")
_LARGE_OPERAND = 10240


def literal(value: object) -> str:
    if isinstance(value, float) and not math.isfinite(value):
        return f"float('{value}')"
    return repr(value)


def with_keywords(call: str, keywords: Sequence[str]) -> str:
    if not keywords:
        return call
    return f"{call[:-1]}{'' if call.endswith('()') else ', '}{', '.join(keywords)})"


def _nth(entries: Sequence[T], place: int) -> T:
    return entries[min(place, len(entries) - 1)]


@cache
def _size_expression(text: str) -> Any:
    return compile(f"({''.join(f'{size},' for size in text.split())})", "<shape>", "eval")


def _shape(text: str, sizes: dict[str, int]) -> Shape:
    shape: Shape = eval(_size_expression(text), {}, sizes)
    return shape


@dataclass
class Case:
    id: str
    form: Form
    options: Mapping[str, Any]
    dtype: str
    variant: Variant
    # Differentiating a reference costs two calls of it for each input element. So such cases are small, and
    # all dtypes and layouts share their values.
    differentiated: bool = False

    def __post_init__(self) -> None:
        self.scalars: dict[str, Any] = {}
        self.inputs: list[Input] = []
        self._sizes = {} if self.form.is_elementwise else self._choose_sizes()
        for place, (name, operand) in enumerate(self.form.operands.items()):
            self._add(place, name, operand)
        self.computed_in = self._promote()

    def _choose_sizes(self) -> dict[str, int]:
        form, chosen = self.form, dict(self.variant.sizes)
        # All differ, so that swapped dimensions show. The innermost spans a vector and a tail.
        sizes = dict(
            zip(form.dimensions, (2, 3, 4, 2, 3, 2, 2) if self.differentiated else (3, 5, 4, 6, 2, 7, 3))
        )
        first = next(iter(form.operands.values()), Operand()).shape.split()
        innermost = first[-1] if first and first[-1] in sizes else next(reversed(sizes), "")
        if innermost:
            sizes[innermost] = 5 if self.differentiated else 19
        if "*" in chosen:
            sizes = dict.fromkeys(sizes, chosen.pop("*"))
        if chosen.pop("large", 0):
            rank = max(len(operand.shape.split()) for operand in form.operands.values())
            edge = round(_LARGE_OPERAND ** (1 / rank))
            spread = {name: edge + place for place, name in enumerate(sizes)}
            sizes.update(spread if form.large is None else form.large)
        sizes.update(chosen)
        return {name: size and max(size, form.at_least.get(name, 0)) for name, size in sizes.items()}

    def _add(self, place: int, name: str, operand: Operand) -> None:
        variant = self.variant
        seed = f"{self.id.partition('/')[0] if self.differentiated else self.id}:{name}"
        fill: Fill = "ordinary"
        dtype = operand.dtype or self.dtype
        if not operand.plain:
            varied = self.form.varied.index(name)
            fill = _nth(variant.values, varied)
            dtype = _nth(variant.dtypes, varied) or dtype
        if not isinstance(fill, str):
            self.scalars[name] = fill
            return
        shape = (
            _nth(variant.shapes, place) if self.form.is_elementwise else _shape(operand.shape, self._sizes)
        )
        if operand.below:
            drawn = values.indices(shape, _shape(operand.below, self._sizes)[0], operand.unique, seed)
        elif self.differentiated and dtype in INEXACT:
            coarsest = "complex64" if dtype in COMPLEX else "bfloat16"
            drawn = rounded(values.draw(fill, coarsest, shape, seed, operand.within), dtype)
        else:
            drawn = values.draw(fill, dtype, shape, seed, operand.within)
        if variant.equal and not operand.plain and varied:
            drawn[::2] = self.inputs[place - varied].values[::2]
        layout = _nth(variant.layouts, place)
        if layout == "expanded":
            if operand.adjust or operand.unique or not drawn.ndim:
                layout = "contiguous"
            else:
                drawn = np.broadcast_to(drawn[:1], shape)
        if operand.adjust:
            drawn = rounded(operand.adjust(drawn), dtype)
        self.inputs.append(Input(name, drawn, dtype, layout))

    def _promote(self) -> str:
        dtype = self.dtype
        if self.scalars or len(self.variant.dtypes) > 1:
            shared = [entry for entry in self.inputs if not self.form.operands[entry.name].dtype]
            dtype = promote(
                (entry.dtype for entry in shared if entry.values.ndim),
                (entry.dtype for entry in shared if not entry.values.ndim),
                self.scalars.values(),
            )
        return "float32" if self.form.to_float and dtype not in INEXACT else dtype

    def source(self, call: str = "") -> str:
        """The call as Python, with its scalars and options written in."""
        call = call or self.form.call
        for name, number in self.scalars.items():
            call = re.sub(rf"(?<![\w.]){name}(?![\w=])", literal(number), call)
        return with_keywords(call, [f"{key}={literal(value)}" for key, value in self.options.items()])

    def inputs_hash(self) -> str:
        digest = hashlib.blake2b(self.source().encode(), digest_size=8)
        for entry in self.inputs:
            digest.update(f"{entry.dtype}{entry.values.shape}{entry.layout}".encode())
            digest.update(entry.values.tobytes())
        return digest.hexdigest()

    def arguments(self) -> list[Array]:
        """What the reference is given: each operand in the call's order, promoted and then widened."""
        given = {entry.name: entry.values for entry in self.inputs}
        given.update(self.scalars)
        return [
            widened(rounded(given[name], operand.dtype or self.computed_in))
            for name, operand in self.form.operands.items()
        ]

    def answer(self, arguments: Sequence[Array]) -> list[Output]:
        if self.form.reference is None:
            names = list(self.form.operands)
            call = with_keywords(self.form.call, [f"{k}={literal(v)}" for k, v in self.options.items()])
            return _outputs(tensors.on_cpu(call, dict(zip(names, arguments))))
        keywords = {**self.options, "computed_in": self.computed_in} if self.form.sees_dtype else self.options
        if not self.form.is_elementwise or all(entry.ndim for entry in arguments):
            return _outputs(self.form.reference(*arguments, **keywords))
        # NumPy 1 promotes a 0-dim array by its value, and NumPy 2 by its dtype.
        outputs = _outputs(self.form.reference(*map(np.atleast_1d, arguments), **keywords))
        if any(entry.ndim for entry in arguments):
            return outputs
        return [_without_dimension(output) for output in outputs]

    def expected(self) -> list[Expected]:
        form, arguments = self.form, self.arguments()
        with warnings.catch_warnings():
            # NumPy warns of empty slices and the like, which are the point of some cases.
            warnings.simplefilter("ignore")
            outputs = self.answer(arguments)
            if form.scale:
                scale = form.scale(*arguments, **self.options)
                for output in outputs:
                    output.scale = scale if output.scale is None else output.scale
            elif form.accuracy.measure == "terms" and np.asarray(outputs[0].values).dtype.kind in "fc":
                magnitudes = [np.abs(entry) for entry in arguments]
                for output, terms in zip(outputs, self.answer(magnitudes)):
                    output.scale = np.abs(terms.values)
        return [expect(output, self.computed_in, form.accuracy, form.signed_zero) for output in outputs]


def _without_dimension(output: Output) -> Output:
    parts = {"values": output.values, "undefined": output.undefined, "scale": output.scale}
    changed: dict[str, Any] = {key: np.reshape(part, ()) for key, part in parts.items() if part is not None}
    return replace(output, **changed)


def _outputs(answer: Any) -> list[Output]:
    several = answer if isinstance(answer, (tuple, list)) else (answer,)
    return [entry if isinstance(entry, Output) else Output(entry) for entry in several]
