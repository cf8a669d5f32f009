"""Reduces a message to its cause."""

import re
from functools import lru_cache

_LONGEST_CAUSE = 200
_VOLATILE = re.compile(
    r"""
      (?P<code>\b[1-5]0[07]\d{3}\b|\b[15]6[01]\d{3}\b)             # CANN's error codes tell causes apart
    | (?P<path>(?<![\w.])/(?:[\w.+@-]+/)+)
    | 0x[0-9a-f]+ | \b(?=[a-z]*\d)[0-9a-z]{24,}\b                  # addresses and hashes
    | \d{4}-\d\d-\d\d[-T ][\d:.,]+
    | (?:PID|pid)[:= ]+\d+
    | (?<![\w.])-?\d+(?:\.\d+)*(?:e[-+]?\d+)?
    """,
    re.X,
)


@lru_cache(maxsize=4096)
def _normalise_line(line: str) -> str:
    return _VOLATILE.sub(lambda found: found["code"] or ("…/" if found["path"] else "#"), line)[
        :_LONGEST_CAUSE
    ]


def normalise(message: str) -> str:
    """The first line, without what differs from run to run or from case to case."""
    return _normalise_line(message.lstrip().partition("\n")[0][: 4 * _LONGEST_CAUSE])
