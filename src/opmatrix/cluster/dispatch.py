"""Divides a run into one shard per device of the cluster, and gathers the shards' run folders."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opmatrix import __version__
from opmatrix.cluster.bundle import pack_project, unpack
from opmatrix.cluster.node import Shard, run_shard
from opmatrix.errors import EvidenceError, InputError
from opmatrix.plan.cells import Cell
from opmatrix.plan.matrix import Matrix
from opmatrix.store.folder import RunFolder

RETRIES = 3
# How long a shard waits for a node that could take it to come back.
PATIENCE_SECONDS = 120
_RESOURCE = {"npu": "NPU", "cuda": "GPU", "cpu": "CPU"}
_SOC = "accelerator_type:"


@dataclass(frozen=True)
class Placement:
    device: str
    # Ray's name for the SoC, as a resource. Empty where the cluster's nodes name none.
    soc: str

    def capacity(self, nodes: list[dict[str, float]]) -> int:
        return int(
            sum(node.get(_RESOURCE[self.device], 0) for node in nodes if not self.soc or self.soc in node)
        )

    @property
    def request(self) -> dict[str, Any]:
        resources: dict[str, float] = {self.soc: 0.001} if self.soc else {}
        if self.device == "npu":
            resources["NPU"] = 1
        return {
            "num_cpus": int(self.device == "cpu"),
            "num_gpus": int(self.device == "cuda"),
            "resources": resources,
        }


def place(cells: list[Cell], nodes: list[dict[str, float]]) -> dict[Placement, list[str]]:
    """`auto` is settled by the cluster, not by this host. All shards of a cell go to one kind of SoC."""
    socs = sorted({name for node in nodes if node.get("NPU") for name in node if name.startswith(_SOC)})
    commonest = max(socs, key=lambda soc: Placement("npu", soc).capacity(nodes), default="")
    has_npus = Placement("npu", "").capacity(nodes) > 0
    groups = defaultdict(list)
    for cell in cells:
        device = ("npu" if has_npus else "cpu") if cell.automatic else cell.device
        placement = Placement(device, (_SOC + cell.soc if cell.soc else commonest) if device == "npu" else "")
        if not placement.capacity(nodes):
            offered = ", ".join(soc.removeprefix(_SOC) for soc in socs) or "none"
            raise InputError(
                f"No node of the cluster has the {cell.soc or _RESOURCE[device]} that {cell.name} needs "
                f"(its SoCs: {offered}). Add such a node, or change the cell's `device` or `soc`."
            )
        groups[placement].append(cell.name)
    return groups


@contextmanager
def cluster_at(address: str) -> Iterator["Cluster"]:
    try:
        import ray
    except ModuleNotFoundError:
        raise InputError(
            "--ray needs Ray. Install opmatrix again with its `ray` extra, here and on each node."
        ) from None
    try:
        ray.init(address, log_to_driver=False, logging_level="error")
    except (ConnectionError, ValueError) as error:
        raise InputError(
            f"Cannot reach a Ray cluster at {address}: {error}. Check it with `ray status`."
        ) from None
    try:
        yield Cluster(ray)
    finally:
        ray.shutdown()


@dataclass
class Cluster:
    # The module, which comes with an extra.
    ray: Any

    def nodes(self) -> list[dict[str, float]]:
        return [node["Resources"] for node in self.ray.nodes() if node["Alive"]]

    def run(
        self,
        matrix: Matrix,
        placements: dict[Placement, list[str]],
        options: list[str],
        most_shards: int | None,
        into: Path,
        say: Callable[[str], None],
    ) -> list[RunFolder]:
        """The shards that came back. The merge notices those that did not."""
        archive, config = pack_project(matrix)
        project, task = self.ray.put(archive), self.ray.remote(max_retries=RETRIES)(run_shard)
        pending = {}
        for placement, names in placements.items():
            total = min(placement.capacity(self.nodes()), most_shards or 1 << 20)
            say(
                f"{', '.join(names)}: {total} shards on {placement.soc.removeprefix(_SOC) or placement.device}"
            )
            own_options = [*options, f"--device={placement.device}", "--jobs=1"]
            for number in range(1, total + 1):
                shard = Shard(__version__, config, names, (number, total), own_options)
                pending[task.options(**placement.request).remote(project, shard)] = (shard, placement)
        runs: list[RunFolder] = []
        try:
            for content in self._gather(pending, say):
                unpack(content, into / str(len(runs)))
                runs.append(RunFolder(into / str(len(runs))))
        except KeyboardInterrupt:
            say("Stopped. The shards that had finished are kept.")
        if not runs:
            raise EvidenceError(
                "No shard came back from the cluster. Check that each node has opmatrix installed."
            )
        return runs

    def _gather(
        self, pending: dict[Any, tuple[Shard, Placement]], say: Callable[[str], None]
    ) -> Iterator[bytes]:
        last_servable = time.monotonic()
        while pending and time.monotonic() - last_servable < PATIENCE_SECONDS:
            for finished in self.ray.wait(list(pending), timeout=5)[0]:
                label = "shard {}/{}".format(*pending.pop(finished)[0].number)
                try:
                    yield self.ray.get(finished)
                except self.ray.exceptions.RayError as error:
                    say(f"{label} failed: {getattr(error, 'cause', error)}")
                else:
                    say(f"{label} is done")
            if any(placement.capacity(self.nodes()) for _, placement in pending.values()):
                last_servable = time.monotonic()
