"""Every command and option."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from opmatrix import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit codes: 0 done or qualified, 1 regressed, 2 bad input, 3 evidence incomplete, 4 a bug in opmatrix.",
)

RunDevice = StrEnum("RunDevice", "auto npu cpu cuda")
GateDevice = StrEnum("GateDevice", "npu cpu cuda unknown")
Profile = StrEnum("Profile", "quick full")

MATRIX = Path("matrix.toml")
Config = Annotated[Path, Option("--config", metavar="FILE", help="The matrix file. reports/ lies beside it.")]
Cells = Annotated[list[str] | None, Option("--cell", metavar="GLOB", help="Only these cells. Repeatable.")]
Device = Annotated[RunDevice | None, Option(help="Overrides the matrix file's device.")]
Baseline = Annotated[
    str | None, Option(metavar="[RUN:]CELL", help="Default: the pinned one, or the first cell.")
]
Candidate = Annotated[str | None, Option(metavar="[RUN:]CELL", help="Default: the last cell.")]
CaseId = Annotated[str, Argument(metavar="CASE")]
TraceFile = Annotated[Path | None, Option("--trace", metavar="FILE", help="Judge only what this model uses.")]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"opmatrix {__version__}")
        raise typer.Exit


@app.callback()
def overview(
    version: Annotated[bool, Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Finds the operators that break between torch, torch_npu and CANN version sets."""


@app.command()
def init() -> None:
    """Write matrix.toml, noxfile.py and suite/ here, overwriting nothing."""
    from opmatrix.cli.init import write_project

    write_project(Path())


@app.command()
def doctor(
    config: Config = MATRIX,
    cell: Cells = None,
    smoke: Annotated[bool, Option("--smoke", help="Also try the first cell on the NPU.")] = False,
) -> None:
    """Say what would go wrong for each cell, before anything is installed."""
    from opmatrix.cli.doctor import examine

    raise typer.Exit(examine(config, cell or [], smoke=smoke))


@app.command()
def run(
    config: Config = MATRIX,
    cell: Cells = None,
    op: Annotated[list[str] | None, Option(metavar="GLOB", help="Only these operators. Repeatable.")] = None,
    mode: Annotated[list[str] | None, Option(metavar="GLOB", help="Only these modes. Repeatable.")] = None,
    case: Annotated[list[str] | None, Option(metavar="GLOB", help="Only these case ids. Repeatable.")] = None,
    device: Device = None,
    profile: Annotated[Profile | None, Option(help="quick, the default, has few compile cases.")] = None,
    jobs: Annotated[int | None, Option(min=1, help="Workers at once. Default: every core or NPU.")] = None,
    timeout: Annotated[
        float | None, Option(min=0.01, max=1e9, help="Seconds that one case may take.")
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Finish the newest run, which was cut short.")] = False,
    shard: Annotated[str | None, Option(metavar="I/N", help="Run part I of N, counted from 1.")] = None,
    timing: Annotated[bool, Option("--timing", help="Measure speed too.")] = False,
    npu_as_cpu: Annotated[bool, Option("--npu-as-cpu", help="Rehearse NPU tests on the CPU.")] = False,
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Ray cluster.")] = None,
    into: Annotated[Path | None, Option(hidden=True, help="Store the run here, and report nothing.")] = None,
    no_batch: Annotated[bool, Option("--no-batch", help="Compile each case alone.")] = False,
    gate: Annotated[bool, Option("--gate", help="Then judge this run, as `gate` does.")] = False,
    baseline: Baseline = None,
    candidate: Candidate = None,
    trace: TraceFile = None,
) -> None:
    """Install the cells, run the suite in each, and report what changed."""
    from opmatrix.cli.question import Asked
    from opmatrix.cli.request import Request, parse_shard
    from opmatrix.cli.run import run_for_cluster, run_matrix
    from opmatrix.store.manifest import Scope

    ops, modes, cases = (tuple(each or ()) for each in (op, mode, case))
    scope = Scope(str(profile or "quick"), ops, modes, cases, parse_shard(shard), timing, npu_as_cpu)
    request = Request(
        cell or [], scope, device and str(device), jobs, timeout, resume, not no_batch, gate, ray
    )
    asked = Asked(baseline, candidate, None if device == "auto" else request.device, trace)
    raise typer.Exit(run_for_cluster(config, request, into) if into else run_matrix(config, request, asked))


@app.command()
def inspect(config: Config = MATRIX, cell: Cells = None, trace: TraceFile = None) -> None:
    """Compare the cells' torch_npu wheels, with no NPU."""
    from opmatrix.cli.inspect import inspect_matrix

    inspect_matrix(config, cell or [], trace)


@app.command()
def report(
    runs: Annotated[
        list[str] | None, Argument(metavar="[RUN]...", help="Ids or folders. Default: the newest.")
    ] = None,
    config: Config = MATRIX,
) -> None:
    """Rebuild the reports. Several runs or shards merge into one."""
    from opmatrix.cli.report import rebuild_reports

    rebuild_reports(config, runs or ["latest"])


@app.command("import")
def import_(
    sources: Annotated[
        list[str], Argument(metavar="NAME=PATH...", help="A cell name, and a JUnit file or folder.")
    ],
    config: Config = MATRIX,
) -> None:
    """Make a run from JUnit files produced elsewhere."""
    from opmatrix.cli.report import import_results

    import_results(config, sources)


@app.command()
def gate(
    config: Config = MATRIX,
    baseline: Baseline = None,
    candidate: Candidate = None,
    device: Annotated[
        GateDevice | None, Option(help="Accept results from this device, and no other.")
    ] = None,
    trace: TraceFile = None,
) -> None:
    """Give the release verdict on the newest whole run."""
    from opmatrix.cli.question import Asked
    from opmatrix.cli.report import judge_stored

    raise typer.Exit(judge_stored(config, Asked(baseline, candidate, device and str(device), trace)))


@app.command()
def history(op: Annotated[str, Argument(metavar="OP")], config: Config = MATRIX) -> None:
    """Show an operator by version and over runs, and since when it is bad."""
    from opmatrix.cli.investigate import show_history

    show_history(config, op)


@app.command()
def bisect(
    case: CaseId,
    good: Annotated[str | None, Option(metavar="CELL", help="Default: the cell before it regressed.")] = None,
    bad: Annotated[
        str | None, Option(metavar="CELL", help="Default: the cell in which it regressed.")
    ] = None,
    device: Device = None,
    config: Config = MATRIX,
) -> None:
    """Find the release in which a case went bad."""
    from opmatrix.cli.investigate import bisect_case

    raise typer.Exit(bisect_case(config, case, good, bad, device and str(device)))


@app.command()
def repro(
    case: CaseId,
    cell: Annotated[
        str | None, Option("--cell", metavar="CELL", help="Default: the last where it is bad.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Default: print it.")
    ] = None,
    config: Config = MATRIX,
) -> None:
    """Write a standalone script that repeats a case."""
    from opmatrix.cli.investigate import write_repro

    write_repro(config, case, cell, output)


@app.command()
def trace(
    script: Annotated[list[str], Argument(metavar="SCRIPT [-- ARGUMENT...]")],
    cell: Annotated[str | None, Option("--cell", metavar="CELL", help="Default: the first.")] = None,
    output: Annotated[Path, Option("--output", "-o", metavar="FILE")] = Path("trace.json"),
    device: Device = None,
    config: Config = MATRIX,
) -> None:
    """Record the operators that a model calls, for `gate --trace`."""
    from opmatrix.cli.investigate import trace_script

    trace_script(config, script, cell, device and str(device), output)


@app.command()
def prune(
    keep: Annotated[int, Option(min=0, help="Keep this many runs, and the pinned one.")] = 10,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list what would go.")] = False,
    config: Config = MATRIX,
) -> None:
    """Remove old runs, and all environments and caches."""
    from opmatrix.cli.investigate import prune_folder

    prune_folder(config, keep, dry_run)


@app.command()
def jobs(
    shards: Annotated[int, Option(min=1, max=256, help="Jobs per cell.")] = 1, config: Config = MATRIX
) -> None:
    """Print a CI job for each cell and shard, as JSON."""
    from opmatrix.cli.request import print_jobs

    print_jobs(config, shards)


@app.command()
def schema() -> None:
    """Print the JSON schema of matrix.toml, for editors."""
    from opmatrix.plan.schema import schema_text

    print(schema_text(), end="")


@app.command(hidden=True, add_help_option=False, context_settings={"ignore_unknown_options": True})
def nox(arguments: Annotated[list[str] | None, Argument()] = None) -> None:
    """The nox that was installed with opmatrix, for a noxfile that another nox has loaded."""
    import os
    import sys

    os.execv(sys.executable, [sys.executable, "-m", "nox", *(arguments or ())])
