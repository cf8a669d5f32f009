"""Drives index.html in a real Chromium."""

import os
import random
import shlex
import shutil
from collections import Counter

import pytest
from playwright.sync_api import expect, sync_playwright
from render.runs import HOSTILE, Cell, hostile_cells, inspection, outputs_of, report_of

from opmatrix.compare.changes import compare
from opmatrix.render import payload
from opmatrix.store.index import RunSummary
from opmatrix.words import printable
from opmatrix_cell.records import STATUSES, Attempt, Result

OPS = ("add", "fmod", "pow")
CASES = [
    f"{op}/{mode}/{dtype}/it's"
    for op in OPS
    for mode in ("eager", "compile")
    for dtype in ("float16", "int64")
]
CRASHED, WRONG = "fmod/eager/int64/it's", "pow/compile/float16/it's"


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no chromium on PATH")
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser):
    """Any test fails if its page raises, breaks its own security policy or asks for another file."""
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    problems = []
    page.on("pageerror", problems.append)
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: request.is_navigation_request() or problems.append(request.url))
    yield page
    page.close()
    assert not problems


@pytest.fixture(scope="module")
def upgrade(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    passing = dict.fromkeys(CASES, Result("", "pass", error=0.25))
    attempts = (Attempt("fail", "first try"), Attempt("fail", "second try"))
    wrong = Result("", "fail", "expected nan\nat index 5", error=40.0, attempts=attempts)
    results = [{**passing, CRASHED: "crash"}, passing, {**passing, WRONG: wrong}]
    cells = [
        Cell(name, each, {"torch": torch, "torch_npu": torch, "packages": {"numpy": "1.26", "sympy": name}})
        for name, torch, each in zip(
            ("old", "mid", "new"), ("2.7.1", "2.8.0", "2.10.0"), results, strict=True
        )
    ]
    report = report_of(folder, cells)
    report.inspection = inspection("old", "new")
    trend = [RunSummary(f"r{n}", "2027-01-01", n == 1, {"new": {"pass": 9, "fail": n}}) for n in range(3)]
    return outputs_of(folder, report, trend)


def visit(page, folder):
    page.goto((folder / "index.html").as_uri())
    page.wait_for_selector("#matrix[aria-busy=false]")


def expect_ops(page, ops):
    expect(page.locator("tr.op th")).to_have_text(ops)


def test_the_first_screen_and_the_sections(page, upgrade):
    visit(page, upgrade)
    for text in ("CANN was not exercised", "Ran on cpu", "expected nan", "was crash", "torch 2.10.0"):
        expect(page.get_by_text(text).first).to_be_in_viewport()
    expect(page.locator("h1")).to_contain_text("Incomplete")
    expect_ops(page, ["pow", "fmod", "add"])
    expect(page.locator("#differences tbody th")).to_have_text(["torch", "torch_npu", "sympy"])
    expect(page.locator("#trend li").last).to_contain_text("0 → 2")
    expect(page.get_by_text("npu::rotary")).to_be_visible()


def test_filters_combine_and_survive_a_reload(page, upgrade):
    visit(page, upgrade)
    page.get_by_label("Filter by case").fill("NAN")
    expect_ops(page, ["pow"])
    page.get_by_role("button", name="Clear").click()
    page.get_by_label("Status", exact=True).select_option("crash")
    expect_ops(page, ["fmod"])
    page.get_by_label("Status", exact=True).select_option("")
    page.get_by_label("Changed only").check()
    expect_ops(page, ["pow", "fmod"])
    page.get_by_label("Mode", exact=True).select_option("eager")
    expect_ops(page, ["fmod"])
    page.reload()
    expect(page.locator("#tally")).to_have_text("1 of 12 cases in 1 operator")
    expect(page.get_by_label("Changed only")).to_be_checked()
    page.get_by_label("dtype", exact=True).select_option("float16")
    expect(page.locator("#heat")).to_have_text("No case matches.")


def test_drilling_down_by_keyboard_reaches_the_case(page, upgrade):
    visit(page, upgrade)
    page.keyboard.press("/")
    for key in ["Tab"] * 5 + ["Enter"]:
        page.keyboard.press(key)
    expect(page.locator("tr.case")).to_have_count(4)
    page.get_by_role("button", name="compile/float16: 1 pass, then 1 fail").press("Enter")
    expect(page.locator("tr.case")).to_have_count(1)
    page.get_by_role("button", name="pow", exact=True).press("ArrowDown")
    page.keyboard.press("Enter")
    page.reload()
    old, _, new = (page.locator("#case .result").nth(index) for index in range(3))
    expect(old).to_contain_text("within 25% of the tolerance")
    for text in ("at index 5", "about 40 times the tolerance", "first try", "second try"):
        expect(new).to_contain_text(text)
    assert shlex.split(new.locator(".repro").inner_text()) == ["opmatrix", "repro", WRONG, "--cell", "new"]


def test_a_finding_opens_its_case_and_a_phone_needs_no_sideways_scroll(page, upgrade):
    page.set_viewport_size({"width": 375, "height": 700})
    page.emulate_media(color_scheme="dark")
    visit(page, upgrade)
    page.get_by_role("link", name="was crash").click()
    expect(page.locator("#case")).to_contain_text(CRASHED)
    expect(page.locator("#case")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    signs = "marks => marks.map(mark => getComputedStyle(mark, '::before').content)"
    assert len(set(page.locator("#legend .count").evaluate_all(signs))) == len(STATUSES) + 1


def test_any_two_cells_compare_as_the_gate_would(page, tmp_path):
    rng = random.Random(7)

    def results():
        cases = (f"{op}/eager/int64/{index}" for op in OPS for index in range(200) if rng.random() < 0.9)
        return {
            case: Result("", rng.choice(STATUSES), inputs=rng.choice(["", "1", "1", "2"])) for case in cases
        }

    cells = [Cell(name, results(), {"device": "cuda" if name == "d" else "cpu"}) for name in "abcd"]
    report = report_of(tmp_path, cells)
    visit(page, outputs_of(tmp_path, report))
    for before, after in [(0, 1), (1, 0), (0, 2), (2, 0), (1, 3), (0, 3)]:
        page.locator("[name=from]").select_option(index=before)
        page.locator("[name=to]").select_option(index=after)
        comparison = compare(report.table.cases, report.table.columns[before], report.table.columns[after])
        counts = Counter(change.kind for change in comparison.changes)
        counts["not compared"] = len(comparison.uncompared)
        shown = page.locator("#pair-summary .kind").all_inner_texts()
        assert set(shown) == {f"{count} {kind}" for kind, count in counts.items()}
    page.locator("[name=from]").select_option(index=2)
    page.reload()
    expect(page.locator("[name=from]")).to_have_value("2")


@pytest.mark.parametrize(("results", "heat"), [({CRASHED: "pass"}, "broken"), ({}, "No case matches")])
def test_broken_cells_say_so(page, tmp_path, results, heat):
    cells = [Cell("old", results), Cell("new", {}, {"cause": "no such wheel"})]
    visit(page, outputs_of(tmp_path, report_of(tmp_path, cells)))
    expect(page.locator("#cells")).to_contain_text("no such wheel")
    expect(page.locator("#pair-summary")).to_have_text("Not compared: new is broken.")
    expect(page.locator("#heat")).to_contain_text(heat)


def test_hostile_text_stays_text(page, tmp_path):
    report = report_of(tmp_path, hostile_cells())
    report.inspection = inspection("old", "new", text=HOSTILE[1])
    visit(page, outputs_of(tmp_path, report))
    opened = set()
    for address in page.locator("#findings a").evaluate_all("links => links.map(link => link.hash)"):
        page.evaluate("hash => new Promise(done => { onhashchange = done; location.hash = hash })", address)
        case = page.locator("#case > code").text_content()
        expect(page.locator("#case pre")).to_have_text(f"{case}\n{case}")
        opened.add(case)
    assert opened == {printable(f"{text}::{text}") for text in HOSTILE}
    assert page.evaluate("[window.pwned, document.images.length]") == [None, 0]


def test_messages_past_the_budget_are_cut_and_say_so(page, tmp_path, monkeypatch):
    monkeypatch.setattr(payload, "_MOST_PACKED_BYTES", 200_000)
    rng = random.Random(0)
    failing = {
        f"t::{i:04}": Result("", "fail", f"cause {i}\n{rng.randbytes(1000).hex()}") for i in range(1200)
    }
    folder = outputs_of(tmp_path, report_of(tmp_path, [Cell("only", failing)]))
    assert (folder / "index.html").stat().st_size < 300_000
    page.goto((folder / "index.html").as_uri() + "#case=t::1199&mode=unheard-of")
    expect(page.locator("#case pre")).to_contain_text(failing["t::1199"].message[:50])
    expect(page.locator("#case")).to_contain_text("Cut short")
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("tr.case")).to_have_count(51)
