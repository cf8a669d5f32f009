"""A short run on a real NPU, and a report of it that is safe to share."""

import getpass
import platform
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from opmatrix.doctor.remarks import Remark, error, note, ok
from opmatrix.execute.progress import Progress
from opmatrix.execute.run import unstored_run
from opmatrix.plan.cells import Cell
from opmatrix.plan.matrix import Matrix
from opmatrix.provision.private_path import package_folder
from opmatrix.redact import Redactor
from opmatrix.store.manifest import Scope
from opmatrix.store.table import Column, Table
from opmatrix_cell.records import RIGHT

# It has no NPU kernel in any release that was inspected, so it shows whether a fallback is seen.
_FALLS_BACK = "special.bessel_j0"
_CASES = (
    *(f"{op}/eager/float*/ordinary" for op in ("add", "mul", "exp", "matmul", "dot")),
    f"{_FALLS_BACK}/eager/float32/ordinary",
    "mul/backward/float32/ordinary",
    "add/format/float16/*",
    "eq/atb/float16/*",
)
_MOST_FAILURES = 10
_ADDRESS = re.compile(r"\w+://[^\s'\"]+|(?<![\w.])\d{1,3}(\.\d{1,3}){3}(?!\.?\w)")


def smoke_test(cell: Cell, matrix: Matrix, progress: Progress) -> list[Remark]:
    """Runs the shipped operators, and leaves no run behind."""
    cell = replace(cell, device="npu", suites=(str(package_folder("opmatrix_suite")),), modes=None)
    scope = Scope(modes=("eager", "backward", "format", "atb"), cases=_CASES)
    with unstored_run(matrix, [cell], scope, progress, jobs=1) as table:
        return list(_judge(table, table.columns[0]))


def _judge(table: Table, column: Column) -> Iterator[Remark]:
    info, loaded = column.info, column.info.loaded
    if loaded.torch:
        components = ", ".join(f"{name} {version}" for name, version in info.cann_components.items())
        yield ok(
            f"Python {loaded.python}, torch {loaded.torch}, torch_npu {loaded.torch_npu} on {loaded.soc}."
        )
        yield ok(
            f"CANN {loaded.cann_files or 'unknown'} by its files and {loaded.cann_runtime or 'unknown'} by its "
            f"runtime ({components or 'no version files'}); driver {loaded.driver or 'unknown'}."
        )
    if loaded.stand_in:
        yield error("The runtime is a stand-in, so no NPU was tested.")
    if info.cause:
        yield error(info.cause)
        return
    yield from (error(f"NPU {device} failed: {cause}") for device, cause in info.retired_devices.items())
    yield from (error(f"Mode {mode} does not work: {cause}") for mode, cause in info.mode_faults.items())
    rows = range(len(table.cases))
    bad = [row for row in rows if column.status_of(row) not in {*RIGHT, "skipped", "unsupported"}]
    counts = ", ".join(f"{count} {status}" for status, count in column.counts.items())
    yield (ok if "pass" in column.counts and not bad else error)(
        f"Cases: {counts or 'none'}. Nothing was compiled."
    )
    for row in bad[:_MOST_FAILURES]:
        yield error(f"{table.cases.ids[row]}: {column.status_of(row)}: {column.message(row)[:2000]}")
    kernels = sorted({kernel for row in rows for kernel in column.kernels(row)})
    yield ok(f"Kernels seen: {', '.join(kernels)}.") if kernels else error("No kernel launch was seen.")
    statuses = {column.status_of(row) for row in rows if table.cases.ops[row] == _FALLS_BACK}
    if statuses == {"fallback"}:
        yield ok(f"The CPU fallback of {_FALLS_BACK} was seen.")
    else:
        yield note(
            f"{_FALLS_BACK} should fall back to the CPU, but gave: {', '.join(statuses) or 'no result'}."
        )


def anonymous(text: str, root: Path, *variables: Mapping[str, str]) -> str:
    """Without credentials, addresses, and the names of the project's folder, the user and the host."""
    text = _ADDRESS.sub("<address>", Redactor(*variables).text(text))
    for folder, shown in ((root, "<project>"), (Path.home(), "~")):
        text = re.sub(rf"{re.escape(str(folder))}(?![\w-])", shown, text) if folder.name else text
    names = {platform.node(): "<host>", platform.node().partition(".")[0]: "<host>", _user(): "<user>"}
    for name, shown in names.items():
        text = re.sub(rf"\b{re.escape(name)}\b", shown, text) if name not in ("", "root") else text
    return text


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return ""  # A container's user may have no name.
