"""Makes a cell's case list. A file that cannot be collected becomes a case of its own, and costs no other."""

import asyncio
import os
from dataclasses import dataclass, field
from pathlib import Path

from opmatrix.execute.process import DiedError, Event
from opmatrix.execute.progress import CellProgress
from opmatrix.execute.slots import Slots
from opmatrix.execute.units import Listing, Source, in_shard, may_select
from opmatrix.execute.workers import Workers
from opmatrix.plan.cells import OPINFO
from opmatrix.provision.private_path import package_folder
from opmatrix.store.manifest import Scope
from opmatrix_cell.records import NO_TESTS, TEST_MODE, Planned, Result, operator_of_test


def suite_path(suite: str) -> str:
    return (
        str(package_folder("opmatrix_cell") / "ops" / "opinfo" / "ops_opinfo.py")
        if suite == OPINFO
        else suite
    )


@dataclass
class Lister:
    workers: Workers
    root: Path
    listing: Listing = field(default_factory=list)
    # The results of the files and classes that could not be collected.
    uncollected: dict[str, Result] = field(default_factory=dict)
    _test_files: dict[str, None] = field(default_factory=dict)

    async def list_operators(self, suites: tuple[str, ...]) -> list[str]:
        """Also finds the test files. Returns the suites that hold neither kind."""
        empty = []
        for suite in suites:
            found = await self._find(suite_path(suite))
            if found and not found["operators"] and not found["tests"]:
                empty.append(os.path.relpath(suite, self.root))
            self._test_files.update(dict.fromkeys(found.get("tests", ())))
            if found.get("operators"):
                self.listing += await self._collect(Source(tuple(found["operators"]), operators=True), None)
        return empty

    def narrow(self, scope: Scope) -> bool:
        """Drops the test files that this run has no use for. True if other shards take some."""
        for_others = False
        # A folder stands for a conftest.py that failed, and only collecting it says more.
        for file in [file for file in self._test_files if Path(file).is_file()]:
            case = os.path.relpath(file, self.root)
            wanted = may_select(case, scope)
            if not (wanted and in_shard(f"{operator_of_test(case)}/{TEST_MODE}", scope.shard)):
                for_others |= wanted
                del self._test_files[file]
        return for_others

    async def list_tests(
        self, slots: Slots, devices: list[str] | None, lanes: int, shown: CellProgress
    ) -> None:
        """Importing a test file may touch the device, so each lane holds one."""
        listings: dict[str, Listing] = {file: [] for file in self._test_files}
        waiting = list(listings)

        async def lane() -> None:
            async with slots.take(devices) as device:
                while waiting:
                    file = waiting.pop()
                    listings[file] = await self._collect(Source((file,), operators=False), device)
                    unlisted.discard(file)
                    shown.done += 1
                    if not unlisted:
                        # The other lanes may be waiting for a slot that another cell holds.
                        for task in tasks:
                            task.cancel()

        unlisted = set(waiting)
        shown.stage, shown.total = "listing", len(waiting)
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(lane()) for _ in range(min(lanes, len(waiting)))]
        shown.done = shown.total = 0
        self.listing += [entry for listing in listings.values() for entry in listing]
        for case in sorted(self.uncollected):
            self.listing.append((Source((), False), Planned(operator_of_test(case), TEST_MODE, [case])))

    async def _find(self, path: str) -> Event:
        process = await self.workers.blank()
        try:
            found = await process.ask("find", self.workers.limit, path=path)
            if found["message"]:
                raise DiedError("error", found["message"], process.recent_output())
        except DiedError as error:
            self._blame(path, error)
            return {}
        finally:
            await process.close()
        return found

    async def _collect(self, source: Source, device: str | None) -> Listing:
        listing: Listing = []
        current, has_trouble = source.files[0], False

        def heard(event: Event) -> None:
            nonlocal current, has_trouble
            if event["event"] == "collecting" and event["file"] in source.files:
                current = event["file"]
            elif event["event"] == "planned":
                listing.append((source, Planned(**event["group"])))
            elif event["event"] == "uncollected":
                has_trouble = True
                self.uncollected[event["case"]] = Result(event["case"], event["status"], event["message"])

        process = await self.workers.for_listing(source, device)
        try:
            reply = await self.workers.collect(process, source, heard)
        except DiedError as error:
            self._blame(current, error)
            others = tuple(file for file in source.files if file != current)
            return await self._collect(Source(others, source.operators), device) if others else []
        if source.operators:
            await self.workers.keep_as_parent(process, source, reply)
            return listing
        await process.close()
        if not (listing or has_trouble):
            case = os.path.relpath(current, self.root)
            self.uncollected[case] = Result(case, "skipped", NO_TESTS)
        return listing

    def _blame(self, path: str, error: DiedError) -> None:
        case = os.path.relpath(path, self.root)
        self.uncollected[case] = Result(case, error.status, f"while collecting: {error.message}")
