"""What the comparison hands to the renderers."""

from dataclasses import dataclass, field
from typing import Any, Literal

from opmatrix.store.table import Column, Table

Kind = Literal["regression", "lost", "slower", "drift", "changed", "fix", "new"]
# Worst first.
KINDS: tuple[Kind, ...] = ("regression", "lost", "slower", "drift", "changed", "fix", "new")
BLOCKING: frozenset[Kind] = frozenset({"regression", "lost"})


@dataclass(slots=True)
class Change:
    kind: Kind
    row: int
    # Statuses, or `absent`.
    before: str
    after: str
    # The reason of the waiver that covers it.
    waiver: str = ""


@dataclass
class Finding:
    """The changes that share a kind, an operator and a cause."""

    kind: Kind
    # `*` where a whole mode or cell has one cause.
    op: str
    cause: str
    changes: list[Change]
    waiver: str = ""
    # Which axis is to blame, or the suspects and the cell that would settle it. For blocking kinds only.
    attribution: str = ""

    @property
    def blocks(self) -> bool:
        return self.kind in BLOCKING and not self.waiver


@dataclass
class Comparison:
    before: Column
    after: Column
    changes: list[Change] = field(default_factory=list)
    # Worst first.
    findings: list[Finding] = field(default_factory=list)
    # The rows that both cells ran on different inputs or device types, or that only one stack offers.
    uncompared: list[int] = field(default_factory=list)
    # What was not compared, and why, in a sentence.
    note: str = ""


@dataclass
class Verdict:
    comparison: Comparison
    # Why the evidence is incomplete, a sentence each.
    gaps: list[str]
    # The unwaived findings within the scope.
    blocking: list[Finding]
    # The profile, modes and trace that the verdict is about.
    scope: str
    not_covered: list[str]
    # What blocks nothing by the rules, and that a reader could still take for sound.
    cautions: list[str]
    # Waivers that have expired, match nothing or now pass, a sentence each.
    waiver_notes: list[str] = field(default_factory=list)
    # TOML that would waive the blocking findings.
    suggested_waivers: str = ""
    # Unwaived breaking changes that inspection found in operators within the scope, a sentence each.
    static_breaks: list[str] = field(default_factory=list)

    @property
    def state(self) -> Literal["qualified", "regressed", "incomplete"]:
        if self.gaps:
            return "incomplete"
        return "regressed" if self.blocking or self.static_breaks else "qualified"

    @property
    def reasons(self) -> list[str]:
        findings = [
            f"{finding.kind} in {finding.op} ({len(finding.changes)}): {finding.cause}"
            for finding in self.blocking
        ]
        return self.gaps + findings + self.static_breaks


@dataclass
class Report:
    table: Table
    # Each adjacent pair in order, then baseline against candidate if that is another pair.
    comparisons: list[Comparison]
    verdict: Verdict
    # What a reader must know before any result, such as that CANN was not exercised. Heads every output.
    notices: list[str]
    inspection: dict[str, Any] = field(default_factory=dict)
