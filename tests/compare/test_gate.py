import json

import pytest
from render.runs import Cell, store

from helpers import Project
from opmatrix.cli import main
from opmatrix.plan.matrix import load_matrix
from opmatrix.provision.suite import suite_hash
from opmatrix.store.folder import RunFolder, encode_results
from opmatrix.store.manifest import Scope
from opmatrix_cell.records import NO_TESTS, Loaded, Planned, Result

ADD, FMOD, FMOD_INT = "add/eager/float32/a", "fmod/eager/float32/a", "fmod/eager/int64/a"
GOOD = dict.fromkeys([ADD, FMOD, FMOD_INT], "pass")
BAD = GOOD | {FMOD_INT: "fail"}
MATRIX = '[[cell]]\nname = "old"\ntorch = "2.7.1"\n[[cell]]\nname = "new"\ntorch = "2.10.0"\n'
ASCEND = {"device": "npu", "torch": "2.10.0", "torch_npu": "2.10.0.post4", "cann": "9.0.0"}


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


def stored(project, new=GOOD, scope=None, both=None, **info):
    cells = [Cell("old", GOOD, both or {}), Cell("new", new, (both or {}) | info)]
    return store(project.path / "reports", cells, scope).path.name


def reasons(project):
    return " ".join(project.report["verdict"]["reasons"])


def test_a_clean_run_qualifies_and_a_regression_does_not(project):
    stored(project)
    assert (main(["gate"]), project.report["verdict"]["state"]) == (0, "qualified")
    stored(project, BAD)
    assert (main(["gate"]), project.report["verdict"]["state"]) == (1, "regressed")
    assert "fmod" in (project.latest / "gate.xml").read_text()
    assert main(["report"]) == 0


@pytest.mark.parametrize(
    ("made", "why"),
    [
        ({"new": {ADD: "pass"}}, "has no result for"),
        ({"new": GOOD | {FMOD: "skipped"}}, "has no result for"),
        ({"new": GOOD | {"mul/eager/int8/a": None}}, "1 case missing"),
        ({"new": BAD | {"mul/eager/int8/a": None}}, "regression in fmod"),
        ({"scope": Scope(ops=("*",))}, "narrowed by --op"),
        ({"scope": Scope(modes=("eager",))}, "narrowed by --mode"),
        ({"scope": Scope(cases=("a*",))}, "narrowed by --case"),
        ({"scope": Scope(shard=(1, 2))}, "shard 2/2 is missing"),
        ({"new": GOOD | {"add/compile/int8/a": "skipped"}}, "No compile case passed"),
        ({"new": GOOD | {"add/out/int8/a": "fallback"}}, "No out case passed"),
        ({"modes": ["eager", "atb"]}, "No atb case passed"),
        ({"execution": "old"}, "one execution"),
        ({"both": ASCEND, "loaded": Loaded(stand_in=True)}, "stand-in"),
        ({"torch_npu": "2.10.0"}, "ran on cpu"),
        ({"packages": {"torch-npu": "2.10.0"}}, "ran on cpu"),
        ({"both": {"device": "unknown"}}, "imported"),
        ({"device": "cuda"}, "could be compared"),
        ({"cause": "no such wheel"}, "new is broken: no such wheel"),
        ({"gaps": ["it did not finish"]}, "did not finish"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_gate_fails_closed(project, made, why):
    stored(project, **made)
    assert main(["gate"]) == 3
    assert project.report["verdict"]["state"] == "incomplete"
    assert why in reasons(project)


def test_an_operator_file_that_loads_in_neither_cell_does_not_qualify(project):
    run = store(project.path / "reports", [Cell(name, {"t.py::a": "pass"}) for name in ("old", "new")])
    for name in ("old", "new"):
        run.cell(name).write_case_list([Planned("t", "test", ["t.py::a", "suite/ops_all.py"])])
        run.cell(name).append(encode_results([Result("suite/ops_all.py", "error", "SyntaxError")]))
        run.cell(name).junit.unlink()
    assert (main(["gate"]), "ops_all.py could not be collected" in reasons(project)) == (3, True)


def test_cells_with_local_versions_in_their_names_are_not_one_execution(project):
    store(project.path / "reports", [Cell(name, GOOD) for name in ("torch2.7.1+cpu", "torch2.10.0+cpu")])
    assert main(["gate"]) == 0


def test_a_cell_that_was_edited_since_its_run_is_not_qualified(project):
    project.write("matrix.toml", MATRIX)
    run = stored(project, declaration=load_matrix(project.path / "matrix.toml").cells[1].declaration)
    assert main(["gate"]) == 0
    for edited in (
        MATRIX.replace("2.10.0", "2.9.0"),
        MATRIX + 'env = { A = "1" }',
        'modes = ["out"]\n' + MATRIX,
    ):
        project.write("matrix.toml", edited)
        assert (main(["gate"]), "new has been edited" in reasons(project)) == (3, True)
    assert main(["gate", "--candidate", f"{run}:new"]) == 0


def test_the_verdict_names_what_it_could_not_hold_against_the_candidate(project, capsys):
    stored(project, GOOD | {"typo/eager/int8/a": "unsupported", "added/eager/int8/a": "fail"})
    assert main(["gate"]) == 0
    said = " ".join(capsys.readouterr().out.split())
    assert (
        "no right answer in the candidate: added, typo Not judged: 1 failing case with no baseline result, in added"
        in said
    )


def test_no_run_is_no_evidence(project):
    assert main(["gate"]) == 3


def test_a_cell_cannot_be_its_own_baseline(project):
    stored(project)
    assert (main(["gate", "--baseline", "new"]), "one execution" in reasons(project)) == (3, True)


def test_a_run_that_lacks_the_candidate_is_not_judged_on_another_pair(project):
    project.write("matrix.toml", MATRIX + '[[cell]]\nname = "newest"\ntorch = "2.13.0"')
    stored(project)
    assert (main(["gate"]), "newest, is not in this run" in reasons(project)) == (3, True)
    assert main(["gate", "--candidate", "new"]) == 0


def test_new_inputs_cannot_hide_a_new_failure(project):
    cells = [
        Cell(n, GOOD | {FMOD: Result("", s, inputs=i)})
        for n, s, i in [("old", "pass", "1"), ("new", "fail", "2")]
    ]
    store(project.path / "reports", cells)
    assert (main(["gate"]), "on other inputs" in reasons(project)) == (3, True)


def test_naming_the_device_that_ran_accepts_it_and_no_other(project):
    stored(project, torch_npu="2.10.0")
    assert [main(["gate", "--device", device]) for device in ("cpu", "npu")] == [0, 3]
    stored(project, both=ASCEND, loaded=Loaded(stand_in=True))
    assert main(["gate", "--device", "npu"]) == 3


def test_a_later_narrowed_run_does_not_replace_the_whole_one(project):
    whole = stored(project, BAD)
    stored(project, scope=Scope(ops=("add",)))
    assert main(["gate"]) == 1
    summary = (project.latest / "matrix.md").read_text()
    assert whole in summary and "Narrowed runs since" in summary


def test_either_side_may_come_from_an_earlier_run(project):
    earlier = stored(project)
    later = store(project.path / "reports", [Cell("new", BAD, {"execution": "again"})]).path.name
    assert main(["gate", "--baseline", f"{earlier}:new"]) == 1
    assert project.report["verdict"]["baseline"] == f"{earlier}:new"
    assert main(["gate", "--baseline", f"{later}:new", "--candidate", f"{earlier}:new"]) == 0
    project.write("matrix.toml", f'baseline = "{earlier}:old"\n' + MATRIX)
    assert main(["gate"]) == 1
    assert [main(["gate", "--baseline", wrong]) for wrong in ("nwe", f"{earlier}:nwe", "19990101:old")] == [
        2,
        2,
        2,
    ]


@pytest.mark.parametrize(
    ("waiver", "code", "note"),
    [
        ('op = "fm*"', 0, ""),
        ('case = "fmod/*/int64/*"\ncann = ">=9.0.0,<9.1.0"\ntorch = ">=2.10"\nsoc = "Ascend910B*"', 0, ""),
        ('op = "fmod"\nexpires = 2999-01-01', 0, ""),
        ('op = "fmod"\nexpires = 2020-01-01', 1, "expired on 2020-01-01"),
        ('op = "fmod"\ncann = "<9.0.0"', 1, ""),
        ('op = "fmod"\ntorch_npu = "2.10.0"', 1, ""),
        ('op = "fmod"\nsoc = "Ascend310*"', 1, ""),
        ('op = "fmdo"', 1, "matches no case"),
        ('op = "add"', 1, "now pass"),
    ],
)
def test_waivers(project, capsys, waiver, code, note):
    project.write("matrix.toml", f'{MATRIX}[[waiver]]\nreason = "known"\n{waiver}')
    stored(project, BAD, both=ASCEND, loaded=Loaded(soc="Ascend910B1"))
    assert main(["gate"]) == code
    assert note in " ".join(capsys.readouterr().out.split())
    assert project.statuses()[FMOD_INT] == "fail"
    assert ("<failure" in (project.latest / "gate.xml").read_text()) == bool(code)


def test_the_printed_waivers_paste_and_cover_lost_cases_too(project, capsys):
    odd = 't.py::test["a*b"\\n]'
    cells = [
        Cell("old", GOOD | {odd: "pass", "t.py::ok": "pass"}),
        Cell("new", {ADD: "pass", FMOD_INT: "crash", odd: "fail", "t.py::ok": "pass"}),
    ]
    store(project.path / "reports", cells)
    assert main(["gate"]) == 3
    output = capsys.readouterr().out
    pasted = output[output.index("[[waiver]]") : output.index("\n", output.rindex("reason = "))]
    project.write("matrix.toml", MATRIX + pasted)
    assert main(["gate"]) == 0


def test_a_trace_scopes_the_verdict_and_names_what_is_not_covered(project, capsys):
    stored(project, BAD)
    for dtypes, code in ((["float32", "float16"], 0), (["int64"], 1)):
        calls = [{"op": "fmod", "dtypes": dtypes}, {"op": "conv9d", "dtypes": ["float32"]}]
        project.write("model.json", json.dumps({"calls": [call | {"direct": True} for call in calls]}))
        assert main(["gate", "--trace", "model.json"]) == code
    said = " ".join(capsys.readouterr().out.split())
    assert "conv9d; fmod in float16" in said and "outside the trace, in fmod" in said
    project.write("model.json", json.dumps({"calls": [{"op": "conv9d", "dtypes": ["float32"]}]}))
    assert main(["gate", "--trace", "model.json"]) == 3


def shard(project, number, results, **info):
    cells = [Cell(name, results, {"execution": f"{name}{number}", **info}) for name in ("old", "new")]
    return store(project.path / "reports", cells, Scope(shard=(number, 2))).path.name


def test_merged_shards_are_what_the_gate_judges(project):
    first, second = shard(project, 1, {ADD: "pass"}), shard(project, 2, {FMOD: "pass"})
    project.write(f"reports/runs/{second}/new/inspection.json", "{}")
    assert main(["report", first, second]) == 0
    assert (project.newest_run.cell("new").path / "inspection.json").exists()
    assert (main(["gate"]), project.statuses()) == (0, {ADD: "pass", FMOD: "pass"})


@pytest.mark.parametrize(
    ("number", "info", "why"),
    [
        (1, {}, "shard 2/2 is missing"),
        (2, {"stack": "x"}, "different stacks"),
        (2, {"suite": "x"}, "different suites"),
    ],
)
def test_shards_that_do_not_fit_together_do_not_qualify(project, number, info, why):
    assert (
        main(["report", shard(project, 1, {ADD: "pass"}), shard(project, number, {FMOD: "pass"}, **info)])
        == 0
    )
    assert (main(["gate"]), why in reasons(project)) == (3, True)


def test_runs_of_one_cell_each_merge_in_the_order_of_the_matrix(project):
    project.write("matrix.toml", MATRIX)
    runs = [store(project.path / "elsewhere", [cell]).path for cell in (Cell("new", BAD), Cell("old", GOOD))]
    assert main(["report", *map(str, runs)]) == 0
    assert (main(["gate"]), [cell["name"] for cell in project.report["cells"]]) == (1, ["old", "new"])


def test_the_gate_says_what_has_been_seen_or_edited_since_its_run(project):
    project.write("matrix.toml", MATRIX)
    project.write("suite/ops_own.py", "")
    stored(project, suite=suite_hash((str(project.path / "suite"),)))
    assert (main(["gate"]), project.report["notices"]) == (0, [])
    stored(project, BAD, Scope(ops=("fmod",)))
    project.write("suite/test_new.py", "")
    assert main(["gate"]) == 0
    regressed, edited = project.report["notices"]
    assert regressed.endswith("regressions between these cells, in fmod.") and "suite" in edited


def test_a_shard_does_not_call_the_waivers_of_other_shards_useless(project):
    project.write("matrix.toml", MATRIX + '[[waiver]]\nop = "elsewhere"\nreason = "known"')
    stored(project, scope=Scope(shard=(1, 2)))
    assert (main(["report"]), project.report["verdict"]["waiver_notes"]) == (0, [])


def test_a_mistyped_mode_is_refused_before_the_last_report_is_withdrawn(project, capsys):
    project.write("matrix.toml", MATRIX)
    stored(project)
    assert (main(["gate"]), main(["run", "--mode=eagre"]), project.latest.exists()) == (0, 2, True)
    assert "Did you mean 'eager'?" in capsys.readouterr().err


def test_a_helper_named_as_a_test_file_does_not_cost_the_verdict(project):
    run = RunFolder(project.path / "reports" / "runs" / stored(project))
    folder = run.cell("new")
    folder.write_case_list([*folder.read_case_list(), Planned("helpers", "test", ["test_helpers.py"])])
    folder.append(encode_results([Result("test_helpers.py", "skipped", NO_TESTS)]))
    assert main(["gate"]) == 0
