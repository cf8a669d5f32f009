"""A standalone script for one case, headed by the versions that it was seen on."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from opmatrix.errors import EvidenceError, InputError
from opmatrix.execute.listing import Lister
from opmatrix.execute.process import DiedError, Event
from opmatrix.execute.supervisor import settings_for
from opmatrix.execute.workers import Workers
from opmatrix.plan.names import suggest
from opmatrix.provision.stack import Stack
from opmatrix.store.manifest import CellInfo, Scope
from opmatrix_cell.records import Result


def repro_script(case: str, stack: Stack, root: Path, outcomes: Sequence[tuple[CellInfo, Result]]) -> str:
    reply = asyncio.run(_ask_the_cell(case, stack, root))
    if any(result.inputs not in ("", reply["inputs"]) for _, result in outcomes):
        raise EvidenceError(
            f"The suite no longer makes the inputs that {case} last ran on. "
            "Run it again first, with `opmatrix run --profile full --case ...`."
        )
    return _version_table(outcomes) + str(reply["script"])


async def _ask_the_cell(case: str, stack: Stack, root: Path) -> Event:
    workers = Workers(
        stack, settings_for(stack, Scope(profile="full", ops=(case.partition("/")[0],)), root), lambda _: None
    )
    lister = Lister(workers, root)
    try:
        await lister.list_operators(stack.cell.suites)
        source = next((source for source, group in lister.listing if case in group.cases), None)
        if not source:
            known = [each for _, group in lister.listing for each in group.cases]
            advice = (
                suggest(case, known, "cases") if known and "/" in case else "Take its id from matrix.csv."
            )
            raise InputError(f"The suites of {stack.cell.name} have no case {case!r}. {advice}")
        process = await workers.blank()
        await workers.collect(process, source)
        return await process.ask("repro", stack.cell.timeout, case=case, device=stack.cell.device)
    except DiedError as error:
        raise EvidenceError(f"No script can be written for {case}: {error.cause.splitlines()[0]}") from None
    finally:
        await workers.close()


def _version_table(outcomes: Sequence[tuple[CellInfo, Result]]) -> str:
    rows = [["result", "torch", "torch_npu", "CANN", "device", "SoC", "driver", "Python"]]
    for info, result in outcomes:
        loaded = info.loaded
        device = "stand-in, not an NPU" if loaded.stand_in else info.device
        # Off the NPU they took no part, and a bug report must not suggest that they did.
        ascend = [info.torch_npu, info.cann] if info.device == "npu" else ["", ""]
        row = [
            result.status,
            loaded.torch or info.torch,
            *ascend,
            device,
            loaded.soc,
            loaded.driver,
            loaded.python,
        ]
        if (row := [" ".join(value.split()) for value in row]) not in rows:
            rows.append(row)
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    padded = [[value.ljust(max(map(len, column))) for value in column] for column in columns]
    return "".join(f"# {'  '.join(row).rstrip()}\n" for row in zip(*padded, strict=True))
