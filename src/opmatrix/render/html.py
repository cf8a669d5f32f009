"""index.html. The first screen is plain HTML; the script adds the matrix."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from opmatrix.compare.model import Report
from opmatrix.render import summary
from opmatrix.render.payload import pack
from opmatrix.store.index import RunSummary
from opmatrix.store.table import Column
from opmatrix.words import one_line, plural, printable
from opmatrix_cell.records import TEST_MODE, WRONG

_SCRIPTS = ("data.js", "dom.js", "case.js", "matrix.js", "main.js")


def render_page(report: Report, trend: Sequence[RunSummary]) -> str:
    environment = Environment(
        loader=PackageLoader("opmatrix.render", "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"line": one_line, "plural": plural, "number": "{:,}".format}
    script = "\n".join(map(_asset, _SCRIPTS))
    return environment.get_template("index.html.j2").render(
        report=report,
        summary=summary,
        findings=summary.list_findings(report),
        link=_link,
        numbers={column.name: number for number, column in enumerate(report.table.columns, 1)},
        differences=_differences(report.table.columns),
        trend=_trend(report.table.columns, trend),
        runs=trend,
        has_modes=any(mode != TEST_MODE for mode in set(report.table.cases.modes)),
        blocks={name: Markup(block) for name, block in pack(report).items()},
        style=Markup(_asset("style.css") + _asset("matrix.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _asset(name: str) -> str:
    return files("opmatrix.render").joinpath("page", name).read_text(encoding="utf-8")


def _link(listed: summary.Listed) -> str:
    """The view of the matrix that opens at a finding's first case."""
    view = {"from": listed.comparison.before.name, "to": listed.comparison.after.name, "changed": "1"}
    return "#" + urlencode({**view, "case": printable(listed.example)})


def _differences(columns: list[Column]) -> list[tuple[str, list[str]]]:
    """Each package, variable or machine fact on which the cells disagree, with its value in each."""
    facts = [_facts(column) for column in columns]
    # A cell that was never installed has no packages, which is not a difference in each of them.
    known = [each for each, column in zip(facts, columns, strict=True) if column.info.packages] or facts
    return [
        (name, [each.get(name, "") for each in facts])
        for name in dict.fromkeys(name for each in facts for name in each)
        if len({each.get(name, "") for each in known}) > 1
    ]


def _facts(column: Column) -> dict[str, str]:
    info = column.info
    packages = {
        name: version for name, version in info.packages.items() if name not in ("torch", "torch-npu")
    }
    return {
        **summary.versions(column),
        **{f"CANN {name}": version for name, version in info.cann_components.items()},
        "device": info.device,
        "SoC": info.loaded.soc,
        "driver": info.loaded.driver,
        "vector ISA": info.loaded.vector_isa,
        **{f"${name}": value for name, value in sorted(info.env.items())},
        **dict(sorted(packages.items())),
    }


@dataclass(frozen=True)
class _Point:
    run: RunSummary
    counts: dict[str, int]

    @property
    def bad(self) -> int:
        return sum(count for status, count in self.counts.items() if status in WRONG or status == "missing")


def _trend(columns: list[Column], runs: Sequence[RunSummary]) -> list[dict[str, Any]]:
    rows = []
    for name in dict.fromkeys(column.info.name for column in columns):
        points = [_Point(run, run.counts.get(name, {})) for run in runs]
        whole = [point for point in points if point.counts and not point.run.narrowed]
        rows.append(
            {"name": name, "points": points, "whole": whole, "most": max([1, *(p.bad for p in points)])}
        )
    return rows
