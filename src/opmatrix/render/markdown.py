"""matrix.md: the summary for a pull request or a CI job page."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from opmatrix.compare.model import Report
from opmatrix.render import summary
from opmatrix.words import one_line, plural

# The bytes that each part may take. With the headings, they stay under a GitHub comment's 65,536.
_NOTICES, _GAPS, _FINDINGS, _CHANGED, _CELLS, _STATIC, _SCOPE = 4000, 5000, 20000, 8000, 9000, 4000, 5000
MOST_CELLS_ACROSS = 8

# Markup, and what GitHub turns into a link. An underscore inside a word is inert.
_ACTIVE = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+=]", re.I)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def render_markdown(report: Report) -> str:
    verdict = report.verdict
    pair = verdict.comparison
    parts = [
        [f"## opmatrix: {verdict.state}"],
        _fit([f"> **{_text(notice, 1000)}**\n>" for notice in report.notices], _NOTICES, "notice"),
        [
            f"{summary.headline(report)} {_text(summary.ran_on(report))}. "
            f"Baseline {_code(pair.before.name)}, candidate {_code(pair.after.name)}."
        ],
        _bullets(verdict.gaps + verdict.static_breaks, _GAPS),
        *_findings(report),
        *_changed_ops(report),
        *_cells(report),
        *_inspection(report),
        *_scope(report),
    ]
    return "\n\n".join("\n".join(lines) for lines in parts if lines) + "\n"


def _findings(report: Report) -> Iterator[list[str]]:
    yield ["### Findings"]
    listed = summary.list_findings(report)
    if not listed:
        yield [summary.no_change_text(report)]
        return

    def row(each: summary.Listed, previous: summary.Listed | None) -> list[str]:
        finding = each.finding
        is_step = each.comparison is not report.verdict.comparison
        lines = [
            _code(each.cause, 240),
            _text(summary.attribution(each, previous), 600),
            finding.waiver and f"Waived: {_text(finding.waiver)}",
            f"On the way: {_text(summary.pair_text(each.comparison))}" if is_step else "",
            f"e.g. {_code(each.example)}",
        ]
        kind = f"**{finding.kind}**" if each.blocks else finding.kind
        return [kind, _code(finding.op), _text(summary.moves_text(finding)), "<br>".join(filter(None, lines))]

    yield _table(
        ["Change", "Operator", "Cases", "Cause"],
        map(row, listed, [None, *listed]),
        len(listed),
        _FINDINGS,
        "finding",
    )


def _changed_ops(report: Report) -> Iterator[list[str]]:
    columns = summary.columns_that_fit(report, MOST_CELLS_ACROSS)
    changed = summary.changed_ops(report, columns)
    if not changed:
        return

    def row(each: summary.ChangedOp) -> list[str]:
        statuses = (
            ", ".join(f"{count:,} {status}" if count else status for status, count in each.statuses(column))
            for column in columns
        )
        return [_code(each.op), *statuses, each.kinds_text]

    yield ["### What changed"]
    header = ["Operator", *(_text(column.name, 80) for column in columns), "Change"]
    yield _table(header, map(row, changed), len(changed), _CHANGED, "row")
    yield _more(len(report.table.columns) - len(columns), "cell")


def _cells(report: Report) -> Iterator[list[str]]:
    columns = report.table.columns
    rows = (
        [
            _code(column.name),
            _text(", ".join(f"{name} {version}" for name, version in summary.versions(column).items())),
            "" if column.state == "broken" else _text(summary.device_text(column)),
            "<br>".join([column.state, *map(_text, summary.faults(column)[:3])]),
            summary.counts_text(column.counts),
        ]
        for column in columns
    )
    yield ["### Cells"]
    yield _table(["Cell", "Versions", "Ran on", "State", "Results"], rows, len(columns), _CELLS, "cell")


def _inspection(report: Report) -> Iterator[list[str]]:
    if not report.inspection:
        return
    yield [f"### {summary.STATIC_TITLE}"]
    cells = [
        "; ".join([f"{cell['cell']}: {cell['summary']}", *cell["problems"]])
        for cell in report.inspection["cells"]
    ]
    breaking, harmless = summary.static_changes(report)
    yield _bullets([report.inspection["note"], *cells, harmless], _STATIC)
    rows = (
        [
            f"**{_text(change['kind'])}** (blocks)" if change["blocks"] else _text(change["kind"]),
            _code(change["op"]),
            _text(change["detail"]) + (change["waiver"] and f"<br>Waived: {_text(change['waiver'])}"),
            _text(change["to"]),
        ]
        for change in breaking
    )
    if breaking:
        yield _table(["Change", "Operator", "Detail", "In"], rows, len(breaking), _STATIC, "breaking change")


def _scope(report: Report) -> Iterator[list[str]]:
    verdict = report.verdict
    yield ["### Scope"]
    lines = [
        f"Run {report.table.run}: {verdict.scope}",
        f"The candidate's results: {summary.counts_text(verdict.comparison.after.counts)}",
        f"Not covered: {'; '.join(verdict.not_covered)}" if verdict.not_covered else "",
        *(f"Not judged: {caution}" for caution in verdict.cautions),
        *verdict.waiver_notes,
        *(f"{summary.pair_text(each)}: {each.note}" for each in report.comparisons if each.note),
    ]
    yield _bullets(lines, _SCOPE)


def _bullets(sentences: list[str], room: int) -> list[str]:
    lines = (f"- {_text(sentence, 600)}" for sentence in sentences if sentence)
    return _fit([re.sub(r"\\`([\w -]+)\\`", r"<code>\1</code>", line) for line in lines], room, "line")


def _table(header: list[str], rows: Iterable[list[str]], total: int, room: int, noun: str) -> list[str]:
    lines = (f"| {' | '.join(row)} |" for row in chain([header, ["---"] * len(header)], rows))
    return _fit(lines, room, noun, total + 2)


def _fit(lines: Iterable[str], room: int, noun: str, total: int | None = None) -> list[str]:
    """As many lines as fit in `room` bytes, then a count of the rest."""
    if total is None:
        lines = list(lines)
        total = len(lines)
    kept: list[str] = []
    for line in lines:
        room -= len(line.encode()) + 1
        if room < 0:
            return [*kept, "", *_more(total - len(kept), noun)]
        kept.append(line)
    return kept


def _more(count: int, noun: str) -> list[str]:
    return [f"... and {plural(count, f'more {noun}')} in index.html."] if count > 0 else []


def _text(text: str, limit: int = 300) -> str:
    escaped = _ACTIVE.sub(r"\\\g<0>", one_line(text, limit)).translate(_ENTITIES)
    # Mentions and issue numbers are found after Markdown is read, so only code hides them.
    return re.sub(r"@|\\#(?=\d)", r"<code>\g<0></code>", escaped)


def _code(text: str, limit: int = 120) -> str:
    return f"<code>{_text(text, limit)}</code>"
