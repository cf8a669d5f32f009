"""junit.xml, with every result, and gate.xml, with what blocks the release."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO
from xml.sax.saxutils import quoteattr

from junitparser import Error, Failure, JUnitXml, TestCase, TestSuite

from opmatrix.compare.model import Finding, Report
from opmatrix.render import summary
from opmatrix.store.junit import DECLARATION, stored_pieces, suite_pieces, suite_properties, suite_totals
from opmatrix.store.table import Column
from opmatrix.words import one_line, printable

MOST_CASES_IN_A_FINDING = 50
_OPEN, _CLOSE = b"<testsuite>", b"</testsuite>"


def write_merged(report: Report, path: Path) -> None:
    """A slice at a time: `JUnitXml +=` would hold every cell in memory, and count it all again."""
    totals: Counter[str] = Counter()
    for column in report.table.columns:
        totals.update(suite_totals(column))
    # Jenkins's schema allows no `skipped` on the root.
    counts = " ".join(f'{name}="{totals[name]}"' for name in ("tests", "failures", "errors"))
    with path.open("wb") as file:
        file.write(f"{DECLARATION}<testsuites name={quoteattr(_title(report))} {counts}>\n".encode())
        for column in report.table.columns:
            start = file.tell()
            try:
                _merge_suite(report, column, stored_pieces(column.folder.junit), file)
            except (FileNotFoundError, ValueError, SyntaxError):
                # The cell's file is absent, out of date or damaged, and the journal is the truth.
                file.truncate(file.seek(start))
                _merge_suite(report, column, suite_pieces(report.table.cases, column), file)
        file.write(b"</testsuites>\n")


def _merge_suite(report: Report, column: Column, pieces: Iterator[bytes], file: BinaryIO) -> None:
    (suite,) = JUnitXml.fromstring(next(pieces) + _CLOSE + b"</testsuites>")
    stored = suite.properties()  # type: ignore[no-untyped-call]
    if {each.name: each.value for each in stored} != suite_properties(column):
        raise ValueError(f"{column.folder.junit} is about other results")
    _add_verdict(report, suite)
    file.write(_content(suite))
    for tests in filter(None, pieces):
        (suite,) = JUnitXml.fromstring(_OPEN + tests + _CLOSE)
        file.write(_content(suite).removeprefix(_OPEN))
    file.write(_CLOSE + b"\n")


def _content(suite: TestSuite) -> bytes:
    """Left open, for more test cases to follow."""
    return bytes(suite.tostring()).removesuffix(_CLOSE)  # type: ignore[no-untyped-call]


def write_gate(report: Report, path: Path) -> None:
    verdict = report.verdict
    tests = [_test("evidence", gap, Error, gap) for gap in verdict.gaps]
    tests += [
        _test(
            f"{finding.kind}.{finding.op}",
            f"{finding.op}: {finding.cause}",
            Failure,
            _details(report, finding),
        )
        for finding in verdict.blocking
    ]
    tests += [_test("inspection", sentence, Failure, sentence) for sentence in verdict.static_breaks]
    if not tests:
        # CI servers take a file with no tests for a fault.
        tests = [_test("verdict", "the candidate qualifies", None, summary.verdict_line(report))]
    # GitLab keeps only one of two tests with the same name.
    seen: Counter[tuple[str, str]] = Counter()
    for test in tests:
        key = (test.classname, test.name)
        seen[key] += 1
        if seen[key] > 1:
            test.name = f"{test.name} ({seen[key]})"

    suite = TestSuite("opmatrix gate")
    _add_verdict(report, suite)
    suite.add_testcases(tests)
    root = JUnitXml(_title(report))
    root.add_testsuite(suite)
    root.tests, root.failures, root.errors = suite.tests, suite.failures, suite.errors
    root.write(str(path))


def _test(group: str, name: str, outcome: type[Error | Failure] | None, text: str) -> TestCase:
    test = TestCase(one_line(name, 200), one_line(f"opmatrix.gate.{group}"))
    if outcome:
        result = outcome(one_line(text.partition("\n")[0], 500))
        result.text = printable(text)
        test.result = [result]
    return test


def _details(report: Report, finding: Finding) -> str:
    ids = report.table.cases.ids
    shown = finding.changes[:MOST_CASES_IN_A_FINDING]
    lines = [
        f"{finding.kind} in {finding.op} ({summary.moves_text(finding)}): {finding.cause}",
        summary.pair_text(report.verdict.comparison),
        finding.attribution,
        *(f"{ids[change.row]}: {change.before} -> {change.after}" for change in shown),
        f"... and {len(finding.changes) - len(shown):,} more" if len(finding.changes) > len(shown) else "",
    ]
    return "\n".join(filter(None, lines))


def _title(report: Report) -> str:
    return one_line(" ".join([f"opmatrix: {report.verdict.state}.", *report.notices]), 2000)


def _add_verdict(report: Report, suite: TestSuite) -> None:
    pair = report.verdict.comparison
    properties = [
        ("verdict", report.verdict.state),
        *(("notice", notice) for notice in report.notices),
        ("run", report.table.run),
        ("baseline", pair.before.name),
        ("candidate", pair.after.name),
    ]
    for name, value in properties:
        suite.add_property(f"opmatrix.{name}", printable(value))
