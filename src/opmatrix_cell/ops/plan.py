"""Which cases an operator has in a mode."""

from __future__ import annotations

import fnmatch
import itertools
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from opmatrix_cell.ops.cases import Case
from opmatrix_cell.ops.declare import DeclarationError, Form, Operator
from opmatrix_cell.ops.modes import MODES, Mode
from opmatrix_cell.ops.rules import Variant
from opmatrix_cell.ops.tolerance import CHAINED


class Recipe(NamedTuple):
    """A case whose inputs are yet to be made."""

    form: Form
    options: Mapping[str, Any]
    dtype: str
    variant: Variant

    def make(self, case_id: str, mode: Mode) -> Case:
        return Case(case_id, *self, differentiated=mode.name == "backward" and not self.form.is_elementwise)


def _label(value: object) -> str:
    if isinstance(value, (tuple, list)):
        return "x".join(map(_label, value))
    return re.sub(r"[^\w.+-]", "", str(value))


def _recipes(form: Form, mode: Mode) -> Iterator[tuple[str, Recipe]]:
    prefixes = [
        "".join([f"{form.label}," if form.label else "", *(f"{k}={_label(v)}," for k, v in options.items())])
        for options in form.options
    ]
    for dtype in mode.dtypes(form):
        variants = [variant for variant in form.variants_in(dtype) if mode.takes(variant)]
        for number, (options, prefix) in enumerate(zip(form.options, prefixes)):
            for variant in variants:
                if not number or variant.basic or _crosses(form, number, dtype, variant, mode):
                    yield f"{mode.name}/{dtype}/{prefix}{variant.name}", Recipe(form, options, dtype, variant)


def _crosses(form: Form, option: int, dtype: str, variant: Variant, mode: Mode) -> bool:
    """Whether a later option meets a rule. The first meets them all."""
    leading, main = option < form.lead, dtype == "float32"
    if form.variants is not None:
        return True
    if mode.name == "backward":
        return leading
    if mode.name == "compile" and variant.rearranges:
        # Each shape and layout is a kernel to build, while other values reuse one.
        return main and (leading or variant.name == "transposed")
    return leading or (main and not variant.name.endswith("=67"))


def _exclusions(form: Form) -> tuple[str, ...]:
    # A sum that is rounded to float16 at every step may overflow on the way.
    return (*form.without, *(["*/float16/*scaled-up"] if form.accuracy is CHAINED else []))


def _wanted(form: Form, mode: Mode) -> Iterator[tuple[str, Recipe]]:
    excluded = re.compile("|".join(map(fnmatch.translate, _exclusions(form))) or "(?!)")
    return ((name, recipe) for name, recipe in _recipes(form, mode) if not excluded.match(name))


def has_cases(operator: Operator) -> bool:
    pairs = itertools.product(operator.forms, MODES.values())
    return any(any(_wanted(form, mode)) for form, mode in pairs if mode.applies(operator.name, form))


def forms_in(operator: Operator, mode: Mode, device_type: str) -> list[Form]:
    return [
        mode.adapt(operator.name, form)
        for form in operator.forms
        if mode.applies(operator.name, form) and form.device in ("", device_type)
    ]


def plan(
    operator: Operator, mode: Mode, profile: str = "full", device_type: str = "cpu"
) -> dict[str, Recipe]:
    """The recipes by case id, in a fixed order."""
    planned: dict[str, Recipe] = {}
    for form in forms_in(operator, mode, device_type):
        for name, recipe in _wanted(form, mode):
            if planned.setdefault(f"{operator.name}/{name}", recipe) is not recipe:
                raise DeclarationError(
                    f"{operator.name}/{name} is declared twice: rename a variant or option"
                )
        if mode.name == "compile" and profile == "quick" and planned and form.variants is None:
            chosen = min(planned, key=lambda case: _unusualness(planned[case]))
            return {chosen: planned[chosen]}
    return planned


def _unusualness(recipe: Recipe) -> tuple[bool, ...]:
    return recipe.variant.name != "ordinary", recipe.dtype != "float32", recipe.dtype != "int32"
