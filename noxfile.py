# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "filelock>=3.16", "httpx>=0.27", "jinja2>=3.1", "junitparser>=4", "msgspec>=0.19", "nox>=2025.10.14",
#   "numpy>=1.24", "packaging>=24", "psutil>=6", "pydantic>=2.9", "pyelftools>=0.31", "rich>=13.9",
#   "typer>=0.16", "uv>=0.10",
# ]
# ///
"""`nox -s matrix` runs matrix.toml. The sessions below it develop opmatrix itself."""

import sys
from pathlib import Path

import nox

# Naming the project itself in the header would have nox reinstall it on every call.
sys.path.insert(0, str(Path(__file__).parent / "src"))

from opmatrix.sessions import register

register()


def develop(session: nox.Session, *command: str) -> None:
    session.install("--editable", ".[dev]")
    session.run(*command, *session.posargs)


development = nox.session(venv_backend="uv", reuse_venv=True, default=False)


@development
def tests(session: nox.Session) -> None:
    """Run the tests. They install torch 2.7.1 and 2.10.0."""
    develop(session, "pytest", "--numprocesses", "auto", "--maxprocesses", "4", "--dist", "loadgroup")


@development
def lint(session: nox.Session) -> None:
    """Check style, types and the import contracts."""
    develop(session, "ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports")
