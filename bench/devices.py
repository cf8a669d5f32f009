"""Times execution on one stand-in device and on eight, with kernels that sleep. No NPU takes part."""

import tempfile
from pathlib import Path

import standin

from helpers import real_python

OPERATORS, SLEEP = 200, 0.05


def cases_per_second(folder: Path, devices: int, operators: int) -> float:
    """From when the last worker has started, to the end of the run's last case, idle devices included."""
    cann = standin.install(
        folder / "cann", "9.0.0", real_python("2.10.0", "2.10.0.post4"), devices=devices, sleep=SLEEP
    )
    log = folder / "log"
    project = standin.project(
        folder / "lab", cann, suites=["logged"], CASE_LOG=str(log), OPERATORS=str(operators)
    )
    project.write("logged/ops_logged.py", standin.SUITE.with_name("ops_logged.py").read_text())
    project.run("run")
    assert set(project.statuses().values()) == {"pass"}
    rows = [(device, float(began), float(ended)) for device, _, began, ended in map(str.split, log.open())]
    first = {device: began for device, began, _ in reversed(rows)}
    assert len(first) == devices
    start, end = max(first.values()), max(ended for _, _, ended in rows)
    counted = sum(began >= start for _, began, _ in rows)
    print(f"  {devices} stand-in device(s): {counted:,} of {len(rows):,} cases in {end - start:.1f} s")
    return counted / (end - start)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as top:
        print(f"devices: kernels that sleep {SLEEP} s, start-up aside")
        # The one device gets an eighth of the operators: a rate needs no more.
        one = cases_per_second(Path(top, "one"), 1, OPERATORS // 8)
        print(f"  ratio {cases_per_second(Path(top, 'eight'), 8, OPERATORS) / one:.2f}")
