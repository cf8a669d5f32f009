"""An operator's history, on the terminal."""

from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from opmatrix.investigate.history import Sighting, Turn, VersionSet
from opmatrix.render.summary import counts_text
from opmatrix.store.manifest import CellInfo
from opmatrix.words import one_line, plural

MOST_SIGHTINGS = 30


def print_history(
    op: str,
    sightings: Sequence[Sighting],
    versions: Sequence[VersionSet],
    turns: Sequence[Turn],
    console: Console,
) -> None:
    def say(text: str, style: str = "") -> None:
        console.print(Text(text, style), soft_wrap=True)

    if any(version.info.leaves_cann_untested for version in versions):
        say("CANN was not exercised in the rows that did not run on a real NPU.\n", "yellow")
    say(f"{one_line(op)} by version, newest results", "bold")
    rows = [
        (_label(v.info), _device(v.info), str(v.runs), counts_text(v.counts), str(len(v.flaky)))
        for v in versions
    ]
    console.print(_table(("cell", "device", "runs", "results", "flaky"), rows))

    say("\nTurning points", "bold")
    for turn in turns:
        earlier, later = (
            ("last good", "first bad") if turn.kind == "regression" else ("last bad", "first good")
        )
        say(f"  {turn.kind} of {plural(len(turn.cases), 'case')}, such as {one_line(turn.cases[0])}")
        say(f"    {earlier}: {_label(turn.before.info)}\n    {later}: {_label(turn.after.info)}")
    if not turns:
        say("  No case went bad or came right between these versions.")
    for version in versions:
        if version.flaky:
            example = one_line(min(version.flaky))
            say(f"  {plural(len(version.flaky), 'flaky case')} in {_label(version.info)}, such as {example}")

    shown = sightings[-MOST_SIGHTINGS:]
    say(
        "\nOver runs" + (f", the newest {len(shown)} of {len(sightings)}" if shown != sightings else ""),
        "bold",
    )
    console.print(
        _table(("run", "cell", "results"), [(s.run, s.info.name, counts_text(s.counts)) for s in shown])
    )


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
    table = Table(box=None, padding=(0, 0, 0, 2))
    for heading in headings:
        table.add_column(heading, overflow="fold", no_wrap=heading in ("run", "cell"))
    for row in rows:
        table.add_row(*(Text(one_line(value)) for value in row))
    return table


def _device(info: CellInfo) -> str:
    return "stand-in" if info.loaded.stand_in else info.loaded.soc or info.device


def _label(info: CellInfo) -> str:
    """A name such as `nightly` stands for other versions over time."""
    versions = {
        "torch": info.torch,
        "torch_npu": info.torch_npu,
        "CANN": info.cann,
        "driver": info.loaded.driver,
    }
    unsaid = [
        f"{part} {version}" for part, version in versions.items() if version and version not in info.name
    ]
    return one_line(f"{info.name} ({', '.join(unsaid)})" if unsaid else info.name)
