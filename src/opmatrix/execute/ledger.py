"""Decides what a result means in view of earlier attempts, and journals it."""

from collections.abc import Iterable
from dataclasses import replace

from opmatrix.execute.progress import CellProgress
from opmatrix.redact import Redactor
from opmatrix.store.folder import CellFolder, encode_results
from opmatrix_cell.records import RIGHT, WRONG, Attempt, Result


class Ledger:
    def __init__(self, folder: CellFolder, redactor: Redactor, progress: CellProgress) -> None:
        self._folder, self._redactor, self._progress = folder, redactor, progress
        self._unwritten: list[bytes] = []
        # Attempts that decided nothing, kept for the result that follows them.
        self._void: dict[str, tuple[Attempt, ...]] = {}
        self.bad: dict[str, Result] = {}

    def resume(self) -> set[str]:
        """The cases that the journal has settled already."""
        self._folder.drop_torn_line()
        settled = set()
        for results in self._folder.read_results():
            for result in results:
                self.bad.pop(result.case, None)
                if result.status == "missing":
                    settled.discard(result.case)
                else:
                    settled.add(result.case)
                if result.status in WRONG:
                    self.bad[result.case] = result
        return settled

    def record(self, result: Result, line: bytes = b"") -> None:
        """`line` is the result as its worker encoded it."""
        first = self.bad.get(result.case)
        self._progress.done += first is None
        if line and not (result.message or first or result.case in self._void):
            self._unwritten.append(line)
            return
        result.message = self._redactor.text(result.message)
        if first:
            result = _after_repeat(first, result)
        elif void := self._void.pop(result.case, ()):
            result.attempts = (*void, _attempt(result))
        if result.status in WRONG:
            result.unconfirmed = result.unconfirmed or not first
            self.bad[result.case] = result
            self._progress.bad = len(self.bad)
        self._unwritten.append(encode_results([result]))

    def void(self, result: Result) -> None:
        """Keeps an attempt that the case cannot be blamed for."""
        if self.bad.pop(result.case, None):
            self._progress.done -= 1
            self._unwritten.append(encode_results([Result(result.case, "missing", "its device went bad")]))
        attempt = Attempt(result.status, self._redactor.text(result.message))
        self._void[result.case] = (*self._void.get(result.case, ()), attempt)

    def was_missing(self, case: str) -> bool:
        return any(attempt.status == "missing" for attempt in self._void.get(case, ()))

    def record_all(self, results: Iterable[Result]) -> None:
        for result in results:
            self.record(result)
        self.flush()

    def flush(self) -> None:
        if self._unwritten:
            lines, self._unwritten = b"".join(self._unwritten), []
            self._folder.append(lines)


def _attempt(result: Result) -> Attempt:
    return Attempt(result.status, result.message)


def _after_repeat(first: Result, repeat: Result) -> Result:
    attempts = (*(first.attempts or [_attempt(first)]), _attempt(repeat))
    if repeat.status in WRONG:
        return replace(repeat, attempts=attempts, inputs=repeat.inputs or first.inputs)
    if repeat.status in RIGHT:
        return replace(first, status="flaky", attempts=attempts, inputs=repeat.inputs, unconfirmed=False)
    return replace(first, attempts=attempts)
