"""What a Ray task does: `opmatrix run` for one shard, with the opmatrix that is installed on its node."""

import hashlib
import os
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from opmatrix import __version__
from opmatrix.cluster.bundle import pack, unpack
from opmatrix.errors import EvidenceError
from opmatrix.plan.matrix import cache_beside
from opmatrix.processes import run_tied
from opmatrix.provision.cache import filled_once
from opmatrix.store.folder import list_runs


@dataclass(frozen=True)
class Shard:
    version: str
    config: str
    cells: list[str]
    number: tuple[int, int]
    options: list[str]


def run_shard(project: bytes, shard: Shard) -> bytes:
    """Returns the run folder, packed."""
    if shard.version != __version__:
        raise EvidenceError(
            f"A node has opmatrix {__version__}, not {shard.version}. Install the same on all."
        )
    cache = cache_beside(Path.home())
    # One place per content: a wheel's path is part of its environment's recipe, and the shards share those.
    folder = cache / "projects" / hashlib.sha256(project).hexdigest()[:16]
    config = filled_once(folder, partial(unpack, project)) / shard.config
    with tempfile.TemporaryDirectory() as reports:
        selection = [f"--cell={name}" for name in shard.cells] + ["--shard={}/{}".format(*shard.number)]
        command = [sys.executable, "-m", "opmatrix", "run", f"--config={config}", f"--into={reports}"]
        _, output = run_tied(
            [*command, *selection, *shard.options], {**os.environ, "OPMATRIX_CACHE": str(cache)}
        )
        runs = list_runs(Path(reports))
        if not runs:
            raise EvidenceError(output.strip())
        return pack(runs[0].path, runs[0].path.rglob("*"))
