"""Takes one provisioned cell from its start to its last result."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from opmatrix.errors import BrokenCellError, InputError
from opmatrix.execute.confirm import confirm
from opmatrix.execute.lanes import Lanes
from opmatrix.execute.ledger import Ledger
from opmatrix.execute.listing import Lister
from opmatrix.execute.process import DiedError
from opmatrix.execute.progress import Progress
from opmatrix.execute.slots import Slots, visible_devices
from opmatrix.execute.units import Listing, Unit, behind_canaries, divide, longest_first, select
from opmatrix.execute.workers import StartError, Workers
from opmatrix.plan.matrix import Matrix
from opmatrix.provision.stack import Stack
from opmatrix.redact import Redactor
from opmatrix.store.folder import CellFolder, read_json, write_json
from opmatrix.store.manifest import CellInfo, Scope
from opmatrix_cell.records import Settings

UNFINISHED = "it did not finish"


def settings_for(stack: Stack, scope: Scope, root: Path) -> Settings:
    # An exact case id names its operator, which spares expanding all the others.
    named = [glob.partition("/")[0] for glob in scope.cases]
    ops = list(scope.ops) or ([] if any("*" in op for op in named) else named)
    return Settings(
        stack.cell.device, scope.profile, ops, scope.timing, scope.npu_as_cpu, stack.atb, str(root)
    )


@dataclass
class Supervisor:
    stack: Stack
    matrix: Matrix
    scope: Scope
    folder: CellFolder
    slots: Slots
    redactor: Redactor
    progress: Progress
    batch: bool

    def __post_init__(self) -> None:
        self._shown = self.progress.cells[self.stack.cell.name]
        self._ledger = Ledger(self.folder, self.redactor, self._shown)
        self._workers = Workers(
            self.stack, settings_for(self.stack, self.scope, self.matrix.root), self._keep_output
        )
        self._lanes = Lanes(self.stack, self._workers, self.slots, None, self._ledger, self.progress.say)
        self._lister = Lister(self._workers, self.matrix.root)

    async def run(self) -> None:
        """Leaves what it learnt in `stack.info`, for the caller to store."""
        info = self.stack.info
        # Workers are killed, so pytest never gets to remove the folders of `tmp_path` itself.
        scratch = tempfile.TemporaryDirectory(prefix="opmatrix-", ignore_cleanup_errors=True)
        self.stack.environ["PYTEST_DEBUG_TEMPROOT"] = scratch.name
        try:
            gaps = await self._start()
            self._refuse_if_changed(self.folder.read_info())
            info.gaps = [UNFINISHED]
            self.folder.write_info(info)
            left_to_other_shards = self._lister.narrow(self.scope)
            await self._lister.list_tests(self.slots, self._lanes.devices, self._lanes.count, self._shown)
            await self._workers.drop_roots()
            listing = select(self._lister.listing, self.scope, self.stack.cell.modes)
            self._lister.listing = []
            await self._run_cases(listing)
            self._shown.stage = "confirming"
            await confirm(listing, self._ledger, self._lanes)
            info.gaps = gaps if listing or left_to_other_shards else [*gaps, "no case was selected"]
        except DiedError as error:
            raise BrokenCellError(f"The process that starts its workers was lost: {error.message}") from None
        finally:
            for mode in info.mode_faults.keys() & self.stack.mode_hints:
                info.mode_faults[mode] = f"{self.stack.mode_hints[mode]}\n{info.mode_faults[mode]}"
            await self._workers.close()
            scratch.cleanup()

    async def _start(self) -> list[str]:
        """Imports torch, passes the floor and lists the operators. Returns the gaps that this showed."""
        stack, info = self.stack, self.stack.info
        async with self.slots.take():
            self._shown.stage = "starting"
            stack.use_caches(self.matrix.cache)
            greeting = await self._workers.greet()
            if self._workers.forks:
                await self._probe(None)
            empty = await self._lister.list_operators(stack.cell.suites)
        if stack.cell.device == "npu":
            self._lanes.devices = visible_devices(stack.environ, greeting["devices"])
        while not self._workers.forks and not info.loaded.torch:
            async with self.slots.take(self._lanes.devices) as device:
                await self._probe(device)
        stack.use_caches(self.matrix.cache)
        info.stack = stack.identity()
        return [f"`suites` names {suite}, which holds no ops_*.py or test file" for suite in empty]

    async def _probe(self, device: str | None) -> None:
        try:
            process, loaded = await self._workers.started(device)
        except StartError as error:
            self._lanes.retire(device, error)
        else:
            await process.close()
            self.stack.accept(loaded)

    def _refuse_if_changed(self, stored: CellInfo) -> None:
        info = self.stack.info
        for what, then, now in (("stack", stored.stack, info.stack), ("suite", stored.suite, info.suite)):
            if stored.stack and then != now:
                raise InputError(
                    f"Cannot resume: the {what} of {info.name} has changed since the run began. "
                    "Start a new run, without --resume."
                )

    async def _run_cases(self, listing: Listing) -> None:
        units = divide(listing, lanes=self._lanes.count, batch=self.batch, shard=self.scope.shard)
        self._write_case_list(listing, units)
        settled = self._ledger.resume()
        self._shown.stage, self._shown.done = "running", len(settled)
        if settled:
            units = [
                replace(unit, cases=[case for case in unit.cases if case not in settled]) for unit in units
            ]
        uncollected = [case for unit in units if not unit.source.files for case in unit.cases]
        self._ledger.record_all(self._lister.uncollected[case] for case in uncollected)
        units = [unit for unit in units if unit.cases and unit.source.files]
        for source in {unit.source for unit in units if unit.source.operators}:
            await self._workers.preload(
                source, sorted({u.mode for u in units if u.source == source} - {"compile"})
            )

        durations = self.matrix.cache / "durations" / f"{self.stack.cell.device}.json"
        known = read_json(durations, dict[str, float]) if durations.exists() else {}
        await self._lanes.run(behind_canaries(longest_first(units, known)))
        measured = {
            name: self._lanes.seconds[name] / cases for name, cases in self._lanes.cases_timed.items()
        }
        write_json(durations, known | measured)

    def _write_case_list(self, listing: Listing, units: list[Unit]) -> None:
        groups = [group for _, group in listing]
        if self.scope.shard:
            ours = {case for unit in units for case in unit.cases}
            groups = [
                replace(group, cases=[case for case in group.cases if case in ours]) for group in groups
            ]
        self.folder.write_case_list(group for group in groups if group.cases)
        self._shown.total = sum(len(group.cases) for group in groups)

    def _keep_output(self, output: str) -> None:
        self.folder.add_to_log("workers", self.redactor.text(output))
