"""The nox sessions of a project that uses opmatrix."""

import sys
from contextlib import suppress
from pathlib import Path

import nox

from opmatrix.cli import main
from opmatrix.errors import InputError
from opmatrix.plan.matrix import load_matrix


def register(config: str = "matrix.toml") -> None:
    """Call it from noxfile.py, to add `matrix`, `qualify` and a session for each cell."""

    def opmatrix(session: nox.Session, *arguments: str) -> None:
        # nox itself would end with 0 or 1, and our exit codes tell a regression from missing evidence.
        if code := main([*arguments, "--config", config, *session.posargs]):
            sys.exit(code)

    @nox.session(python=False)
    def matrix(session: nox.Session) -> None:
        """Run the suite in every cell, and report what changed."""
        opmatrix(session, "run")

    @nox.session(python=False, default=False)
    def qualify(session: nox.Session) -> None:
        """Run the matrix, then give the release verdict."""
        opmatrix(session, "run", "--gate")

    # A mistake in the file is reported by whichever session runs.
    with suppress(InputError):
        names = [nox.param(each.name, id=each.name) for each in load_matrix(Path(config)).cells]

        @nox.session(python=False, default=False)
        @nox.parametrize("name", names)
        def cell(session: nox.Session, name: str) -> None:
            """Install and run this cell alone."""
            opmatrix(session, "run", "--cell", name)
