"""Exit codes, and the errors that end a command with one."""

from enum import IntEnum


class Exit(IntEnum):
    DONE = 0
    REGRESSED = 1
    BAD_INPUT = 2
    INCOMPLETE = 3
    BUG = 4


class OpmatrixError(Exception):
    """Its message names the cause and the remedy, and is shown without a traceback."""

    exit_code: Exit


class InputError(OpmatrixError):
    exit_code = Exit.BAD_INPUT


class EvidenceError(OpmatrixError):
    exit_code = Exit.INCOMPLETE


class BrokenCellError(EvidenceError):
    """One cell cannot be installed or started. A run records the cause and carries on with the others."""
