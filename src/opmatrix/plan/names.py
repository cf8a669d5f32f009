"""Cell names, and the globs that select cells, operators and cases."""

import fnmatch
import re
from collections.abc import Callable, Iterable
from difflib import get_close_matches

_LONGEST_NAME = 100


def check_cell_name(name: str) -> str:
    """A name becomes a folder, a nox session and the tail of `RUN:CELL`."""
    if "/" in name or "\\" in name or name in (".", ".."):
        raise ValueError(
            f'{name!r} is a path, and a cell\'s name is only a label. Use one such as "nightly".'
        )
    if not re.fullmatch(r"\w[\w.+-]*", name) or len(name.encode()) > _LONGEST_NAME or name == "run.json":
        raise ValueError(
            f"{name!r} cannot name a cell. Start with a letter or digit, and use at most {_LONGEST_NAME} "
            "letters, digits, dots, dashes, underscores and plus signs."
        )
    return name


def matcher(globs: Iterable[str]) -> Callable[[str], object]:
    """`*` and `?` are the only wildcards: brackets are common in pytest ids. No globs match everything."""
    return re.compile("|".join(fnmatch.translate(glob.replace("[", "[[]")) for glob in globs)).match


def literal_start(glob: str) -> str:
    """What every match begins with."""
    return re.split(r"[*?]", glob, maxsplit=1)[0]


def literal_glob(text: str) -> str:
    return text.replace("*", "?")


def suggest(word: str, choices: Iterable[str], plural: str) -> str:
    known = list(choices)
    if nearest := get_close_matches(word.lower(), known, n=1):
        return f"Did you mean {nearest[0]!r}?"
    return f"The {plural} are: {', '.join(known[:24])}{', ...' if len(known) > 24 else '.'}"


def split_reference(reference: str | None) -> tuple[str, str]:
    """Splits `[RUN:]CELL` into the run, which may be empty, and the cell."""
    run, _, cell = (reference or "").rpartition(":")
    return run, cell
