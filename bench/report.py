"""Times every output against `junitparser merge` plus junit2html, and the page in Chromium.

python bench/report.py                              # 20 cells x 50,000 cases; the plain side takes minutes
python bench/report.py --cases 200000 --no-plain    # shows how the time grows
"""

import argparse
import random
import shutil
import sys
import tempfile
from pathlib import Path
from xml.sax.saxutils import escape, quoteattr

import numpy as np
from measure import Cost, measure
from playwright.sync_api import Browser, sync_playwright

from opmatrix import cli
from opmatrix.compare.report import build_report
from opmatrix.render.outputs import write_outputs
from opmatrix.store.folder import RunFolder, encode_results, find_run
from opmatrix.store.load import finish_run
from opmatrix.store.manifest import CellInfo, Scope
from opmatrix_cell.records import Planned, Result

FAILING = 0.02
MODES = ("eager", "out", "inplace", "backward", "compile")
DTYPES = ("float16", "bfloat16", "float32", "int32", "int64")
OPERATORS = 500
# As junitparser installs by itself. The lxml that opmatrix brings makes its own `merge` slower.
PLAIN_MERGE = "import sys; sys.modules['lxml'] = None; from junitparser.cli import main; sys.exit(main())"
BROWSER_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
# Changes a control as the user would, and times it until the frame after has been painted.
TIME_A_FILTER = """async ([name, value]) => {
  const control = document.getElementById("filters")[name];
  const start = performance.now();
  control[control.type === "checkbox" ? "checked" : "value"] = value;
  control.dispatchEvent(new Event("input", { bubbles: true }));
  await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  return performance.now() - start;
}"""
FILTERS = [
    *(("q", text) for text in ("o", "op1", "op12", "differ", "float16 shape1", "")),
    *[
        ("status", "fail"),
        ("status", ""),
        ("mode", "compile"),
        ("mode", ""),
        ("dtype", "int64"),
        ("dtype", ""),
    ],
    *[("changed", True), ("changed", False), ("from", "1"), ("from", "0")],
]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cells", type=int, default=20)
    parser.add_argument("--cases", type=int, default=50_000)
    parser.add_argument("--no-plain", action="store_true", help="leave out junitparser merge and junit2html")
    parser.add_argument("--keep", type=Path, help="work in this new folder, and leave it behind")
    parser.add_argument("--step", choices=STEPS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        STEPS[options.step](options)
    elif options.keep:
        options.keep.mkdir()
        measure_all(options, options.keep.resolve())
    else:
        with tempfile.TemporaryDirectory() as folder:
            measure_all(options, Path(folder))


def measure_all(options: argparse.Namespace, folder: Path) -> None:
    def step(name: str) -> Cost:
        size = ["--cells", str(options.cells), "--cases", str(options.cases)]
        return run_python(folder, str(Path(__file__).resolve()), "--step", name, *size)

    print(f"{options.cells} cells x {options.cases:,} cases, {FAILING:.0%} failing with 1 KB of text each")
    step("generate")
    ours = {"opmatrix, from a run": step("from-run"), "opmatrix, from the same XML": step("from-xml")}
    for name, cost in ours.items():
        print(f"{name:<32}{cost}")
    for path in sorted((folder / "from-run").iterdir()):
        print(f"  {path.name:<14}{path.stat().st_size / 1e6:8.2f} MB")
    measure_page(folder / "from-run" / "index.html")
    if options.no_plain:
        return
    inputs = sorted(map(str, (folder / "xml").iterdir()))
    plain = run_python(folder, "-c", PLAIN_MERGE, "merge", *inputs, "merged.xml")
    plain += run_python(folder, "-m", "junit2htmlreport", "merged.xml", "merged.html")
    html = (folder / "merged.html").stat().st_size / 1e6
    print(f"{'junitparser merge + junit2html':<32}{plain}, {html:.0f} MB of HTML")
    for name, cost in ours.items():
        print(f"{name:<32}{plain.wall / cost.wall:6.1f}x faster, {plain.cpu / cost.cpu:.1f}x in CPU")


def run_python(folder: Path, *arguments: str) -> Cost:
    """Each side is a fresh process, so that its imports count and its peak memory is its own."""
    return measure(sys.executable, *arguments, cwd=folder)


def measure_page(path: Path) -> None:
    if not (chromium := shutil.which("chromium")):
        print("The page was not timed: there is no chromium on PATH.")
        return
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=BROWSER_FLAGS)
        visits = [_visit(browser, path) for _ in range(5)]
    load, *filters = np.median(visits, axis=0)
    print("The page, median of 5 visits (CPU is the page's main thread):")
    rows = {"interactive": load, "median filter": np.median(filters, 0), "slowest filter": np.max(filters, 0)}
    for name, (wall, cpu) in rows.items():
        print(f"  {name:<16}{wall:6.0f} ms wall {cpu:6.0f} ms CPU")


def _visit(browser: Browser, path: Path) -> list[tuple[float, float]]:
    """Wall and CPU milliseconds for the load, then for each filter."""
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def cpu() -> float:
        metrics = tools.send("Performance.getMetrics")["metrics"]
        return 1000 * next(each["value"] for each in metrics if each["name"] == "TaskDuration")

    page.goto(path.as_uri())
    page.wait_for_selector("#matrix[aria-busy=false]")
    times = [(page.evaluate("performance.getEntriesByName('interactive')[0].startTime"), cpu())]
    page.locator("#heat").scroll_into_view_if_needed()
    for change in FILTERS:
        before = cpu()
        times.append((page.evaluate(TIME_A_FILTER, list(change)), cpu() - before))
    page.close()
    return times


def generate(options: argparse.Namespace) -> None:
    """The same results as a run folder and as pytest's XML. Each cell fails its own random cases."""
    groups: dict[tuple[str, str], list[str]] = {}
    for index in range(options.cases):
        op, mode = f"op{index % OPERATORS}", MODES[index // OPERATORS % 5]
        case = f"{op}/{mode}/{DTYPES[index // OPERATORS // 5 % 5]}/shape{index // OPERATORS // 25}"
        groups.setdefault((op, mode), []).append(case)
    rng = random.Random(0)
    inputs = {case: rng.randbytes(8).hex() for cases in groups.values() for case in cases}
    infos = [
        CellInfo(name=f"torch2.{i}.0-npu2.{i}.0-cann9.0.0", torch=f"2.{i}.0", device="cpu", execution=str(i))
        for i in range(options.cells)
    ]
    run = RunFolder.create(Path("reports"), infos, Scope())
    Path("xml").mkdir()
    for info in infos:
        results = [_result(case, digest, rng) for case, digest in inputs.items()]
        run.cell(info.name).write_case_list(Planned(op, mode, cases) for (op, mode), cases in groups.items())
        run.cell(info.name).append(encode_results(results))
        suite = f'<testsuite name="pytest" tests="{len(results)}" hostname="{info.name}">'
        xml = f"<testsuites>{suite}{''.join(map(_testcase, results))}</testsuite></testsuites>"
        Path("xml", f"{info.name}.xml").write_text(xml)


def _result(case: str, inputs: str, rng: random.Random) -> Result:
    seconds = round(rng.random() / 100, 5)
    if rng.random() >= FAILING:
        return Result(case, "pass", inputs=inputs, error=round(rng.random() / 4, 4), seconds=seconds)
    lines = [f"{rng.randrange(1, 999)} of 1024 elements differ: got {rng.random():.6f}, expected 1.0"]
    lines += [
        f"  [{rng.randrange(1024)}] got {rng.random():.6f}, expected {rng.random():.6f}" for _ in range(6)
    ]
    lines += [f'  File "suite/{case}.py", line {rng.randrange(900)}, in check_{depth}' for depth in range(11)]
    return Result(case, "fail", "\n".join(lines)[:1024], inputs, 1 + rng.random() * 100, seconds)


def _testcase(result: Result) -> str:
    op, _, rest = result.case.partition("/")
    start = f'<testcase classname="tests.test_{op}" name="test_{op}[{rest}]" time="{result.seconds:.3f}"'
    if result.status == "pass":
        return f"{start} />"
    cause = quoteattr(result.message.partition("\n")[0])
    return f"{start}><failure message={cause}>{escape(result.message)}</failure></testcase>"


def from_run(_: argparse.Namespace) -> None:
    """All that `opmatrix run` does after the last case: the cells' JUnit files, then the outputs."""
    table = finish_run(find_run(Path("reports"), "latest"))
    Path("from-run").mkdir()
    write_outputs(build_report(table), Path("from-run"), trend=[], gate=True)


def from_xml(_: argparse.Namespace) -> None:
    sources = [f"{path.stem}={path}" for path in sorted(Path("xml").iterdir())]
    sys.exit(cli.main(["import", "--config", "from-xml/matrix.toml", *sources]))


STEPS = {"generate": generate, "from-run": from_run, "from-xml": from_xml}

if __name__ == "__main__":
    main()
