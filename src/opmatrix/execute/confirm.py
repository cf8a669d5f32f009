"""Repeats bad results, each alone in a fresh process, to tell the sure ones from the flaky."""

from collections import defaultdict

from opmatrix.causes import normalise
from opmatrix.execute.lanes import Lanes
from opmatrix.execute.ledger import Ledger
from opmatrix.execute.units import Listing, Unit

FIRST_FEW = 2
BUDGET_SECONDS = 600


async def confirm(listing: Listing, ledger: Ledger, lanes: Lanes) -> None:
    """The first few of each operator, mode and cause speak for the rest, unless one does not repeat."""
    alike: dict[tuple[str, str, str], list[Unit]] = defaultdict(list)
    for source, group in listing:
        for case in filter(ledger.bad.__contains__, group.cases if source.files else ()):
            unit = Unit(source, group.mode, "confirmation", [case], alone=True)
            alike[group.op, group.mode, normalise(ledger.bad[case].message)].append(unit)

    def unconfirmed(units: list[Unit]) -> list[Unit]:
        return [unit for unit in units if getattr(ledger.bad.get(unit.cases[0]), "unconfirmed", False)]

    def repeated(unit: Unit) -> bool:
        result = ledger.bad.get(unit.cases[0])
        return result is not None and result.status != "flaky"

    await lanes.run([unit for units in alike.values() for unit in unconfirmed(units[:FIRST_FEW])])
    doubtful = [units for units in alike.values() if not all(map(repeated, units[:FIRST_FEW]))]
    await lanes.run([unit for units in doubtful for unit in unconfirmed(units[FIRST_FEW:])], BUDGET_SECONDS)
