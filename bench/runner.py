"""Times `nox -s matrix` beside plain nox + pytest + junitparser. Name sections to run only those."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from measure import Cost, measure

from helpers import CACHE, Project, cell_environ

PLAIN = Path(__file__).parent / "plain"
OLD, NEW = '[[cell]]\ntorch = "2.7.1"\n', '[[cell]]\ntorch = "2.10.0"\n'
NOT_COMPILE = [f"--mode={mode}" for mode in ("eager", "out", "inplace", "backward")]


class Bench(Project):
    def __init__(self, path: Path) -> None:
        super().__init__(path / "ours", BENCH_CASES="200")
        self.plain = Path(shutil.copytree(PLAIN, path / "plain"))
        self.environ["PYTHONPATH"] = f"{self.plain}:{cell_environ()['PYTHONPATH']}"
        self.write("generated/ops_generated.py", (PLAIN / "ops_generated.py").read_text())
        self.run("init")
        shutil.copytree(self.path / "suite", self.plain / "suite")
        (self.path / "suite" / "ops_example.py").unlink()

    def ours(self, matrix: str, *options: str, cases: int = 200) -> Cost:
        self.write("matrix.toml", matrix)
        self.environ["BENCH_CASES"] = str(cases)
        return self.time("nox", "-s", "matrix", "--", *options, cwd=self.path)

    def generated(self, cells: str, cases: int, *options: str) -> Cost:
        cost = self.ours(f'suites = ["generated"]\n{cells}', *options, cases=cases)
        assert Counter(self.statuses().values()) == {"pass": cases}
        return cost

    def theirs(self, file: str, *options: str, nox: tuple[str, ...] = ()) -> Cost:
        command = ("nox", "--envdir", CACHE / "bench-plain", *nox, "--", file, *options)
        cost = self.time(*command, cwd=self.plain)
        merge = ("junitparser", "merge", *sorted(self.plain.glob("junit-*.xml")), "merged.xml")
        return cost + self.time(*merge, cwd=self.plain)

    def time(self, module: str, *arguments: object, cwd: Path) -> Cost:
        return measure(sys.executable, "-m", module, *arguments, cwd=cwd, environ=self.environ)

    def warm_up(self) -> None:
        self.generated(OLD + NEW, 200)
        self.theirs("test_generated.py")

    @property
    def python(self) -> Path:
        return next((CACHE / "bench-plain").glob("*2-10-0*/bin/python"))


def operators(bench: Bench) -> list[str]:
    bench.ours(NEW, "--mode=eager", "--case=*/float32/*ordinary")
    return sorted({case.partition("/")[0] for case in bench.statuses()})


def against_plain(bench: Bench, ours: Cost, file: str, *options: str) -> None:
    print(f"  opmatrix          {ours}")
    for label, cost in {
        "plain, serial": lambda: bench.theirs(file, *options),
        "plain, xdist": lambda: bench.theirs(file, *options, "-n", "auto"),
        "plain, nox -j 2": lambda: bench.theirs(file, *options, nox=("-j", "2", "--allow-parallel")),
    }.items():
        plain = cost()
        print(f"  {label:17} {plain}  ratio {plain.wall / ours.wall:.1f}")


def small(bench: Bench) -> None:
    """5,000 generated eager cases x 2 cells"""
    ours = bench.generated(OLD + NEW, 5_000)
    against_plain(bench, ours, "test_generated.py")
    walls = []
    for cases in (200, 600):
        bench.environ["BENCH_CASES"] = str(cases)
        walls.append(bench.theirs("test_generated.py", "--forked").wall)
    forked = walls[0] + (walls[1] - walls[0]) / 400 * 4_800
    print(
        f"  pytest-forked     {forked:7.2f} s wall, extrapolated from 200 and 600  ratio {forked / ours.wall:.1f}"
    )


def large(bench: Bench) -> None:
    """50,000 generated eager cases x 2 cells"""
    against_plain(bench, bench.generated(OLD + NEW, 50_000), "test_generated.py")


def catalogue(bench: Bench) -> None:
    """Every fifth operator of the real suite, less its compile cases, x 2 cells"""
    ours = bench.ours(OLD + NEW, *NOT_COMPILE, *(f"--op={op}" for op in operators(bench)[::5]))
    old, new = (bench.statuses(cell["name"]) for cell in bench.report["cells"])
    survivable = [case for case in new if not {old[case], new[case]} & {"crash", "timeout", "absent", ""}]
    (bench.plain / "cases.json").write_text(json.dumps(survivable))
    print(f"  {len(new):,} cases; plain runs the {len(survivable):,} that do not crash")
    against_plain(bench, ours, "test_catalogue.py")


def scale(bench: Bench) -> None:
    """One cell of generated cases: cost per case, and growth"""
    start_up = bench.generated(NEW, 200)
    for cases in (50_000, 500_000):
        cost = bench.generated(NEW, cases)
        each = (cost.cpu - start_up.cpu) / (cases - 200)
        print(
            f"  {cases:7,} cases {cost}, supervisor {cost.own_megabytes:.0f} MB; {each * 1e3:.3f} ms CPU a case"
        )
    environ = bench.environ | {"BENCH_CASES": "50000", "OMP_NUM_THREADS": "1"}
    bare = float(subprocess.check_output([bench.python, "generated.py"], cwd=bench.plain, env=environ))
    print(f"  bare loop {bare * 1e3:.3f} ms CPU a case; ours costs {each / bare:.2f} times that")


def compiling(bench: Bench) -> None:
    """200 compile cases of the real suite, cold cache"""
    ops = operators(bench)
    chosen = [f"--op={ops[n * len(ops) // 215]}" for n in range(215)]
    costs, statuses = [], []
    for options in ([], ["--no-batch"]):
        with tempfile.TemporaryDirectory() as cold:
            # inductor keeps its precompiled header in the temporary folder.
            variables = f'env = {{ TORCHINDUCTOR_CACHE_DIR = "{cold}", TMPDIR = "{cold}" }}'
            costs.append(bench.ours(NEW + variables, "--mode=compile", *chosen, *options))
        statuses.append(bench.statuses())
    print(f"  batched    {costs[0]}\n  one by one {costs[1]}  ratio {costs[1].wall / costs[0].wall:.1f}")
    print(f"  {len(statuses[0])} cases, {'the same' if statuses[0] == statuses[1] else 'DIFFERENT'} statuses")


def restart(bench: Bench) -> None:
    """From a crash to the next case"""
    test = "import os, pytest\n@pytest.mark.parametrize('n', range(200))\ndef test_a(n): {}"
    walls = []
    for body in ("pass", "os.abort()"):
        bench.write("test_crash.py", test.format(body))
        walls.append(bench.ours(f'suites = ["test_crash.py"]\n{NEW}', "--jobs=1").wall)
    print(f"  {(walls[1] - walls[0]) / 200:.3f} s a crash")


def start(bench: Bench) -> None:
    """Start-up, the best of five"""

    def best(*command: object) -> float:
        return min(measure(*command, cwd=bench.path, environ=bench.environ).wall for _ in range(5))

    bench.write("matrix.toml", OLD + NEW)
    one_op = ("--op=vdot", "--mode=eager")
    print(f"  opmatrix --help          {best(sys.executable, '-m', 'opmatrix', '--help'):.2f} s")
    print(f"  import torch             {best(bench.python, '-c', 'import torch'):.2f} s")
    print(f"  one op, eager            {best(sys.executable, '-m', 'opmatrix', 'run', *one_op):.2f} s")
    print(
        f"  the same through nox     {best(sys.executable, '-m', 'nox', '-s', 'matrix', '--', *one_op):.2f} s"
    )
    print(f"  one op, with its compile {best(sys.executable, '-m', 'opmatrix', 'run', one_op[0]):.2f} s")


SECTIONS = {each.__name__: each for each in (start, restart, small, large, scale, catalogue, compiling)}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        bench.warm_up()
        for name in sys.argv[1:] or SECTIONS:
            print(f"{name}: {SECTIONS[name].__doc__}")
            SECTIONS[name](bench)
