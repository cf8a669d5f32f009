"""Installs a CANN version into a prefix of its own, once, and leaves the rest of the host as it was."""

import os
import re
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from opmatrix.errors import BrokenCellError
from opmatrix.hashing import digest
from opmatrix.plan.matrix import Matrix
from opmatrix.plan.versions import is_url
from opmatrix.processes import describe_exit, run_tied
from opmatrix.provision.cann import host
from opmatrix.provision.cann.find import find_existing, our_installs, our_prefixes, source_of
from opmatrix.provision.cann.layout import Install, installs_under, is_same_version
from opmatrix.provision.cann.packages import Installer, installers_for
from opmatrix.provision.cann.record import record_set_aside
from opmatrix.provision.cann.variables import with_cann, without_cann
from opmatrix.provision.wheels import content_hash

# An estimate of the room that a package takes while it is unpacked and installed, in multiples of its file.
UNPACKED = 5
_LONGEST_INSTALL = 2 * 3600
# Huawei's own image builds send it.
_HEADERS = {"Referer": "https://www.hiascend.com/"}


def ensure_cann(
    version: str,
    matrix: Matrix,
    environ: Mapping[str, str],
    *,
    say: Callable[[str], None],
    log: Callable[[str], None],
) -> Install:
    if existing := find_existing(version, matrix, environ):
        return existing
    job = plan_install(version, matrix, environ)
    if done := job.finished():
        return done
    job.check_allowed()
    job.prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{job.prefix}.lock"):
        return job.finished() or job.carry_out(say, log)


def cann_on_disk(version: str, matrix: Matrix, environ: Mapping[str, str]) -> Install | None:
    """For a reader that must not install anything, and can do without."""
    try:
        if source_of(version, matrix).installers:
            return plan_install(version, matrix, environ).finished()
        ours = (each for each in our_installs(matrix) if is_same_version(each.version, version))
        return find_existing(version, matrix, environ) or next(ours, None)
    except BrokenCellError:
        return None


def plan_install(version: str, matrix: Matrix, environ: Mapping[str, str]) -> "Installation":
    source = source_of(version, matrix)
    if not source.installers and not our_installs(matrix):
        _require_licence(version, matrix)  # Before the SoC is asked for: this is what a newcomer must read.
    installers = installers_for(version, matrix, environ)
    # A release candidate is rebuilt under one name. The server that a release came from makes no difference.
    contents = [
        [each.name, each.sha256 or (each.source if source.installers else "")]
        if is_url(each.source)
        else [each.name, content_hash(Path(each.source), matrix.cache), each.sha256]
        for each in installers
    ]
    prefix = our_prefixes(matrix) / f"{version}-{digest(contents)[:8]}"
    return Installation(version, installers, prefix, matrix, environ)


def _require_licence(version: str, matrix: Matrix) -> None:
    if not matrix.config.accept_cann_licence:
        raise BrokenCellError(
            f"CANN {version} is not installed, and installing it means accepting Huawei's licence. Read it, then set "
            f"accept_cann_licence = true at the top of {matrix.path.name}. "
            f'Or name an existing install as `path` under [cann."{version}"].'
        )


@dataclass
class Installation:
    version: str
    installers: list[Installer]
    prefix: Path
    matrix: Matrix
    environ: Mapping[str, str]

    def finished(self) -> Install | None:
        # Written last, with the prefix: CANN's scripts do not survive a move.
        ready = self.prefix / "ready"
        return self._installed() if ready.exists() and ready.read_text() == str(self.prefix) else None

    def _installed(self) -> Install | None:
        return next(
            (i for i in installs_under(self.prefix) if is_same_version(i.version, self.version)), None
        )

    def check_allowed(self) -> None:
        _require_licence(self.version, self.matrix)
        if stray := re.search(r"[^A-Za-z0-9./_-]|\.\.\.", str(self.prefix)):
            raise BrokenCellError(
                f"Huawei's installer refuses {stray[0]!r} in the path {self.prefix.parent}. "
                "Set `cann_prefix` to a folder whose path has only letters, digits, dots, dashes and underscores."
            )

    def carry_out(self, say: Callable[[str], None], log: Callable[[str], None]) -> Install:
        from opmatrix.provision.download import require_space  # Slow to import, and seldom needed.

        downloads, scratch = Path(f"{self.prefix}.downloads"), Path(f"{self.prefix}.scratch")
        for leftover in (self.prefix, scratch):
            remove_tree(leftover)
        files = [self._fetch(installer, downloads, say) for installer in self.installers]
        needed = UNPACKED * sum(file.stat().st_size for file in files)
        require_space(self.prefix.parent, needed, f"Installing CANN {self.version}")
        lock = Path(self.environ.get("OPMATRIX_LOCKS", "/tmp"), f"opmatrix-cann-{os.geteuid()}.lock")
        try:
            for folder in (self.prefix, scratch):
                folder.mkdir()
                folder.chmod(0o755)
            with record_set_aside(host.install_record(), lock, self.prefix.parent):
                for installer, file in zip(self.installers, files, strict=True):
                    say(f"Installing {installer.name} in {self.prefix}. This takes some minutes.")
                    log(f"{installer.name} has SHA-256 {content_hash(file, self.matrix.cache)}\n")
                    self._run(installer, file, scratch, log)
                    install = self._require_installed(installer)
            (self.prefix / "ready").write_text(str(self.prefix))
        except BaseException as error:
            remove_tree(self.prefix)
            if isinstance(error, OSError):
                raise BrokenCellError(f"CANN {self.version} could not be installed: {error}") from None
            raise
        finally:
            remove_tree(scratch)
        remove_tree(downloads)
        return install

    def _fetch(self, installer: Installer, downloads: Path, say: Callable[[str], None]) -> Path:
        from opmatrix.provision.download import Download

        file = downloads / installer.name if is_url(installer.source) else Path(installer.source)
        if is_url(installer.source):
            downloads.mkdir(exist_ok=True)
            Download(installer.source, file, self.environ, say, _HEADERS, room=UNPACKED + 1).refresh()
        if installer.sha256 and (found := content_hash(file, self.matrix.cache)) != installer.sha256:
            if is_url(installer.source):
                file.unlink()
            raise BrokenCellError(
                f"{installer.name} has SHA-256 {found}, not {installer.sha256}, so it was not run. "
                "Check its source and its hash."
            )
        return file

    def _run(self, installer: Installer, file: Path, scratch: Path, log: Callable[[str], None]) -> None:
        # Its logs, its temporary files and anything that it has pip install land in the scratch folder.
        private = {"HOME": str(scratch), "TMPDIR": str(scratch)}
        variables = without_cann(self.environ) | private
        if installer.role == "NNAL":
            variables = with_cann(self._require_installed(installer), variables, private)
        # --quiet is what accepts the licence.
        command = ["/bin/bash", str(file), "--quiet", "--install", f"--install-path={self.prefix}"]
        code, output = run_tied(command, variables, cwd=scratch, timeout=_LONGEST_INSTALL)
        log(output)
        if code:
            rule = " As root, it wants every folder above `cann_prefix` to be root's, with mode 755."
            raise BrokenCellError(
                f"{installer.name} {describe_exit(code)}: {' '.join(output.split())[-400:].rstrip('.')}. "
                f"logs/install.log has it all.{'' if os.geteuid() else rule}"
            )

    def _require_installed(self, installer: Installer) -> Install:
        if install := self._installed():
            return install
        found = ", ".join(f"CANN {each.version}" for each in installs_under(self.prefix)) or "no toolkit"
        raise BrokenCellError(
            f"The cell names CANN {self.version}, but {installer.name} installed {found}. Correct one of the two."
        )


def remove_tree(folder: Path) -> None:
    """Huawei's installers leave folders that even their owner may not write to."""
    for parent, children, _ in os.walk(folder):
        for child in (Path(parent, name) for name in (".", *children)):
            if not child.is_symlink():
                child.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)
