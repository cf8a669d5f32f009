"""The command line. Commands import their stages when called, so that `--help` stays quick."""

import gc
import io
import os
import sys
import traceback
from collections.abc import Sequence

from opmatrix.errors import Exit, OpmatrixError


def main(arguments: Sequence[str] | None = None) -> int:
    from opmatrix.cli.app import app

    # Results come by the million and hold no cycles, and the collector would walk them again and again.
    gc.set_threshold(200_000, 50)
    # An ASCII locale must not cost a report its last lines.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="opmatrix")
    except SystemExit as end:
        return Exit.INCOMPLETE if end.code == 130 else int(end.code or 0)
    except OpmatrixError as error:
        _complain(str(error))
        return error.exit_code
    except OSError as error:
        _complain(f"{error}. Check the free space and your permissions there.")
        return Exit.INCOMPLETE
    except Exception:
        _complain(
            f"{traceback.format_exc()}This is a bug in opmatrix. Please report it with the lines above."
        )
        return Exit.BUG
    return Exit.DONE


def _complain(message: str) -> None:
    from opmatrix.redact import Redactor
    from opmatrix.words import printable

    print(f"opmatrix: {printable(Redactor(os.environ).text(message))}", file=sys.stderr)
