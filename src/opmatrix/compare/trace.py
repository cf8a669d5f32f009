"""A model's trace, as the scope of a verdict."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import msgspec

from opmatrix.errors import InputError
from opmatrix.store.table import Cases, Column
from opmatrix_cell.records import RESULTS, Trace, TracedCall


@dataclass(frozen=True)
class TraceScope:
    name: str
    # The dtypes of each operator that the model calls.
    dtypes: dict[str, set[str]]
    # The operators that are not merely steps of another.
    direct: set[str]

    @classmethod
    def load(cls, path: Path) -> "TraceScope":
        try:
            trace = msgspec.json.decode(path.read_bytes(), type=Trace)
        except (OSError, msgspec.DecodeError) as error:
            raise InputError(
                f"Cannot read the trace {path}: {error}. Write it with `opmatrix trace`."
            ) from None
        if not trace.calls:
            raise InputError(f"The trace {path} holds no operator. Trace a script that runs the model.")
        dtypes: dict[str, set[str]] = defaultdict(set)
        for call in trace.calls:
            dtypes[call.op].update(call.dtypes)
        return cls(path.name, dict(dtypes), {call.op for call in trace.calls if call.direct})

    def includes(self, cases: Cases, row: int) -> bool:
        """A test with no dtype of its own counts for every dtype of its operator."""
        used = self.dtypes.get(cases.ops[row])
        return used is not None and (TracedCall.ANY_DTYPE in used or cases.dtype(row) in {"", *used})

    def uncovered(self, cases: Cases, candidate: Column) -> list[str]:
        ran = candidate.has(RESULTS).nonzero()[0].tolist()
        tested: dict[str, set[str]] = defaultdict(set)
        for row in ran:
            tested[cases.ops[row]].add(cases.dtype(row))
        gaps = []
        for op in sorted(self.direct):
            if op not in tested:
                gaps.append(op)
            elif untested := self.dtypes[op] - tested[op] - {TracedCall.ANY_DTYPE}:
                gaps.append(f"{op} in {', '.join(sorted(untested))}")
        return gaps
