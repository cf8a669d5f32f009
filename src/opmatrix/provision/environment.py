"""Builds a recipe's environment through nox, once."""

import json
import shutil
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from opmatrix.errors import BrokenCellError, InputError
from opmatrix.processes import run_tied
from opmatrix.provision.index import installer_settings, only_from, uv_complaint
from opmatrix.provision.inventory import Inventory, take_inventory
from opmatrix.provision.recipe import Recipe
from opmatrix.store.folder import read_json, write_json

# These would send the packages to another environment, or make nox skip or reuse what it must not.
_MISLEADING = (
    "NOX",
    "UV_PYTHON",
    "UV_SYSTEM_PYTHON",
    "VIRTUAL_ENV",
    "PYTHONPATH",
    "PYTHONHOME",
    "FORCE_COLOR",
)
_LARGE_DOWNLOAD = (
    "torch from the usual index is a CUDA build: about 3 GB to download and 6 GB on disk, unless uv has it cached. "
    "Set `torch_index` in matrix.toml to PyTorch's CPU index for a build of about 200 MB."
)


def ensure_environment(
    name: str,
    recipe: Recipe,
    cache: Path,
    environ: Mapping[str, str],
    *,
    say: Callable[[str], None],
    log: Callable[[str], None],
) -> Inventory:
    folder = cache / "envs" / recipe.key
    # Written last, so an environment without it is half-built.
    ready = folder / "ready.json"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        with suppress(InputError):  # Absent or unreadable, so it is built again.
            if (inventory := read_json(ready, Inventory)).is_intact(folder):
                return inventory
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        if recipe.takes_cuda_build:
            say(_LARGE_DOWNLOAD)
        code, output = _run_session(name, recipe, folder, environ)
        log(output)
        if code:
            shutil.rmtree(folder, ignore_errors=True)
            raise BrokenCellError(_explain(output, recipe))
        (python,) = folder.glob("*/bin/python")
        inventory = take_inventory(str(python), _without_misleading(environ))
        write_json(ready, inventory)
        return inventory


def _without_misleading(environ: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in environ.items()
        if not name.startswith(_MISLEADING) or name.startswith("UV_PYTHON_")
    }


def _run_session(name: str, recipe: Recipe, folder: Path, environ: Mapping[str, str]) -> tuple[int, str]:
    variables, sources = installer_settings(_without_misleading(environ), recipe.wheelhouse)
    steps: list[tuple[list[str], dict[str, str]]] = []
    together = [recipe.torch, *recipe.others]
    if recipe.torch_npu:
        # First, as it is small and the likeliest to be mistyped. Alone, as most pin a torch==X+cpu that the usual
        # index lacks. Excluded afterwards, so that no other package can bring that pin back.
        steps.append((["--no-deps", recipe.torch_npu], {}))
        (folder / "installed.txt").write_text("torch-npu\n")
        together += ["--excludes", "installed.txt"]
    if recipe.torch_index:
        steps.append((["--no-deps", recipe.torch], only_from(recipe.torch_index)))
    steps.append((together, {}))
    job = {
        "cell": name,
        "python": _python_for(recipe.python),
        "steps": [{"arguments": ["install", *sources, *arguments], "env": env} for arguments, env in steps],
    }
    # nox works in its noxfile's folder, where uv then finds the project's uv.toml among the parents.
    noxfile = shutil.copy(Path(__file__).with_name("noxfile.py"), folder)
    command = [
        sys.executable,
        "-m",
        "nox",
        "-f",
        str(noxfile),
        "--envdir",
        str(folder),
        "--error-on-missing-interpreters",
    ]
    return run_tied(command, {**variables, "OPMATRIX_INSTALL": json.dumps(job), "NO_COLOR": "1"}, cwd=folder)


def _python_for(version: str) -> str | None:
    """None has nox use the running Python, which need not be on PATH."""
    return None if version == f"{sys.version_info.major}.{sys.version_info.minor}" else version


def _explain(output: str, recipe: Recipe) -> str:
    if f"interpreter {recipe.python} not found" in output:
        return f"Python {recipe.python} was not found. Install it and put it on PATH, or change the cell's `python`."
    failed_step = output.rpartition("nox > uv pip")[2].splitlines()[1:] or output.splitlines()
    words = uv_complaint(line for line in failed_step if not line.startswith(("nox >", "Using Python")))
    remedy = (
        "Add what is missing to the wheelhouse"
        if recipe.wheelhouse
        else "Check the versions and the package index"
    )
    return f"It could not be installed: {words} {remedy}; logs/install.log has it all."
