"""One cell against this host and the official pairings."""

import shutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from packaging.version import Version

from opmatrix.doctor.remarks import Remark, error, note, ok
from opmatrix.errors import BrokenCellError, InputError
from opmatrix.plan import pairings
from opmatrix.plan.cells import Cell
from opmatrix.plan.matrix import Matrix
from opmatrix.plan.versions import cann_in_range, is_url, wheel_name
from opmatrix.provision.cann import host
from opmatrix.provision.cann.companions import triton_requirement
from opmatrix.provision.cann.find import callers_install, find_existing
from opmatrix.provision.cann.install import plan_install
from opmatrix.provision.cann.layout import Install
from opmatrix.provision.cann.setup import cann_for_cell, require_operators
from opmatrix.provision.cann.variables import with_cann
from opmatrix.provision.inventory import Inventory, take_inventory
from opmatrix.provision.recipe import CANN_PACKAGES, TRITON_ASCEND, project_of


def check_cell(cell: Cell, matrix: Matrix, environ: Mapping[str, str]) -> Iterator[Remark]:
    try:
        matrix.check_paths([cell])
    except InputError as fault:
        yield error(str(fault), in_matrix=True)
    torch, torch_npu, inventory = cell.versions["torch"], cell.versions["torch_npu"], None
    if cell.interpreter:
        try:
            inventory = take_inventory(cell.interpreter, environ)
        except BrokenCellError as fault:
            yield error(str(fault))
            return
        yield from _interpreter(cell, inventory)
        torch, torch_npu = (inventory.packages.get(name, "") for name in ("torch", "torch-npu"))
    else:
        yield _python(cell.python, environ)
    inherited = None if cell.cann else callers_install({**environ, **cell.env})
    cann = inherited.version if inherited else cell.cann
    if torch and torch_npu:
        yield _torch_pair(torch, torch_npu, cann)
    from_usual_index = not (cell.interpreter or cell.torch_index or cell.wheelhouse or "+" in torch)
    if torch_npu and from_usual_index and not wheel_name(cell.torch) and pairings.needs_cpu_torch(torch_npu):
        yield note(
            f"torch_npu {torch_npu} aborts beside a CUDA torch. Set `torch_index` to PyTorch's CPU index."
        )
    if torch_npu and cann:
        yield _cann_pair(torch_npu, cann)
    if cell.device != "npu":
        unused = " It needs no CANN, and does not exercise torch_npu." if torch_npu or cell.cann else ""
        yield (note if unused else ok)(f"It runs on {cell.device}.{unused}")
        return
    if not torch_npu:
        yield error("It runs on the NPU, but has no torch_npu. Add one, or set its `device`.", in_matrix=True)
    try:
        yield _cann(cell, matrix, {**environ, **cell.env})
    except BrokenCellError as fault:
        yield error(str(fault))
    if cann:
        yield from _companions(cell, cann, inventory, matrix)


def _python(version: str, environ: Mapping[str, str]) -> Remark:
    minor = ".".join(version.split(".")[:2])
    running = minor == f"{sys.version_info.major}.{sys.version_info.minor}"
    if running or shutil.which(f"python{minor}", path=environ.get("PATH")):
        return ok(f"Python {version} is here.")
    return error(f"There is no python{minor} on PATH. Install it, or change the cell's `python`.")


def _interpreter(cell: Cell, inventory: Inventory) -> Iterator[Remark]:
    for part in ("torch", "torch_npu"):
        declared, found = cell.versions[part], inventory.packages.get(project_of(part), "")
        if found and (not declared or Version(declared).public == Version(found).public):
            yield ok(f"Its interpreter has {part} {found}.")
        elif declared or part == "torch":
            has = f"{part} {found}, not {declared}" if found else f"no {part}"
            yield error(f"Its interpreter has {has}. Correct the cell, or that environment.", in_matrix=True)


def _torch_pair(torch: str, torch_npu: str, cann: str) -> Remark:
    wanted = pairings.torch_for(torch_npu)
    if not pairings.can_load_together(torch, torch_npu):
        fitting = [each for each in pairings.torch_npu_for(cann) if pairings.can_load_together(torch, each)]
        other = fitting[-1] if fitting else pairings.torch_for(torch)
        return error(
            f"torch_npu {torch_npu} cannot load on torch {torch}. "
            f'Set torch = "{wanted}", or torch_npu = "{other}".',
            in_matrix=True,
        )
    if pairings.torch_for(torch) != wanted:
        return note(f"torch_npu {torch_npu} is built for torch {wanted}, and may not load on {torch}.")
    return ok(f"torch_npu {torch_npu} is built for torch {wanted}.")


def _cann_pair(torch_npu: str, cann: str) -> Remark:
    pair = f"torch_npu {torch_npu} with CANN {cann}"
    official = " or ".join(pairings.cann_for(torch_npu))
    match pairings.standing(torch_npu, cann):
        case "official":
            return ok(f"{pair} is an official pair.")
        case "compatible":
            return ok(f"{pair} is declared compatible. Its official pair is CANN {official}.")
        case "used":
            return ok(f"{pair} is a pair that vllm-ascend uses.")
    known = f" Its official pair is CANN {official}." if official else ""
    return note(f"{pair} is not a listed pair, which a run can try.{known}")


def _cann(cell: Cell, matrix: Matrix, environ: Mapping[str, str]) -> Remark:
    """Raises what a run would, short of installing."""
    install: Install | None
    if not cell.cann:
        install = cann_for_cell(cell, matrix, environ, say=print, log=print)
        return note(
            f"It names no `cann`, and inherits {f'CANN {install.version}' if install else 'an unknown one'}."
        )
    if not (install := find_existing(cell.cann, matrix, environ)):
        job = plan_install(cell.cann, matrix, environ)
        if not (install := job.finished()):
            job.check_allowed()
            files = ", ".join(each.name for each in job.installers)
            how = (
                "downloaded and installed"
                if any(is_url(each.source) for each in job.installers)
                else "installed"
            )
            return note(f"CANN {cell.cann} will be {how} in {job.prefix}: {files}.")
    require_operators(install)
    with_cann(install, environ, cell.env)
    return ok(f"It uses CANN {install.version} in {install.home}.")


def _companions(cell: Cell, cann: str, inventory: Inventory | None, matrix: Matrix) -> Iterator[Remark]:
    driver, listed = host.driver_version(), pairings.pairing_of(cann).drivers
    if driver and listed and driver.lower() not in map(str.lower, listed):
        yield note(
            f"Driver {driver} is not listed for CANN {cann}, as {', '.join(listed)} are. It may still work."
        )
    if inventory:
        wanted = [*map(project_of, CANN_PACKAGES), *([TRITON_ASCEND] if cell.compiles else [])]
        if lacking := [name for name in wanted if name not in inventory.packages]:
            yield note(f"Its interpreter lacks {', '.join(lacking)}. CANN or mode compile may need them.")
        has_numpy_2 = inventory.packages.get("numpy", "").startswith("2.")
    else:
        has_numpy_2 = Version(cell.python) >= Version("3.13")
        if cell.compiles and (triton := triton_requirement(cell, cann, matrix)):
            yield ok(f"Mode compile uses {Path(triton).name}, if the package index or wheelhouse has it.")
        elif cell.compiles:
            yield note(
                f'No triton-ascend is known for CANN {cann}. Set `triton_ascend` under [cann."{cann}"].'
            )
    if has_numpy_2 and _is_before_9(cann):
        yield note(f"It has numpy 2, on which CANN {cann} may fail to start with error 500001.")


def _is_before_9(cann: str) -> bool:
    try:
        return cann_in_range(cann, "<9.0")
    except ValueError:
        return False
