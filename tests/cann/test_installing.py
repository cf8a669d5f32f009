"""Stand-in installers, served from loopback. They write only below the test's folder."""

import hashlib
import platform
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from cann.bench import write_npu_smi
from cann.layout import write_cann
from cann.server import serve

from helpers import REPOSITORY
from opmatrix.errors import BrokenCellError
from opmatrix.provision.cann import host
from opmatrix.provision.cann.find import available_cann_versions
from opmatrix.provision.cann.install import ensure_cann
from opmatrix.provision.cann.packages import file_names

ACCEPTED = "accept_cann_licence = true"
THEIR_RECORD = "Install_Path=/their/Ascend\n"
STEPS = (
    "write_cann(prefix, version, operators=False)",
    "write_operators(prefix, version)",
    "assert os.environ['ASCEND_HOME_PATH'].startswith(prefix); write_atb(prefix, version)",
)


class Site:
    def __init__(self, bench, server):
        self.bench, self.server, self.said, self.log = bench, server, [], []
        self.record, self.calls = host.install_record(), bench.path / "calls"
        assert self.record.is_relative_to(bench.path)
        self.record.parent.mkdir(parents=True)
        self.record.write_text(THEIR_RECORD)
        bench.environ["PATH"] = write_npu_smi(bench.path / "bin")

    def publish(self, version, installs=None, last_line=""):
        """Returns the installers by name."""
        installers = {}
        for name, step in zip(file_names(version, "910b", platform.machine()), STEPS, strict=True):
            code = f"import os; from cann.layout import *; prefix, version = '$prefix', '{installs or version}'; {step}"
            installers[name] = f"""
                [ "$1 $2" = "--quiet --install" ] || exit 9
                prefix=${{3#--install-path=}}
                if grep -qsv "$prefix" {self.record}; then echo "another prefix is recorded"; exit 8; fi
                echo {name} >> {self.calls}
                echo "Install_Path=$prefix" | tee {self.record} > {self.record}.20270102
                mkdir -p "$HOME/var/log/ascend_seclog"
                PYTHONPATH={REPOSITORY / "tests"} {sys.executable} -c "{code}" || exit 7
                {last_line}
                """.encode()
        self.server.files |= {f"/CANN {version}/{name}": content for name, content in installers.items()}
        return installers

    def install(self, version, top=ACCEPTED, table=""):
        top += f'\ncann_mirror = "{self.server.url}"'
        self.matrix = self.bench.matrix(top, tables=table and f'[cann."{version}"]\n{table}')
        return self.again(version)

    def again(self, version):
        return ensure_cann(
            version, self.matrix, self.bench.environ, say=self.said.append, log=self.log.append
        )

    @property
    def ran(self):
        return self.calls.read_text().split() if self.calls.exists() else []

    def assert_host_untouched(self):
        files = [
            path for top in (self.bench.system, self.bench.home) for path in top.rglob("*") if path.is_file()
        ]
        assert (files, self.record.read_text()) == ([self.record], THEIR_RECORD)
        assert not (self.bench.home / "var").exists()


@pytest.fixture
def site(bench):
    with serve() as server:
        yield Site(bench, server)


@pytest.mark.parametrize(
    ("version", "home", "operators"),
    [
        ("8.3.RC1", "ascend-toolkit/8.3.RC1", "kernels-910b_8.3.RC1"),
        ("9.0.0", "cann-9.0.0", "910b-ops_9.0.0"),
    ],
)
def test_a_version_is_installed_once_through_a_cut_download(site, version, home, operators):
    names = list(site.publish(version))
    site.server.cuts = [100]
    install = site.install(version)
    assert (install.home, install.has_operators, bool(install.atb)) == (install.prefix / home, True, True)
    assert site.ran == names and operators in names[1]
    assert site.server.requests[1][1] == "bytes=100-"
    assert {line.split()[0] for line in site.said} == {"Downloading", "Installing"}
    site.assert_host_untouched()
    assert not list(install.prefix.parent.glob("*/*.run"))

    site.server.requests.clear()
    assert site.install(version, top="") == install
    assert (site.ran, site.server.requests, available_cann_versions(site.matrix)) == (names, [], [version])


def test_two_cells_that_need_one_version_install_it_once(site):
    names = list(site.publish("9.0.0"))[:2]
    with pytest.raises(BrokenCellError, match="accept_cann_licence = true"):
        site.install("9.0.0", top="")
    assert (site.server.requests, site.ran) == ([], [])
    top = f'{ACCEPTED}\ncann_mirror = "{site.server.url}"'
    site.matrix = site.bench.matrix(top, tables='[cann."9.0.0"]\nnnal = false')
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(site.again, ["9.0.0"] * 2)
    assert (first, first.atb, site.ran) == (second, None, names)


def test_an_existing_install_needs_no_licence_and_no_download(site):
    home = write_cann(site.bench.system / "usr/local/Ascend", "9.0.0")
    assert (site.install("9.0.0", top="").home, site.server.requests) == (home, [])


def test_a_wrong_checksum_is_never_run(site):
    installers = site.publish("9.0.0")
    name = list(installers)[1]
    right = hashlib.sha256(installers[name]).hexdigest()
    with pytest.raises(BrokenCellError, match=f"{name} has SHA-256 {right}, not 0+,"):
        site.install("9.0.0", table=f'sha256 = {{ "{name}" = "{"0" * 64}" }}')
    with pytest.raises(BrokenCellError, match=r"names typo\.run, which is not among its installers"):
        site.install("9.0.0", table=f'sha256 = {{ "typo.run" = "{right}" }}')
    assert site.ran == []
    assert site.install("9.0.0", table=f'sha256 = {{ "{name}" = "{right.upper()}" }}').has_operators


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"last_line": "echo no room for you; exit 1"}, "exited with status 1: no room for you"),
        ({"installs": "9.0.1"}, "names CANN 9.0.0, but .* installed CANN 9.0.1"),
    ],
)
def test_a_failed_install_leaves_the_host_as_it_was(site, fault, message):
    site.publish("9.0.0", **fault)
    with pytest.raises(BrokenCellError, match=message):
        site.install("9.0.0")
    site.assert_host_untouched()
    assert not list(site.matrix.cache.glob("cann/*/cann*"))


def test_local_installers_are_known_by_their_content(site):
    def write(**options):
        for name, content in site.publish("9.0.0", **options).items():
            (folder / name).write_bytes(content)

    (folder := site.bench.path / "files").mkdir()
    (folder / f"Ascend-cann-310p-ops_9.0.0_linux-{platform.machine()}.run").write_text("exit 1")
    write()
    first = site.install("9.0.0", table='installers = "files"\nnnal = false')
    write(last_line="# rebuilt")
    assert site.again("9.0.0").prefix != first.prefix
    assert (len(site.ran), site.server.requests, len(list(folder.iterdir()))) == (4, [], 4)


@pytest.mark.parametrize(
    ("version", "top", "table", "message"),
    [
        ("9.0.0", 'cann_prefix = "my cann"', "", "refuses ' ' in the path"),
        ("9.1.0-beta.1", "", "", "address of a pre-release cannot be derived"),
        ("9.0.0", "", 'installers = "nowhere.run"', "nowhere.run does not exist"),
        ("9.0.0", "", 'installers = "."', "needs one toolkit"),
    ],
)
def test_what_cannot_work_is_refused_before_any_download(site, version, top, table, message):
    with pytest.raises(BrokenCellError, match=message):
        site.install(version, f"{ACCEPTED}\n{top}", table)
    assert site.server.requests == []


def test_too_little_room_stops_it_before_an_installer_runs(site, monkeypatch):
    for name, content in site.publish("9.0.0").items():
        (site.bench.path / name).write_bytes(content)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    with pytest.raises(BrokenCellError, match=r"Installing CANN 9\.0\.0 needs"):
        site.install("9.0.0", table='installers = "."')
    assert site.ran == []


def test_the_record_comes_back_even_if_opmatrix_is_killed(site):
    script = f"""if True:
        import os, pathlib
        from opmatrix.provision.cann.record import record_set_aside
        record = pathlib.Path("{site.record}")
        with record_set_aside(record, pathlib.Path("{site.bench.path}/lock"), pathlib.Path("/ours")):
            record.write_text("Install_Path=/ours/9.0.0")
            os.kill(os.getpid(), 9)
        """
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    deadline = time.monotonic() + 30
    while site.record.with_name(".opmatrix-original").exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    site.assert_host_untouched()


@pytest.mark.parametrize(
    ("name", "soc", "package"),
    [
        ("910B4-1", "910b", "Ascend-cann-kernels-910b"),
        ("910B", "910", "Ascend-cann-kernels-910"),
        ("910ProB", "910", "Ascend-cann-kernels-910"),
        ("Ascend910", "a3", "Atlas-A3-cann-kernels"),
        ("310P3", "310p", "Ascend-cann-kernels-310p"),
    ],
)
def test_the_operator_package_follows_the_chip(tmp_path, name, soc, package):
    path = write_npu_smi(tmp_path, f"| 32768     {name}    | OK    | NA     52     0 / 0 |\n")
    ((chip,), _) = host.ask_npu_smi({"PATH": path})
    assert (chip.soc, file_names("8.2.RC1", soc, "aarch64")[1]) == (
        soc,
        f"{package}_8.2.RC1_linux-aarch64.run",
    )
    assert file_names("8.5.0", "a3", "x86_64")[1] == "Ascend-cann-A3-ops_8.5.0_linux-x86_64.run"
