# /// script
# requires-python = ">=3.11"
# dependencies = [
#   "filelock>=3.16", "httpx>=0.27", "jinja2>=3.1", "junitparser>=4", "lxml>=5", "msgspec>=0.19",
#   "nox>=2025.10.14", "numpy>=1.24", "packaging>=24", "psutil>=6", "pydantic>=2.9", "pyelftools>=0.31",
#   "rich>=13.9", "typer>=0.16", "uv>=0.10",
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


@development
def bench(session: nox.Session) -> None:
    """Time opmatrix beside the plain stack. Arguments name the sections to run."""
    session.install("--editable", ".[dev]")
    scripts = [
        name for name in ("commands", "devices", "report") if name in session.posargs or not session.posargs
    ]
    sections = [name for name in session.posargs if name not in scripts]
    commands = [["bench/runner.py", *sections]] if sections or not session.posargs else []
    for command in [*commands, *([f"bench/{name}.py"] for name in scripts)]:
        # Both sides get their bytecode cached, whatever the shell says.
        variables = {"PYTHONPATH": str(Path("tests").absolute()), "PYTHONDONTWRITEBYTECODE": None}
        session.run("python", "-u", *command, env=variables)


@development
def mutants(session: nox.Session) -> None:
    """Plant wrong kernels across the catalogue, and list those that the suite misses."""
    session.install("torch==2.10.0", "numpy", "pytest")
    session.run(
        "python", "bench/mutants.py", *session.posargs, env={"PYTHONPATH": "src", "OMP_NUM_THREADS": "1"}
    )


@development
def bisect(session: nox.Session) -> None:
    """Bisect a real bug over the published torch releases."""
    develop(session, "pytest", "tests/investigate/check_bisect.py")


@development
def ray(session: nox.Session) -> None:
    """Run on two real Ray nodes and kill one, in a network namespace with no route out."""
    session.install("--editable", ".[dev,ray]")
    # Nothing can be installed once inside.
    prepare = "import helpers; helpers.real_python('2.10.0', '2.10.0.post4')"
    session.run("python", "-c", prepare, env={"PYTHONPATH": "tests"})
    inside = 'ip link set lo up && exec pytest tests/cluster/check_two_nodes.py "$@"'
    session.run(
        "unshare", "--net", "--map-root-user", "sh", "-c", inside, "sh", *session.posargs, external=True
    )
