"""Turns a validation error into the key, the cause and the remedy."""

from collections.abc import Sequence
from typing import get_args

from pydantic_core import ErrorDetails

from opmatrix.plan.config import CannSource, CellEntry, Config, Section, Waiver
from opmatrix.plan.names import suggest
from opmatrix_cell.records import Mode

_SECTIONS: dict[object, type[Section]] = {"cell": CellEntry, "waiver": Waiver, "cann": CannSource}


class TypedFloat(float):
    """Remembers how it was typed, so that the advice for `torch = 2.10` does not say 2.1."""

    def __init__(self, text: str) -> None:
        self.text = text


def explain(errors: Sequence[ErrorDetails]) -> str:
    # A misspelt key also causes "missing" errors, which would hide it.
    error = next((error for error in errors if error["type"] == "extra_forbidden"), errors[0])
    return f"{_place(error['loc'])}: {_advice(error)}"


def _place(location: Sequence[int | str]) -> str:
    head, *rest = location or ["top level"]
    keys = ".".join(part for part in rest[1:] if isinstance(part, str) and part != "[key]")
    if head in _SECTIONS and rest:
        table = f"[[{head}]] {rest[0] + 1}" if isinstance(rest[0], int) else f'[{head}."{rest[0]}"]'
        return f"{table}, key `{keys}`" if keys else table
    return f"key `{'.'.join(part for part in location if isinstance(part, str) and part != '[key]') or head}`"


def _advice(error: ErrorDetails) -> str:
    location, value = error["loc"], error["input"]
    key = next((part for part in reversed(location) if isinstance(part, str)), "")
    match error["type"]:
        case "extra_forbidden":
            return _unknown_key(key, _SECTIONS.get(location[0], Config) if len(location) > 1 else Config)
        case "value_error":
            return str(error["ctx"]["error"])
        case "string_type" if type(value) in (TypedFloat, int):
            typed = value.text if isinstance(value, TypedFloat) else value
            return (
                f'{typed} is a number to TOML, which reads 2.10 as 2.1. Put it in quotes: {key} = "{typed}".'
            )
        case "string_type":
            return "this must be text. Put it in quotes."
        case "literal_error":
            choices = get_args(Mode) if key == "modes" else get_args(Config.model_fields[key].annotation)
            return f"{value!r} is not known. {suggest(str(value), choices, 'choices')}"
        case "list_type" if key in _SECTIONS:
            return f"each {key} is a table of its own. Head it with double brackets: [[{key}]]."
        case "dict_type" if location == ("cann",):
            return 'at the top, `cann` only says where versions are: [cann."9.0.0"]. Move the version into a [[cell]].'
        case "missing":
            return "this key is required. Add it."
        case "too_short" | "string_too_short":
            return "it is empty. Give it a value" + ("." if key == "reason" else ", or remove the key.")
        case "string_pattern_mismatch" if "env" in location:
            return "this cannot name a variable. Use letters, digits and underscores."
        case kind if kind.startswith("date"):
            return f"{value} is not a date. Write it as {key} = 2027-06-30."
    return f"{error['msg']}. Correct the value; docs/configuration.md describes each key."


def _unknown_key(key: str, section: type[Section]) -> str:
    if section is Config and key in CellEntry.model_fields:
        return "this key belongs to a cell. Move it below a [[cell]] line."
    if section is not Config and key in Config.model_fields:
        return "this key belongs at the top of the file. Move it above the first table."
    return f"there is no such key. {suggest(key, section.model_fields, 'keys')}"
