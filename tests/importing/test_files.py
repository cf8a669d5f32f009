import pytest

from opmatrix.errors import InputError
from opmatrix.importing.parse import LARGEST_FILE, LARGEST_TAG, LONGEST_NAME
from opmatrix.importing.run import import_junit
from opmatrix.store.folder import find_run

GOOD = b'<testsuite name="s"><testcase classname="c" name="t"/></testsuite>'
REFUSED = {
    "is empty": lambda: b"",
    "is empty.": lambda: b" \n",
    "is truncated": lambda: GOOD[:-12],
    "is truncated at": lambda: GOOD[:35],
    "is not JUnit: its root is <coverage>": lambda: b"<coverage/>",
    "is not well-formed XML": lambda: b'{"tests": 1}',
    "line 1, column 66": lambda: GOOD + GOOD,
    "has a DOCTYPE": lambda: b'<!DOCTYPE t [<!ENTITY a "b">]>' + GOOD,
    "nests elements": lambda: b"<testsuite>" * 100_000,
    "has a tag of over": lambda: b'<testsuite name="' + b"x" * 2 * LARGEST_TAG,
    "has a test name of over": lambda: GOOD.replace(b'"t"', b'"%s"' % (b"x" * LONGEST_NAME)),
    "Save it as UTF-8": lambda: b'<?xml version="1.0" encoding="no-such"?>' + GOOD,
    "holds no test cases": lambda: b"<testsuites/>",
}


def refusal(tmp_path, path, name="new"):
    (tmp_path / "good.xml").write_bytes(GOOD)
    with pytest.raises(InputError) as raised:
        import_junit([("old", tmp_path / "good.xml"), (name, path)], tmp_path / "reports")
    assert not (tmp_path / "reports").exists()
    return str(raised.value)


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_file_is_named_with_its_cause(tmp_path, cause):
    (tmp_path / "bad.xml").write_bytes(REFUSED[cause]())
    message = refusal(tmp_path, tmp_path / "bad.xml")
    assert "bad.xml" in message
    assert cause in message


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.xml").open("wb") as file:
        file.truncate(LARGEST_FILE + 1)
    assert "huge.xml is larger than 1 GiB" in refusal(tmp_path, tmp_path / "huge.xml")


def test_bad_paths_and_names(tmp_path):
    (tmp_path / "empty").mkdir()
    assert "does not exist" in refusal(tmp_path, tmp_path / "nowhere.xml")
    assert "holds no .xml file" in refusal(tmp_path, tmp_path / "empty")
    assert "is a path" in refusal(tmp_path, tmp_path / "good.xml", name="../up")


def test_folders_patterns_and_repeated_names(tmp_path):
    folder = tmp_path / "results[1]"
    (folder / "deep").mkdir(parents=True)
    (folder / "TEST-a.xml").write_bytes(GOOD)
    (folder / "deep" / "b.XML").write_bytes(GOOD.replace(b'"t"', b'"u"'))
    (folder / "nothing-collected.xml").write_bytes(b"<testsuites/>")
    (folder / "._TEST-a.xml").write_bytes(b"\0")
    (folder / "log.txt").write_text("not XML")
    sources = [
        ("folder", folder),
        ("pattern", tmp_path / "*" / "TEST-*.xml"),
        ("twice", folder / "TEST-a.xml"),
        ("twice", folder / "deep"),
    ]
    table = import_junit(sources, tmp_path / "reports")
    run = find_run(tmp_path / "reports", "latest")
    assert run.read_info().finished
    assert run.cell("twice").junit.read_text().count("<testcase ") == 2
    counts = {column.name: column.counts["pass"] for column in table.columns}
    assert counts == {"folder": 2, "pattern": 1, "twice": 2}
