"""What `run` was asked for, and the cells that this selects."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path

from opmatrix.errors import InputError
from opmatrix.plan.cells import Cell, resolve_device
from opmatrix.plan.matrix import Matrix, load_matrix
from opmatrix.plan.names import split_reference
from opmatrix.store.manifest import Scope


@dataclass(frozen=True)
class Request:
    cells: list[str]
    scope: Scope
    device: str | None = None
    jobs: int | None = None
    timeout: float | None = None
    resume: bool = False
    batch: bool = True
    gate: bool = False
    ray: str | None = None


def parse_shard(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"--shard {text} is not I/N with I from 1 to N. Write it as --shard 1/4.")
    return int(match[1]), int(match[2])


def chosen_cells(matrix: Matrix, request: Request) -> list[Cell]:
    cells = matrix.select(request.cells)
    pinned_run, pinned_cell = split_reference(matrix.config.baseline)
    if pinned_run and not request.cells:
        # The last cell stays even so: against its own earlier run, it qualifies a new driver.
        cells = [cell for cell in cells[:-1] if cell.name != pinned_cell] + cells[-1:]
    return [overridden(cell, request.device, request.timeout) for cell in cells]


def overridden(cell: Cell, device: str | None, timeout: float | None) -> Cell:
    automatic = device == "auto" if device else cell.automatic
    return replace(
        cell,
        automatic=automatic,
        device=resolve_device(device or cell.device),
        timeout=timeout or cell.timeout,
    )


def print_jobs(config: Path, shards: int) -> None:
    jobs = [
        # The official images are tagged in lower case.
        {
            "id": f"{cell.name}-{number}",
            "cell": cell.name,
            "shard": f"{number}/{shards}",
            "cann_tag": cell.cann.lower(),
        }
        for cell in chosen_cells(load_matrix(config), Request([], Scope()))
        for number in range(1, shards + 1)
    ]
    print(json.dumps(jobs))
