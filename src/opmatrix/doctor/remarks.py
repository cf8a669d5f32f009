"""What a check has to say."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from opmatrix.errors import Exit


@dataclass(frozen=True)
class Remark:
    level: Literal["ok", "note", "error"]
    text: str
    # The mistake is in matrix.toml, and not in this host.
    in_matrix: bool = False


def ok(text: str) -> Remark:
    return Remark("ok", text)


def note(text: str) -> Remark:
    return Remark("note", text)


def error(text: str, *, in_matrix: bool = False) -> Remark:
    return Remark("error", text, in_matrix)


def exit_code(remarks: Iterable[Remark]) -> Exit:
    errors = [remark for remark in remarks if remark.level == "error"]
    if any(remark.in_matrix for remark in errors):
        return Exit.BAD_INPUT
    return Exit.INCOMPLETE if errors else Exit.DONE
