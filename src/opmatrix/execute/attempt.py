"""Drives one unit through a worker, and finds the case to blame when the worker dies or is poisoned."""

from dataclasses import dataclass, field, replace

import msgspec

from opmatrix.execute.ledger import Ledger
from opmatrix.execute.process import DiedError, Process
from opmatrix.execute.units import Unit
from opmatrix_cell.records import RIGHT, UNEVENTFUL, WRONG, Result

_decode_result = msgspec.json.Decoder(Result).decode
_POISONED = "it left the device giving wrong answers"


@dataclass
class Attempt:
    unit: Unit
    ledger: Ledger
    # What still has to run because of how this went.
    follow_ups: list[Unit] = field(default_factory=list)
    # The worker may not be used again.
    spent: bool = False
    # The case after which the worker died or failed its check.
    culprit: Result | None = None
    # Results that no health check has vouched for yet, each with its line.
    _unvouched: list[tuple[Result, bytes]] = field(default_factory=list)
    _reported: int = 0
    _inputs: str = ""
    _output: str = ""

    @property
    def _is_batch(self) -> bool:
        return self.unit.together and len(self.unit.cases) > 1

    async def run(self, worker: Process, limit: float, *, stop_at_failure: bool) -> None:
        unit = self.unit
        if self._is_batch:
            reply = worker.talk("run_together", limit, cases=unit.cases)
        else:
            careful = unit.careful = unit.careful or not unit.source.operators
            reply = worker.talk(
                "run", limit, cases=unit.cases, careful=careful, stop_at_failure=stop_at_failure
            )
        poisoned, died = False, None
        try:
            async for lines in reply:
                self._output = worker.recent_output() if unit.alone else ""
                poisoned = self._hear(lines)
                self.ledger.flush()
        except DiedError as error:
            died, self.spent = error, True
        if self._is_batch:
            self._split_if_failed()
        else:
            self._settle(poisoned, died)
        self.ledger.flush()

    def _hear(self, lines: list[bytes]) -> bool:
        for line in lines:
            if line.startswith(b'{"case"'):
                result = _decode_result(line)
                if self._output and result.status in WRONG:
                    result.message += f"\n\nOutput:\n{self._output}"
                self._unvouched.append((result, line))
                self._reported += 1
                continue
            event = msgspec.json.decode(line)
            if event["event"] == "healthy":
                self._accept_vouched()
            elif event["event"] == "inputs":
                self._inputs = event["hash"]
            elif event["event"] == "done":
                self.spent = event.get("spent", False)
                return bool(event.get("poisoned"))
        return False

    def _accept_vouched(self) -> None:
        for result, line in self._unvouched:
            if result.status in RIGHT:
                self.ledger.record(result, line)
            elif self._is_batch:
                self._requeue([result.case])
            else:
                self._record(result)
        self._unvouched = []

    def _record(self, result: Result) -> None:
        """A fault of the machine earns the case one more try."""
        if result.status == "missing" and not self.unit.alone and not self.ledger.was_missing(result.case):
            self.ledger.void(result)
            self.follow_ups.append(replace(self.unit.part([result.case]), alone=True))
        else:
            self.ledger.record(result)

    def _requeue(self, cases: list[str]) -> None:
        if cases:
            self.follow_ups.append(self.unit.part(cases))

    def _split_if_failed(self) -> None:
        cases = self.unit.cases
        if self._unvouched or not self._reported:
            halves = cases[: len(cases) // 2], cases[len(cases) // 2 :]
            self.follow_ups += [replace(self.unit, cases=half) for half in halves]

    def _settle(self, poisoned: bool, died: DiedError | None) -> None:
        unvouched, remaining = [result for result, _ in self._unvouched], self.unit.cases[self._reported :]
        being_checked = bool(unvouched) and (
            self.unit.careful or not remaining or unvouched[-1].status not in UNEVENTFUL
        )
        suspect, culprit = self.unit.suspect, None
        if being_checked and (poisoned or died):
            culprit = unvouched.pop()
            if culprit.status in UNEVENTFUL:
                culprit = replace(culprit, status="error", message=_POISONED)
            culprit.message += f"\n\nThen {died.message}" if died else ""
        elif died and remaining:
            culprit = Result(remaining.pop(0), died.status, died.message, self._inputs)

        self.culprit = culprit
        if culprit and unvouched:
            # One of the earlier cases may have poisoned the process, so they go first, checked one by one.
            earlier = self.unit.part([result.case for result in unvouched])
            self.follow_ups.append(replace(earlier, careful=True, suspect=culprit))
        elif culprit:
            self._record(culprit)
        self._requeue(remaining)
        if suspect and culprit:
            self.ledger.void(suspect)
            self._requeue([suspect.case])
        elif suspect and remaining:
            self.follow_ups[-1].suspect = suspect
        elif suspect:
            self._record(suspect)

    def acquit(self) -> None:
        """The device itself has gone bad, so the culprit runs again elsewhere."""
        if self.culprit and self.culprit.status != "missing":
            for unit in self.follow_ups:
                unit.suspect = None if unit.suspect is self.culprit else unit.suspect
            self.ledger.void(self.culprit)
            self._requeue([self.culprit.case])
