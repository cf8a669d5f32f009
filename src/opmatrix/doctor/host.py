"""The host's driver, NPUs, CANN installs, compiler and disk."""

import os
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from opmatrix.doctor.remarks import Remark, error, note, ok
from opmatrix.errors import BrokenCellError
from opmatrix.execute.slots import visible_devices
from opmatrix.plan.cells import Cell
from opmatrix.plan.matrix import Matrix, cache_beside
from opmatrix.plan.versions import is_url
from opmatrix.provision.cann import host
from opmatrix.provision.cann.find import existing_installs, find_installs, our_installs
from opmatrix.provision.cann.install import cann_on_disk
from opmatrix.provision.download import gigabytes
from opmatrix.provision.recipe import recipe_for

# Rough sizes on disk.
_CUDA_TORCH, _CPU_TORCH, _CANN = 6e9, 1.5e9, 25e9


def check_host(matrix: Matrix | None, cells: Sequence[Cell], environ: Mapping[str, str]) -> Iterator[Remark]:
    yield from _devices(any(cell.device == "npu" for cell in cells), environ)
    yield from _installs(matrix, environ)
    compiler = environ.get("CXX", "g++")
    if shutil.which(compiler, path=environ.get("PATH")):
        yield ok(f"C++ compiler: {compiler}.")
    else:
        yield note(f"There is no {compiler}, and mode compile needs it. Install it, or name another in CXX.")
    yield _disk(matrix, cells, environ)


def _devices(needed: bool, environ: Mapping[str, str]) -> Iterator[Remark]:
    driver, nodes = host.driver_version(), host.device_nodes()
    chips, trouble = host.ask_npu_smi(environ)
    yield ok(f"Driver {driver}.") if driver else note("No Ascend driver's version.info was found.")
    if chips:
        counts = Counter(chip.name for chip in chips)
        yield ok(f"NPUs: {', '.join(f'{count} x {name}' for name, count in counts.items())}.")
    elif nodes:
        yield note(f"There are {len(nodes)} NPU device nodes, but {trouble}.")
    elif needed:
        yield error(
            f"No NPU was found: there is no /dev/davinci0, and {trouble}. Install the driver, give a container "
            'its devices, or set device = "cpu".'
        )
    else:
        yield note("No NPU was found. Cells are installed and inspected, and the suite runs without CANN.")
    for chip in chips:
        if chip.health.upper() != "OK":
            yield note(f"npu-smi gives NPU {chip.card} the health {chip.health}.")
    if not needed:
        return
    if nodes and not any(os.access(node, os.R_OK | os.W_OK) for node in nodes):
        yield error(f"This user may not open {nodes[0]}. Join the driver's group, usually HwHiAiUser.")
    try:
        visible_devices(environ, 1)
    except BrokenCellError as fault:
        yield error(str(fault))


def _installs(matrix: Matrix | None, environ: Mapping[str, str]) -> Iterator[Remark]:
    installs = find_installs(environ)
    if matrix:
        named = filter(None, (cann_on_disk(version, matrix, environ) for version in matrix.config.cann))
        installs = [*named, *existing_installs(matrix, environ), *our_installs(matrix)]
    for install in dict.fromkeys(installs):
        text = f"CANN {install.version} in {install.home}, with{'' if install.atb else 'out'} ATB"
        yield ok(f"{text}.") if install.has_operators else note(f"{text}, has no operator package.")
    if not installs:
        yield note("No CANN was found in the usual places. `cann_roots` in matrix.toml adds others.")


def _disk(matrix: Matrix | None, cells: Sequence[Cell], environ: Mapping[str, str]) -> Remark:
    cache = matrix.cache if matrix else cache_beside(Path.cwd())
    free = shutil.disk_usage(next(folder for folder in (cache, *cache.parents) if folder.exists())).free
    needed = _still_to_install(matrix, cells, environ) if matrix else 0
    text = f"{gigabytes(free)} are free for {cache}"
    if needed > free:
        return note(f"{text}, and the cells may need {gigabytes(needed)}. Make room, or set OPMATRIX_CACHE.")
    return ok(f"{text}, and the cells may need {gigabytes(needed)}." if needed else f"{text}.")


def _still_to_install(matrix: Matrix, cells: Sequence[Cell], environ: Mapping[str, str]) -> float:
    # By torch, since environments share its files through uv's cache.
    sizes: dict[str, float] = {}
    for cell in cells:
        if cell.device == "npu" and cell.cann and not matrix.config.cann_prefix:
            sizes[f"CANN {cell.cann}"] = 0 if cann_on_disk(cell.cann, matrix, environ) else _CANN
        if cell.interpreter:
            continue
        # A recipe would download the wheels that are named by URL.
        if any(map(is_url, (cell.torch, cell.torch_npu, *cell.packages))):
            sizes[cell.torch] = _CPU_TORCH
            continue
        try:
            recipe = recipe_for(cell, matrix.cache, environ)
        except FileNotFoundError:
            continue  # The cell's own check names the file.
        if not (matrix.cache / "envs" / recipe.key / "ready.json").exists():
            sizes[cell.torch] = _CUDA_TORCH if recipe.takes_cuda_build else _CPU_TORCH
    return sum(sizes.values())
