"""The installer, against small empty wheels on a loopback index. Real torch is in test_end_to_end.py."""

import hashlib
import os
import subprocess
import sys
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from helpers import Project
from opmatrix.errors import BrokenCellError
from opmatrix.plan.matrix import load_matrix
from opmatrix.provision.index import installer_settings
from opmatrix.provision.stack import provision

CELL = '[[cell]]\ntorch = "2.7.1"\ntorch_npu = "2.7.1.post2"\ncann = "8.5.0"\n'
TOOLS = ["numpy 1.26.4", "numpy 2.3.0", "setuptools 80", "setuptools 82"]
TOOLS += ["pytest 9", "expecttest 1", "pyyaml 6", "packaging 25", "scipy 1"]


def write_wheel(folder, name, version, code="", requires=()):
    folder.mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
    files = {
        f"{name}/__init__.py": code,
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{file},,{len(text)}\n" for file, text in files.items())
    path = folder / f"{name}-{version}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        for file, text in files.items():
            wheel.writestr(file, text)
    return path


def write_stack(place):
    for tool in TOOLS:
        write_wheel(place(tool.split()[0]), *tool.split())
    write_wheel(place("torch"), "torch", "2.7.1", requires=["scipy"])
    write_wheel(place("torch-npu"), "torch_npu", "2.7.1.post2", requires=["torch==2.7.1+cpu"])


class Lab:
    def __init__(self, path, url, requests):
        self.path, self.url, self.requests, self.said = path, url, requests, []
        (path / "pip.conf").write_text(f"[global]\nindex-url = {url}/simple\n")
        outer = {name: value for name, value in os.environ.items() if not name.startswith(("PIP_", "UV_"))}
        self.environ = outer | {
            "PIP_CONFIG_FILE": str(path / "pip.conf"),
            "XDG_CONFIG_DIRS": str(path),
            "UV_CACHE_DIR": str(path / "uv"),
            "UV_NO_CONFIG": "1",
            "OPMATRIX_CACHE": str(path / "cache"),
        }

    def install(self, text):
        (self.path / "matrix.toml").write_text(f'device = "cpu"\n{text}')
        matrix = load_matrix(self.path / "matrix.toml")
        return provision(matrix.cells[0], matrix, self.environ, say=self.said.append, log=print)


@pytest.fixture
def lab(tmp_path, monkeypatch):
    requests = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    monkeypatch.setenv("OPMATRIX_CACHE", str(tmp_path / "cache"))
    write_stack(lambda name: tmp_path / "site" / "simple" / name)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "site")) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield Lab(tmp_path, f"http://127.0.0.1:{server.server_port}", requests)
        server.shutdown()


def torch_source(stack):
    return next(Path(stack.python).parent.parent.glob("lib/*/site-packages/torch/__init__.py")).read_text()


def test_pips_mirror_serves_it_all_and_the_wheel_traps_are_avoided(lab):
    packages = lab.install(CELL).info.packages
    assert {name: packages[name] for name in ("torch", "torch-npu", "numpy", "setuptools", "pyyaml")} == {
        "torch": "2.7.1", "torch-npu": "2.7.1.post2", "numpy": "1.26.4", "setuptools": "80", "pyyaml": "6",
    }  # fmt: skip
    assert any("torch_index" in sentence for sentence in lab.said) == (os.uname().machine == "x86_64")


def test_an_environment_is_reused_until_its_requirements_change_and_never_when_half_built(lab):
    first = lab.install(CELL)
    marker = Path(first.python).with_name("marker")
    marker.touch()
    lab.requests.clear()
    assert (lab.install(CELL.replace("8.5.0", "9.0.0")).python, marker.exists(), lab.requests) == (
        first.python,
        True,
        [],
    )
    assert lab.install(CELL + 'packages = ["numpy>=2"]').info.packages["numpy"] == "2.3.0"
    (marker.parents[2] / "ready.json").unlink()
    assert (lab.install(CELL).python, marker.exists()) == (first.python, False)


def test_a_wheelhouse_needs_no_network_and_a_rebuilt_wheel_is_noticed(lab):
    write_stack(lambda _: lab.path / "wheels")
    first = lab.install('wheelhouse = "wheels"\n' + CELL)
    write_wheel(lab.path / "wheels", "torch", "2.7.1", "rebuilt = True")
    second = lab.install('wheelhouse = "wheels"\n' + CELL)
    assert (torch_source(second), lab.requests, lab.said) == ("rebuilt = True", [], [])
    assert first.identity() != second.identity()


def test_torch_alone_comes_from_the_torch_index(lab):
    write_wheel(lab.path / "site/cpu/torch", "torch", "2.7.1+cpu", requires=["scipy"])
    write_wheel(lab.path / "site/cpu/scipy", "scipy", "7")
    packages = lab.install(f'torch_index = "{lab.url}/cpu"\n' + CELL).info.packages
    assert (packages["torch"], packages["scipy"], lab.said) == ("2.7.1+cpu", "1", [])


def test_a_wheel_url_is_followed_when_it_is_rebuilt_and_checked_against_its_hash(lab):
    for number, code in enumerate(("one = 1", "two = 22")):
        wheel = write_wheel(lab.path / "site", "torch", "2.8.0rc1", code)
        os.utime(wheel, (number * 1000, number * 1000))
        assert torch_source(lab.install(f'[[cell]]\ntorch = "{lab.url}/{wheel.name}"')) == code
    with pytest.raises(BrokenCellError, match=hashlib.sha256(wheel.read_bytes()).hexdigest()):
        lab.install(f'[[cell]]\ntorch = "{lab.url}/{wheel.name}#sha256={"0" * 64}"')


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CELL.replace("post2", "post99"), r"could not be installed: .*post99"),
        (CELL + 'python = "3.99"', "Python 3.99 was not found"),
        ('[[cell]]\nname = "a"\ninterpreter = "/nowhere/python"', "Cannot start /nowhere/python"),
    ],
)
def test_what_cannot_be_installed_names_its_cause(lab, text, cause):
    with pytest.raises(BrokenCellError, match=cause):
        lab.install(text)


def test_an_interpreter_is_never_changed_and_must_be_what_the_cell_says(lab):
    venv = lab.path / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    with zipfile.ZipFile(write_wheel(lab.path, "torch", "2.6.0")) as wheel:
        wheel.extractall(next(venv.glob("lib/*/site-packages")))
    before = sorted(venv.rglob("*"))
    cell = '[[cell]]\nname = "mine"\ninterpreter = "venv"\n'
    stack = lab.install(cell)
    assert (stack.info.torch, sorted(venv.rglob("*"))) == ("2.6.0", before)
    assert (stack.private_path[1] / "pytest").is_dir()
    with pytest.raises(BrokenCellError, match=r"names torch 2\.7\.1, but torch 2\.6\.0 is installed"):
        lab.install(cell + 'torch = "2.7.1"')


def test_a_password_in_the_index_url_stays_out_of_the_run(lab):
    (lab.path / "pip.conf").write_text(
        f"[global]\nindex-url = {lab.url.replace('//', '//me:s3cr3t-word@')}/none\n"
    )
    project = Project(
        lab.path,
        f'suites = ["pip.conf"]\ntorch_index = "{lab.url}/x?token=t0ken-word"\n[[cell]]\ntorch = "1.0"',
    )
    project.environ = lab.environ
    output = project.run("run", code=3)
    stored = b"".join(path.read_bytes() for path in (lab.path / "reports").rglob("*") if path.is_file())
    assert b"could not be installed" in stored
    assert b"-word" not in stored + output.encode()


def test_pips_settings_are_translated_and_uvs_own_win(tmp_path):
    (tmp_path / "pip.conf").write_text(
        "[global]\nindex-url = http://a/\nproxy = http://p:1\ncert = /c.pem\n"
        "[install]\ntrusted-host =\n  a\n  b\nno_index = yes\n"
    )
    environ = {"PIP_CONFIG_FILE": str(tmp_path / "pip.conf"), "XDG_CONFIG_DIRS": str(tmp_path)}
    variables, options = installer_settings(environ | {"PIP_INDEX_URL": "http://b/"}, "")
    expected = {
        "UV_DEFAULT_INDEX": "http://b/",
        "HTTPS_PROXY": "http://p:1",
        "SSL_CERT_FILE": "/c.pem",
        "UV_INSECURE_HOST": "a b",
    }
    assert (expected.items() <= variables.items(), options) == (True, ["--no-index"])
    assert "UV_DEFAULT_INDEX" not in installer_settings(environ | {"UV_INDEX_URL": "http://c/"}, "")[0]
