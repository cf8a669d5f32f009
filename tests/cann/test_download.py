import os
import random
import shutil
import subprocess
from types import SimpleNamespace

import pytest
from cann.server import serve

from opmatrix.errors import BrokenCellError
from opmatrix.provision import download
from opmatrix.provision.download import Download

CONTENT = random.Random(0).randbytes(300_000)


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(download, "time", SimpleNamespace(sleep=lambda _: None, monotonic=lambda: 0))


@pytest.fixture
def server():
    with serve() as server:
        server.files["/a.run"] = CONTENT
        yield server


def fetch(server, folder, **variables):
    Download(f"{server.url}/a.run", folder / "a.run", {"PIP_CONFIG_FILE": os.devnull, **variables}).refresh()
    return (folder / "a.run").read_bytes()


def test_a_cut_download_carries_on_where_it_stopped(server, tmp_path):
    server.cuts = [1000, 2000, 3000, 200_000]
    assert fetch(server, tmp_path) == CONTENT
    ranges = [asked for _, asked in server.requests]
    assert ranges == [None, "bytes=1000-", "bytes=2000-", "bytes=3000-", "bytes=200000-"]


@pytest.mark.parametrize("meanwhile", ["nothing", "replaced", "no ranges", "all had arrived"])
def test_the_next_run_resumes_only_what_is_still_the_same_file(server, tmp_path, meanwhile):
    server.cuts = [1000] * 4
    with pytest.raises(BrokenCellError, match="The next run carries on from there"):
        fetch(server, tmp_path)
    assert not (tmp_path / "a.run").exists()
    if meanwhile == "replaced":
        server.files["/a.run"] = CONTENT[::-1]
    elif meanwhile == "all had arrived":
        (tmp_path / "a.run.part").write_bytes(CONTENT)
    server.resumes = meanwhile != "no ranges"
    assert fetch(server, tmp_path) == server.files["/a.run"]
    assert server.requests[4][1]


def test_a_missing_file_is_asked_for_once(server, tmp_path):
    server.files.clear()
    with pytest.raises(BrokenCellError, match=r"Cannot download a\.run: .*404"):
        fetch(server, tmp_path)
    assert len(server.requests) == 1


def test_a_file_that_cannot_fit_is_refused_before_its_first_byte(server, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(BrokenCellError, match="are free"):
        fetch(server, tmp_path)
    assert not (tmp_path / "a.run.part").exists()


def test_pips_proxy_is_used_unless_the_host_is_exempt(server, tmp_path):
    with serve() as proxy:
        proxy.files["/a.run"] = b"through the proxy"
        assert fetch(server, tmp_path, PIP_PROXY=proxy.url) == b"through the proxy"
        assert proxy.requests == [(f"{server.url}/a.run", None)]
        assert fetch(server, tmp_path, PIP_PROXY=proxy.url, no_proxy="127.0.0.1") == CONTENT


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_pips_certificate_is_trusted_and_no_other(tmp_path):
    pem = tmp_path / "own.pem"
    options = (
        "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=own -addext subjectAltName=IP:127.0.0.1"
    )
    made = subprocess.run(["openssl", "req", "-x509", *options.split(), "-keyout", "-"], capture_output=True)
    pem.write_bytes(made.stdout)
    with serve(pem) as server:
        server.files["/a.run"] = CONTENT
        with pytest.raises(BrokenCellError, match="CERTIFICATE_VERIFY_FAILED"):
            fetch(server, tmp_path)
        assert fetch(server, tmp_path, PIP_CERT=str(pem)) == CONTENT
