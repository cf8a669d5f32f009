"""What a change of schema does to Python code that calls the operator."""

import ast
from collections.abc import Iterator
from typing import Literal

from opmatrix.inspection.facts import Argument, Schema

Effect = Literal["default changed", "call broken", "return broken", "signature extended"]
# The number types that each one's values also pass as.
_WIDER = {"bool": ("int", "float", "number"), "int": ("float", "number"), "float": ("number",)}


def compare_schemas(old: Schema, new: Schema) -> dict[Effect, list[str]]:
    found: dict[Effect, list[str]] = {}
    for effect, words in _differences(old, new):
        found.setdefault(effect, []).append(words)
    return found


def _differences(old: Schema, new: Schema) -> Iterator[tuple[Effect, str]]:
    before, after = ({argument.name: argument for argument in each.arguments} for each in (old, new))
    added = [name for name in after if name not in before]
    for place, (name, argument) in enumerate(before.items()):
        successor = new.arguments[place].name if place < len(new.arguments) else ""
        if name in after:
            yield from _argument_differences(argument, after[name])
        elif successor in added:
            added.remove(successor)
            yield "call broken", f"{name} is replaced by {successor}"
        else:
            yield "call broken", f"{name} is gone"
    for name in added:
        if after[name].default is None:
            yield "call broken", f"{name} is new and required"
        else:
            yield "signature extended", f"{name}={after[name].default} is new"
    places = [
        [argument.name for argument in each.arguments if not argument.keyword_only] for each in (old, new)
    ]
    for place, name in enumerate(places[0]):
        if name in places[1] and places[1].index(name) != place:
            # The first is enough: all that follow it move too.
            yield "call broken", f"{name} moves from position {place + 1} to {places[1].index(name) + 1}"
            break
    if len(old.returns) != len(new.returns):
        yield "return broken", f"returns {len(new.returns)} values, not {len(old.returns)}"
    elif old.returns != new.returns:
        yield "return broken", f"returns {', '.join(new.returns)}, not {', '.join(old.returns)}"


def _argument_differences(old: Argument, new: Argument) -> Iterator[tuple[Effect, str]]:
    name = old.name
    if old.default is not None and new.default is None:
        yield "call broken", f"{name} is now required"
    elif old.default is None and new.default is not None:
        yield "signature extended", f"{name} is now optional"
    elif old.default and new.default and _value(old.default) != _value(new.default):
        yield "default changed", f"{name} defaults to {new.default}, not {old.default}"
    if new.keyword_only and not old.keyword_only:
        yield "call broken", f"{name} is now keyword-only"
    if old.type != new.type:
        effect: Effect = "signature extended" if _accepts(new.type, old.type) else "call broken"
        yield effect, f"{name} is {new.type}, not {old.type}"
    elif old.length and not new.length:
        yield "call broken", f"{name} no longer takes one number in place of a list"


def _value(default: str) -> object:
    """0 and 0.0 are the same default. So are None and [], which both stand for nothing given."""
    try:
        return None if default == "[]" else ast.literal_eval(default)
    except (ValueError, SyntaxError):
        return default


def _accepts(new: str, old: str) -> bool:
    if new.startswith("Optional["):
        return _accepts(_inner(new), _inner(old) if old.startswith("Optional[") else old)
    if new.startswith("List[") and old.startswith("List["):
        return _accepts(_inner(new), _inner(old))
    return new == old or new in _WIDER.get(old, ())


def _inner(container: str) -> str:
    return container[container.index("[") + 1 : -1]
