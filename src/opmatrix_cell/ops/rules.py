"""The general rules that turn a declaration into variants. No rule names an operator."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple, Union

import numpy as np

from opmatrix_cell.ops.dtypes import COMPLEX, FLOATS, INTS, LIMITS
from opmatrix_cell.ops.values import INF, NAN

Shape = tuple[int, ...]
# A class of values.py, or a Python number passed in place of the tensor.
Fill = Union[str, bool, int, float, complex]

FORWARD = frozenset({"eager", "compile"})
EVERY_MODE = FORWARD | {"out", "inplace", "backward"}
_NO_GRADIENT = EVERY_MODE - {"backward"}
_BACKWARD = frozenset({"backward"})
# One dtype for each element size, for the rules that are about addressing and not about arithmetic.
_BY_SIZE = ("int8", "float16", "float32", "int64", "complex64")


class Variant(NamedTuple):
    """How the inputs of a case are made. In each tuple, the last entry stands for all further operands."""

    name: str
    modes: frozenset[str] = FORWARD
    values: tuple[Fill, ...] = ("ordinary",)
    # The shapes of elementwise operands.
    shapes: tuple[Shape, ...] = ((5, 19),)
    # For the others, sizes by dimension name; `*` stands for every dimension.
    sizes: tuple[tuple[str, int], ...] = ()
    layouts: tuple[str, ...] = ("contiguous",)
    # An empty string is the case's dtype.
    dtypes: tuple[str, ...] = ("",)
    # The layout of the `out=` buffer, or of the incoming gradient.
    result_layout: str = "contiguous"
    # Every other element of the later operands equals that of the first.
    equal: bool = False
    # Applied to every option of a declaration, not only to the leading ones.
    basic: bool = False
    timed: bool = False

    @property
    def rearranges(self) -> bool:
        return bool(self.sizes) or self.layouts != ("contiguous",)


def _layouts(dtype: str, modes: frozenset[str]) -> Iterator[Variant]:
    if dtype not in ("float32", "float16"):
        modes = modes & FORWARD
    yield Variant("transposed", modes, layouts=("transposed",))
    if dtype in _BY_SIZE:
        yield Variant("strided", modes, layouts=("strided",))
        yield Variant("expanded", modes & FORWARD, layouts=("expanded",))
        yield Variant("strided-out", frozenset({"out"}), result_layout="strided")
    if dtype == "float32":
        yield Variant("unaligned", layouts=("unaligned",))
        yield Variant("mixed-layouts", layouts=("transposed", "contiguous"))
        yield Variant("transposed-out", frozenset({"out"}), result_layout="transposed")
        yield Variant("transposed-gradient", _BACKWARD, result_layout="transposed")
    if dtype in ("float32", "float16"):
        yield Variant("resized-out", frozenset({"out"}), result_layout="empty")
    if dtype in ("float32", "complex64"):
        yield Variant("expanded-gradient", _BACKWARD, result_layout="constant")
    if dtype == "complex64":
        yield Variant("conjugated", layouts=("conjugated", "contiguous"))


def _elementwise_shapes(dtype: str, arity: int) -> Iterator[Variant]:
    if dtype in _BY_SIZE:
        yield Variant("empty", _NO_GRADIENT if dtype == "float32" else FORWARD, shapes=((0, 3),))
        yield Variant("0-dim", EVERY_MODE if dtype == "float32" else FORWARD, shapes=((),))
    if dtype in ("float16", "float32"):
        for length in (1, 7, 16, 33, 64, 255):
            yield Variant(f"length={length}", shapes=((length,),))
    if dtype in ("float16", "bfloat16", "float32", "int32"):
        # Past the 32,768 elements at which torch splits work between threads.
        yield Variant("large-shape", shapes=((37, 887),), timed=dtype in ("float16", "float32"))
    if dtype == "float32":
        yield Variant("channels-last", shapes=((2, 5, 3, 7),), layouts=("channels-last",))
    if arity > 1:
        yield Variant("broadcast", EVERY_MODE - {"inplace"}, shapes=((3, 1, 19), (4, 1)))
        yield Variant("row", FORWARD | {"inplace"}, shapes=((5, 19), (19,)))
        yield Variant("0-dim-operand", shapes=((5, 19), ()))


def _value_classes(dtype: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The classes that are crossed between operands, and those that all operands take together."""
    if dtype in FLOATS:
        crossed = ("units", "zero", "inf", "nan", "tiny", "huge")
        return crossed, ("steps", "subnormal", "small", "large", "exp-limit", "vast", "extremes")
    if dtype in COMPLEX:
        return ("zero", "inf", "nan"), ("real-axis", "imaginary-axis", "small", "large")
    if dtype == "bool":
        return (), ("zero", "one")
    if dtype == "uint8":
        return ("zero", "one", "max"), ("large",)
    return ("zero", "minus-one", "min", "max"), ("one", "large")


def _vector_and_tail(dtype: str) -> tuple[Shape]:
    """Two of the widest vectors, and the longest tail that a narrow one leaves."""
    return ((143 if dtype in ("bool", "uint8", "int8") else 79,),)


def _most(kind: str) -> str:
    return kind if kind == "ordinary" else f"most-{kind}"


def _elementwise_values(dtype: str, arity: int) -> Iterator[Variant]:
    crossed, together = _value_classes(dtype)
    shapes = _vector_and_tail(dtype)
    for kind in together:
        gradient = _BACKWARD if dtype in FLOATS and kind in ("steps", "large", "exp-limit") else frozenset()
        yield Variant(kind, FORWARD | gradient, (_most(kind),), shapes, basic=kind == "steps")
    for kinds in itertools.product(("ordinary", *crossed), repeat=arity):
        special = [kind for kind in kinds if kind != "ordinary"]
        if special and (arity < 3 or len(special) == 1 or len(set(kinds)) == 1):
            values = tuple(map(_most, kinds))
            yield Variant("+".join(kinds), FORWARD, values, shapes, basic=len(special) == 1)
    if arity > 1:
        yield Variant("equal", FORWARD | {"out", "inplace"}, shapes=shapes, equal=True, basic=True)


def _scalars(dtype: str) -> dict[str, Fill]:
    numbers: tuple[Fill, ...]
    ends: dict[str, Fill] = {}
    if dtype in FLOATS:
        numbers = (0, 1, -1, 2, -2, 3, 100, 0.0, 1.0, 0.5, -0.5, 2.5, INF, -INF, NAN)
        ends = {"max": LIMITS[dtype].largest}
    elif dtype in INTS:
        numbers = (0, 1, 2, 3, 100, 2.5) if dtype == "uint8" else (0, 1, -1, 2, -3, 100, 2.5)
        ends = {"max": int(np.iinfo(dtype).max)}
        if dtype != "uint8":
            ends["min"] = int(np.iinfo(dtype).min)
    elif dtype in COMPLEX:
        numbers, ends = (0, 1, -1, 2, 0.5), {"complex": 1.5 - 2j}
    else:
        numbers = (False, True, 2, 2.5)
    return {**{str(number): number for number in numbers}, **ends}


def _with_scalar(dtype: str, arity: int, place: int) -> Iterator[Variant]:
    others = ("nonfinite", "zero", "extremes") if dtype in FLOATS else ("extremes",) if dtype in INTS else ()
    for (label, number), kind in itertools.product(_scalars(dtype).items(), ("ordinary", *others)):
        names = [f"scalar={label}" if at == place else kind for at in range(arity)]
        values = tuple(number if at == place else _most(kind) for at in range(arity))
        modes = FORWARD
        if kind == "ordinary" and label == "2" and dtype != "bool":
            modes = EVERY_MODE if place else FORWARD | {"backward"}
        elif kind == "zero" and label in ("0", "1", "2"):
            modes = FORWARD | _BACKWARD
        yield Variant("+".join(names), modes, values, _vector_and_tail(dtype), basic=modes == EVERY_MODE)


_PARTNERS = {
    "bool": ("int32", "float32"),
    "uint8": ("int8", "float16"),
    "int32": ("int64", "float32"),
    "int64": ("bfloat16",),
    "float16": ("bfloat16", "float32"),
    "float32": ("float16", "float64", "int64"),
    "complex64": ("float64",),
}


def _promotions(dtype: str, dtypes: tuple[str, ...]) -> Iterator[Variant]:
    for other in _PARTNERS.get(dtype, ()):
        if other in dtypes:
            yield Variant(f"with-{other}", FORWARD | {"out"}, dtypes=("", other))
            yield Variant(
                f"with-0-dim-{other}", FORWARD, ("ordinary", "units"), ((5, 19), ()), dtypes=("", other)
            )


@cache
def elementwise_variants(
    dtype: str,
    arity: int,
    scalars: tuple[int, ...],
    partners: tuple[str, ...],
    breakpoints: tuple[float, ...],
) -> tuple[Variant, ...]:
    found = [Variant("ordinary", EVERY_MODE, basic=True)]
    found += _elementwise_shapes(dtype, arity)
    found += _layouts(dtype, EVERY_MODE)
    found += _elementwise_values(dtype, arity)
    for place in scalars:
        found += _with_scalar(dtype, arity, place)
    if arity > 1:
        found += _promotions(dtype, partners)
    shapes = _vector_and_tail(dtype)
    for point in breakpoints if dtype in FLOATS else ():
        at, near = f"at={point}", f"near={point}"
        found.append(Variant(at, FORWARD | _BACKWARD, (_most(at), "ordinary"), shapes, basic=True))
        found.append(Variant(near, FORWARD, (_most(near), "ordinary"), shapes, basic=True))
    return tuple(found)


def _shaped_values(dtype: str, arity: int, any_magnitude: bool) -> Iterator[Variant]:
    """A few special values in one operand at a time, then classes that fill every operand."""
    scattered: tuple[str, ...] = ()
    if dtype in FLOATS:
        scattered = ("nan", "plus-inf", "minus-inf")
        whole: tuple[str, ...] = ("ties", "zero", "negative", "offset", "scaled-up", "scaled-down")
        whole += ("huge", "tiny", "minus-inf", "nan") if any_magnitude else ()
    elif dtype in COMPLEX:
        whole = ("zero", "scaled-down") if dtype == "complex64" else ("zero",)
    elif dtype == "bool":
        whole = ("zero", "one")
    else:
        whole = ("ties", "large", "extremes") + (() if dtype == "uint8" else ("negative",))
        whole += ("min", "max") if any_magnitude else ()
    for kind, place in itertools.product(scattered, range(arity if dtype == "float32" else 1)):
        values = (*["ordinary"] * place, f"some-{kind}", "ordinary")
        yield Variant(f"some-{kind}" + (f"-in-{place}" if place else ""), values=values)
    for kind in whole:
        yield Variant(kind, values=(kind,))
    if dtype == "float32":
        yield Variant("some-zero", FORWARD | _BACKWARD, ("some-zero", "ordinary"))
        yield Variant("some-small", values=("some-small", "ordinary"))
        if arity > 1:
            yield Variant("first-scaled-up", values=("scaled-up", "ordinary"))


@cache
def shaped_variants(
    dtype: str,
    arity: int,
    dimensions: tuple[str, ...],
    empty: tuple[str, ...],
    rank: int,
    any_magnitude: bool,
) -> tuple[Variant, ...]:
    """For operands with named dimensions. `arity` counts those that take special values."""
    found = [Variant("ordinary", EVERY_MODE, basic=True)]
    if not rank:
        return (*found, Variant("strided-out", frozenset({"out"}), result_layout="strided"))
    found += _layouts(dtype, EVERY_MODE)
    if rank >= 4 and dtype in FLOATS:
        modes = EVERY_MODE if dtype == "float32" else FORWARD
        found.append(Variant("channels-last", modes, layouts=("channels-last",)))
    if arity:
        found += _shaped_values(dtype, arity, any_magnitude)
    if dimensions and dtype in ("float32", "int64"):
        found.append(Variant("size=1", FORWARD | _BACKWARD, sizes=(("*", 1),)))
        found.append(Variant("size=8", sizes=tuple((name, 8) for name in dimensions[-3:])))
        found += [Variant(f"{name}=0", FORWARD | {"out"}, sizes=((name, 0),)) for name in empty]
    if dtype in ("float16", "float32"):
        found += [Variant(f"{name}=67", sizes=((name, 67),)) for name in dimensions]
    if dimensions and dtype in ("float16", "bfloat16", "float32"):
        found.append(Variant("large-shape", sizes=(("large", 1),), timed=dtype != "bfloat16"))
    return tuple(found)
