"""What counts as breaking, and what blocks. The facts are made up."""

import json
from datetime import date

import msgspec
import pytest
from render.runs import Cell, store

from opmatrix.compare.report import Question, build_report
from opmatrix.compare.trace import TraceScope
from opmatrix.inspection.changes import compare_facts, mismatch
from opmatrix.inspection.facts import FILE, Argument, CannCheck, Facts, Launch, Schema, Shortfall, Wheel
from opmatrix.plan.config import Waiver
from opmatrix.store.load import load_run
from opmatrix_cell.records import Loaded


def schema(text):
    """As `x:Tensor, *, n:int=1 -> Tensor`."""
    listed, _, returns = text.partition(" -> ")
    positional, _, keywords = listed.partition("*")
    arguments = []
    for part, keyword_only in ((positional, False), (keywords, True)):
        for entry in filter(None, map(str.strip, part.split(","))):
            declared, _, default = entry.partition("=")
            name, kind, *length = declared.split(":")
            arguments.append(Argument(name, kind, int(*length or [0]), default or None, keyword_only))
    return Schema(tuple(arguments), tuple((returns or "Tensor").split(", ")))


def facts(aten=None, launches=None, cann=None, **schemas):
    custom = {f"npu::{name.replace('__', '.')}": schema(text) for name, text in schemas.items()}
    wheel = Wheel("", {"aten::add": "kernel", **(aten or {})}, custom, {"aten::linalg_inv": "linalg.inv"})
    return Facts(wheel, launches, cann)


def breaking(old, new):
    return [(change.kind, change.op) for change in compare_facts(old, new) if change.breaking]


@pytest.mark.parametrize(
    ("old", "new", "kind"),
    [
        ("layout:str='BSH'", "layout:str='BSND'", "default changed"),
        ("n:Optional[int]=None", "n:Optional[int]=0", "default changed"),
        ("x:int, y:int=1", "x:int", "call broken"),
        ("x:int, mode:int=1", "x:int, how:int=1", "call broken"),
        ("x:int, y:int=1", "x:int, y:int", "call broken"),
        ("x:int, y:int=1", "x:int, *, y:int=1", "call broken"),
        ("x:int, y:int=1", "x:int, z:int=0, y:int=1", "call broken"),
        ("x:int, y:int", "y:int, x:int", "call broken"),
        ("x:int", "x:int, *, y:int", "call broken"),
        ("x:Optional[int]", "x:int", "call broken"),
        ("x:float", "x:int", "call broken"),
        ("x:List[int]:2", "x:List[int]", "call broken"),
        ("x:int -> Tensor", "x:int -> Tensor, Tensor", "return broken"),
        ("x:int -> Tensor", "x:int -> List[Tensor]", "return broken"),
        ("x:int", "x:int, y:int=1", None),
        ("x:int, *, y:int=1", "x:int, *, z:int=0, y:int=1", None),
        ("x:int, *, y:int=1", "x:int, y:int=1", None),
        ("x:List[int]", "x:List[int]:4", None),
        ("x:int=0", "x:Optional[float]=0.0", None),
        ("x:List[bool]=[]", "x:Optional[List[bool]]=None", None),
    ],
)
def test_a_schema_change_breaks_only_if_a_python_caller_would_notice(old, new, kind):
    assert breaking(facts(f=old), facts(f=new)) == ([(kind, "f")] if kind else [])


def test_changes_are_sorted_by_harm():
    old = facts(
        {"aten::linalg_inv": "kernel"}, a="x:int", npu_longer_name_here="x:int", c="x:int", z="x:int=0"
    )
    new = facts({"aten::linalg_inv": "fallback"}, a="y:int", longer_name_here="x:int", b="w:int", z="x:int=1")
    assert [(change.kind, change.op) for change in compare_facts(old, new)] == [
        ("default changed", "z"),
        ("removed", "c"),
        ("renamed", "npu_longer_name_here"),
        ("call broken", "a"),
        ("lost to CPU fallback", "linalg.inv"),
        ("added", "b"),
    ]


def test_no_alarm_for_what_a_user_cannot_notice():
    old = facts({"aten::now_composite": "kernel", "aten::dropped_by_torch": "kernel"}, f__old="x:int")
    assert breaking(old, facts({"aten::now_composite": "composite"}, f__new="x:int")) == []
    assert breaking(old, Facts(failure="it timed out")) == []


def test_the_dry_run_and_cann_show_what_dispatch_does_not():
    def on(cann, sinc, *shortfalls):
        launches = [Launch("sinc", "eager", [sinc]), *(Launch(op, "eager", ["aclnnX"]) for op in "abc")]
        return facts(None, launches, CannCheck(cann, shortfalls=[Shortfall(*each) for each in shortfalls]))

    always = ("a", "eager", ["aclnnX"], "raises")
    old = on("8.5.0", "aclnnSinc", always)
    new = on(
        "9.0.0",
        "cpu:sinc",
        always,
        ("b", "eager", ["aclnnX"], "raises"),
        ("c", "eager", ["aclnnX"], "legacy"),
    )
    assert breaking(old, new) == [("missing from CANN", "b"), ("lost to CPU fallback", "sinc")]
    other_suite = msgspec.structs.replace(
        new, launches=[Launch(each.op, "eager", each.kernels, samples=1) for each in new.launches]
    )
    assert breaking(old, other_suite) == []
    old.cann = None
    assert breaking(old, new) == [("lost to CPU fallback", "sinc")]


def report_of(folder, *all_facts, info=None, **question):
    results = {"fmod/eager/float32/a": "pass", "mine/eager/float32/a": "pass"}
    info = {"torch_npu": "2.7.1", "inspection": {}, **(info or {})}
    run = store(folder, [Cell(f"c{n}", results, info) for n in range(len(all_facts))], junit=False)
    for number, each in enumerate(all_facts):
        (run.cell(f"c{number}").path / FILE).write_bytes(msgspec.json.encode(each))
    return build_report(load_run(run), Question(device=info.get("device", "cpu"), **question))


def test_only_the_suites_or_the_traces_operators_block(tmp_path):
    mine = [Launch("mine", "eager", calls=["rope"])]
    old = facts({"aten::fmod.out": "kernel"}, mine, rope="n:int=0", other="n:int=0")
    new = facts({"aten::fmod.out": "fallback"}, mine, rope="n:int=1", other="n:int=1")

    def blocking(**question):
        report = report_of(tmp_path, old, new, **question)
        ops = [change["op"] for change in report.inspection["changes"] if change["blocks"]]
        assert (report.verdict.state, len(report.verdict.static_breaks)) == (
            "regressed" if ops else "qualified",
            len(ops),
        )
        return ops, report.verdict

    ops, verdict = blocking()
    assert ops == ["rope", "fmod"] and 'op = "rope"' in verdict.suggested_waivers
    calls = [{"op": op, "dtypes": ["float32"]} for op in ("other", "mine")]
    (tmp_path / "trace.json").write_text(json.dumps({"calls": calls}))
    assert blocking(trace=TraceScope.load(tmp_path / "trace.json"))[0] == ["other", "rope"]

    ops, verdict = blocking(waivers=[Waiver(op=["rope", "fmod"], reason="known")])
    assert (ops, verdict.waiver_notes) == ([], [])
    useless = [
        Waiver(op="*", reason="expired", expires=date(2020, 1, 1)),
        Waiver(op="*", torch_npu=">=2.8", reason="another version"),
        Waiver(case="*", reason="cases only"),
    ]
    assert blocking(waivers=useless)[0] == ["rope", "fmod"]


def test_a_change_that_is_undone_on_the_way_does_not_block(tmp_path):
    report = report_of(tmp_path, facts(fmod="n:int=0"), facts(fmod="n:int=1"), facts(fmod="n:int=0"))
    assert (report.verdict.state, len(report.inspection["changes"])) == ("qualified", 2)


def test_a_pair_that_does_not_load_blocks_unless_it_really_ran(tmp_path):
    mismatch = Facts(Wheel(error="ImportError: libtorch_npu.so: undefined symbol: _ZN3c101fEv"))
    report = report_of(tmp_path, facts(), mismatch)
    assert report.verdict.state == "regressed" and "_ZN3c101fEv" in report.verdict.static_breaks[0]
    assert [cell["loads"] for cell in report.inspection["cells"]] == [True, False]
    ran = report_of(tmp_path, facts(), mismatch, info={"device": "npu", "loaded": Loaded(torch_npu="2.7.1")})
    assert ran.verdict.state == "qualified"


@pytest.mark.parametrize(
    ("error", "words"),
    [
        ("SIGABRT: Duplicated key 'a_b' found in device-specific configuration parser", "torch's CPU build"),
        ("ImportError: libtorch_npu.so: undefined symbol: aoti_torch_new", "another torch"),
        ("ImportError: libtorch_npu.so: undefined symbol: HcommNew", ""),
        ("ImportError: libop_plugin_atb.so: undefined symbol: _ZN3atb3NewEv", ""),
        ("ModuleNotFoundError: No module named 'yaml'", ""),
    ],
)
def test_only_a_fault_of_the_pair_itself_means_that_it_does_not_load(error, words):
    assert words in mismatch(error) and bool(words) == bool(mismatch(error))


def test_a_failed_inspection_is_said_and_blocks_nothing(tmp_path):
    report = report_of(tmp_path, facts(fmod="n:int"), Facts(failure="it timed out"))
    assert (report.verdict.state, report.inspection["cells"][1]["problems"]) == (
        "qualified",
        ["it timed out"],
    )
    assert "not inspected in c1" in report.verdict.not_covered[-1]
