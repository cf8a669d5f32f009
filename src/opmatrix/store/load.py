"""From a run folder to a table."""

from opmatrix.store.folder import RunFolder
from opmatrix.store.junit import write_cell_junit
from opmatrix.store.parts import Part, joined, parts_of
from opmatrix.store.table import Column, Table


def load_run(run: RunFolder) -> Table:
    info = run.read_info()
    table = Table(info.id, info.started)
    for part in parts_of(run):
        table.load(_column(part.info.name, part))
    return table


def finish_run(run: RunFolder) -> Table:
    """Derives each cell's JUnit file. From then on the folder never changes."""
    table = load_run(run)
    for column in table.columns:
        write_cell_junit(table.cases, column)
    run.finish()
    return table


def add_cell(table: Table, run: RunFolder, name: str) -> Column:
    """Brings one cell of another run into the table, as `RUN:CELL`."""
    (part,) = (part for part in parts_of(run) if part.info.name == name)
    return table.load(_column(f"{part.run.id}:{name}", part))


def _column(name: str, part: Part) -> Column:
    info = joined([part])
    assert info.scope
    return Column(name, info, info.scope, part.folder)
