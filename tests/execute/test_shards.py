from helpers import Project

TESTS = "import pytest\n@pytest.mark.parametrize('n', range(3))\ndef test_a(n): assert n"


def test_merged_shards_give_the_statuses_of_a_whole_run(tmp_path):
    project = Project(
        tmp_path, 'suites = ["suite", "tests"]\nmodes = ["eager", "out"]\n[[cell]]\ntorch = "2.10.0"'
    )
    project.run("init")
    for name in "abcd":
        project.write(f"tests/test_{name}.py", TESTS)
    project.write("tests/test_e.py", "import no_such_module")
    chosen = ["--op=vdot", "--op=eq", "--op=clamp", "--op=?"]
    project.run("run", *chosen)
    whole = project.statuses()
    shards, sizes = [], []
    for number in (1, 2):
        project.run("run", *chosen, f"--shard={number}/2")
        shards.append(project.newest_run.path)
        sizes.append(len(project.statuses()))
    project.run("report", *shards)
    assert (project.statuses(), sum(sizes), project.report["cells"][0]["state"]) == (
        whole,
        len(whole),
        "complete",
    )
    assert min(sizes) > 0 and {"pass", "fail", "error"} <= set(whole.values())


def test_a_file_is_imported_only_by_a_run_that_could_use_it(tmp_path):
    project = Project(tmp_path, 'suites = ["tests"]\n[[cell]]\ntorch = "2.10.0"')
    for name in "ab":
        project.write(f"tests/test_{name}.py", f"open('{name}.imported', 'w')\ndef test_it(): pass")

    def imported(*options):
        project.run("run", *options)
        marks = list(tmp_path.glob("*.imported"))
        for mark in marks:
            mark.unlink()
        assert len(project.statuses()) == len(marks)
        return {mark.stem for mark in marks}

    assert imported("--op=b") == {"b"}
    # More shards than files: one with nothing to do has still done its part.
    assert sorted(name for number in (1, 2, 3) for name in imported(f"--shard={number}/3")) == ["a", "b"]
