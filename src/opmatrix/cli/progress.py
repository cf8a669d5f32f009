"""Progress per cell: a live table on a terminal, and plain lines in a log."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from opmatrix.execute.progress import CellProgress, Progress

_LINE_EVERY = 30


@contextmanager
def show_progress() -> Iterator[Progress]:
    console = Console(stderr=True, highlight=False, soft_wrap=True)
    said: set[str] = set()

    def say(sentence: str) -> None:
        if sentence not in said:
            said.add(sentence)
            console.print(Text(sentence))

    progress = Progress(say)
    if console.is_interactive and not os.environ.get("CI"):
        with Live(get_renderable=lambda: _table(progress), console=console, transient=True):
            yield progress
        return
    ended = threading.Event()
    logger = threading.Thread(target=_log, args=(progress, console, ended), daemon=True)
    logger.start()
    try:
        yield progress
    finally:
        ended.set()
        logger.join()


def _words(cell: CellProgress) -> str:
    counts = f" {cell.done:,}/{cell.total:,}" if cell.total else ""
    return cell.stage + counts + (f", {cell.bad:,} bad" if cell.bad else "")


def _table(progress: Progress) -> Table:
    table = Table.grid(padding=(0, 2))
    for name, cell in list(progress.cells.items()):
        bar = ProgressBar(
            cell.total or 1,
            (cell.total or 1) if cell.ended else cell.done,
            width=12,
            pulse=not (cell.total or cell.ended),
        )
        table.add_row(Text(name, no_wrap=True), bar, Text(_words(cell)))
    return table


def _log(progress: Progress, console: Console, ended: threading.Event) -> None:
    last: dict[str, tuple[str, float]] = {}
    final = False
    while not final:
        final = ended.wait(0.5)
        for name, cell in list(progress.cells.items()):
            stage, when = last.get(name, ("waiting", 0))
            if cell.stage != stage or (
                cell.stage in ("listing", "running") and time.monotonic() - when > _LINE_EVERY
            ):
                last[name] = (cell.stage, time.monotonic())
                console.print(Text(f"{name}: {_words(cell)}"))
