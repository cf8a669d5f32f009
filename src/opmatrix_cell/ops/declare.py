"""Declaring an operator once: its call, a reference, its operands and its accuracy."""

from __future__ import annotations

import importlib.resources
import re
import runpy
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Callable, Optional

from opmatrix_cell.ops import rules
from opmatrix_cell.ops.dtypes import ALL, FLOATS
from opmatrix_cell.ops.operands import Operand
from opmatrix_cell.ops.rules import EVERY_MODE, Variant
from opmatrix_cell.ops.tolerance import EXACT, Accuracy
from opmatrix_cell.records import OPERATOR_FILES

Reference = Optional[Callable[..., Any]]
# In a call, these letters are tensors. A keyword of the same name is not.
_OPERAND = re.compile(r"(?<![\w.'\"])[a-z](?![\w='\"])")


class DeclarationError(ValueError):
    pass


@dataclass(frozen=True)
class Form:
    """One way to call an operator. docs/operators.md explains each field."""

    call: str
    reference: Reference
    operands: Mapping[str, Operand]
    is_elementwise: bool
    label: str = ""
    dtypes: tuple[str, ...] = FLOATS
    accuracy: Accuracy = EXACT
    scale: Reference = None
    modes: str = "backward compile"
    options: Sequence[Mapping[str, Any]] = ({},)
    lead: int = 1
    without: Sequence[str] = ()
    variants: Sequence[Variant] | None = None
    extra: Sequence[Variant] = ()
    inplace: str = ""
    device: str = ""
    to_float: bool = False
    signed_zero: bool = False
    sees_dtype: bool = False
    # Elementwise forms only.
    scalars: str = ""
    promotes: bool = True
    breakpoints: tuple[float, ...] = ()
    any_subgradient: bool = False
    # Shaped forms only.
    at_least: Mapping[str, int] = field(default_factory=dict)
    large: Mapping[str, int] | None = None
    empty: str | None = None
    any_magnitude: bool = False

    @cached_property
    def dimensions(self) -> tuple[str, ...]:
        shapes = " ".join(f"{operand.shape} {operand.below}" for operand in self.operands.values())
        return tuple(dict.fromkeys(re.findall(r"[a-z]+", shapes)))

    @cached_property
    def varied(self) -> tuple[str, ...]:
        """The operands that take special values."""
        return tuple(name for name, operand in self.operands.items() if not operand.plain)

    def variants_in(self, dtype: str) -> Sequence[Variant]:
        if self.variants is not None:
            return self.variants
        if self.is_elementwise:
            scalars = tuple(self.varied.index(name) for name in self.scalars.split())
            partners = self.dtypes if self.promotes else ()
            general = rules.elementwise_variants(dtype, len(self.varied), scalars, partners, self.breakpoints)
        else:
            general = rules.shaped_variants(
                dtype,
                len(self.varied),
                self.dimensions,
                self.dimensions[:1] if self.empty is None else tuple(self.empty.split()),
                max((len(operand.shape.split()) for operand in self.operands.values()), default=0),
                self.any_magnitude,
            )
        return (*general, *self.extra)


_SETTINGS = {entry.name for entry in fields(Form)} - {"call", "reference", "operands", "is_elementwise"}


@dataclass
class Operator:
    name: str
    forms: list[Form]
    file: str = ""

    def also(self, label: str, call: str, reference: Reference, **settings: Any) -> Operator:
        """Adds another way to call the operator. What is not given is as in the first."""
        if any(form.label == label for form in self.forms):
            raise DeclarationError(f"{self.name} has two forms labelled {label!r}: rename one")
        base = replace(self.forms[0], call=call, reference=reference, label=label)
        self.forms.append(_configure(self.name, base, settings))
        return self


def _configure(name: str, base: Form, settings: dict[str, Any]) -> Form:
    operands = {}
    for letter in dict.fromkeys(_OPERAND.findall(base.call)):
        given = settings.pop(letter, base.operands.get(letter, "" if base.is_elementwise else None))
        if given is None:
            raise DeclarationError(f'{name}: {letter} in `{base.call}` has no shape: add {letter}="m n"')
        operands[letter] = Operand(given) if isinstance(given, str) else given
    for key in sorted(settings.keys() - _SETTINGS):
        raise DeclarationError(
            f"{name}: {key} is neither a one-letter operand of `{base.call}` nor a setting. "
            f"The settings are {', '.join(sorted(_SETTINGS))}"
        )
    form = replace(base, operands=operands, **settings)
    choices = (
        ("dtype", form.dtypes, ALL),
        ("mode", form.modes.split(), EVERY_MODE),
        ("varied operand", form.scalars.split(), form.varied),
    )
    for what, chosen, known in choices:
        for unknown in sorted(set(chosen) - set(known)):
            raise DeclarationError(f"{name}: {unknown!r} is not a {what}: use {', '.join(sorted(known))}")
    return form


# Set while `load` runs a file.
_DECLARED: ContextVar[list[Operator] | None] = ContextVar("declared", default=None)


def _declare(name: str, form: Form, settings: dict[str, Any]) -> Operator:
    if not re.fullmatch(r"[\w.]+", name):
        raise DeclarationError(f"{name!r} cannot be part of a case id: use torch's name, such as linalg.inv")
    declared = Operator(name, [_configure(name, form, settings)])
    loading = _DECLARED.get()
    if loading is not None:
        loading.append(declared)
    return declared


def elementwise(name: str, call: str, reference: Reference, **settings: Any) -> Operator:
    """An operator whose operands broadcast, and whose every result depends on one element of each."""
    return _declare(name, Form(call, reference, {}, is_elementwise=True), settings)


def operator(name: str, call: str, reference: Reference, **settings: Any) -> Operator:
    """Any other operator. Each operand is given a shape with named dimensions, such as x="m k"."""
    return _declare(name, Form(call, reference, {}, is_elementwise=False), settings)


def load(path: Path) -> list[Operator]:
    """The operators that a file declares or includes."""
    declared: list[Operator] = []
    token = _DECLARED.set(declared)
    try:
        runpy.run_path(str(path))
    finally:
        _DECLARED.reset(token)
    for entry in declared:
        entry.file = entry.file or str(path)
    return declared


def include(package: str) -> None:
    """Declares every operator of an installed catalogue."""
    loading = _DECLARED.get()
    if loading is not None:
        for path in sorted(Path(str(importlib.resources.files(package))).glob(OPERATOR_FILES)):
            loading += load(path)
