"""Inspects one cell. Each costly step is remembered under a key of all that it depends on."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec
from filelock import FileLock

from opmatrix.hashing import digest, file_sha256
from opmatrix.inspection.changes import mismatch
from opmatrix.inspection.facts import FILE, CannCheck, Facts, Launch, Shortfall, Wheel
from opmatrix.inspection.probe import probe
from opmatrix.inspection.summary import summarise
from opmatrix.plan.matrix import Matrix
from opmatrix.plan.suites import operator_files
from opmatrix.provision.cann.find import callers_install
from opmatrix.provision.cann.install import cann_on_disk
from opmatrix.provision.cann.layout import Install, matches_in
from opmatrix.provision.private_path import package_folder
from opmatrix.provision.stack import Stack
from opmatrix.redact import Redactor
from opmatrix.store.folder import CellFolder, write_atomically

T = TypeVar("T")


class _StoppedError(Exception):
    """The inspection went wrong, which says nothing about the stack."""


def inspect_cell(stack: Stack, matrix: Matrix, *, dry_run: bool) -> Facts:
    """Never raises. Without `dry_run`, one is used only if it is remembered."""
    facts = Facts()
    try:
        _Inspection(stack, matrix, dry_run).fill(facts)
    except _StoppedError as error:
        facts.failure = str(error)
    except Exception as error:
        facts.failure = f"{type(error).__name__}: {error}"
    return facts


def store_facts(facts: Facts, folder: CellFolder, redactor: Redactor) -> dict[str, Any]:
    """Returns the summary for cell.json."""
    facts.failure = redactor.text(facts.failure)
    for launch in facts.launches or ():
        launch.error = launch.error and redactor.text(launch.error)
    write_atomically(folder.path / FILE, msgspec.json.encode(facts))
    return summarise(facts)


@dataclass
class _Inspection:
    stack: Stack
    matrix: Matrix
    dry_run: bool

    def fill(self, facts: Facts) -> None:
        key = digest([self._own_code(), self.stack.info.wheels, self._library.stat().st_size])
        self._folder = self.matrix.cache / "inspection" / key
        self._folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self._folder.with_suffix(".lock")):
            self._read_wheel(facts)
            if facts.launches and (modes := self.stack.cell.modes):
                facts.launches = [launch for launch in facts.launches if launch.mode in modes]
            if not facts.wheel.error and (install := self._cann()):
                facts.cann = self._check_cann(install, facts.launches)

    @cached_property
    def _site_packages(self) -> Path:
        if not (folder := self.stack.inventory and self.stack.inventory.folder_of("torch_npu")):
            raise _StoppedError("torch_npu is not installed from a wheel")
        return folder

    @property
    def _library(self) -> Path:
        return self._site_packages / "torch_npu/lib/libtorch_npu.so"

    @cached_property
    def _files(self) -> list[str]:
        return operator_files(self.stack.cell.suites)

    @staticmethod
    def _own_code() -> list[str]:
        in_cell = package_folder("opmatrix_cell")
        files = [
            *Path(__file__).parent.glob("*.py"),
            *in_cell.glob("inspection/*.py"),
            in_cell / "tracing.py",
        ]
        return sorted(map(file_sha256, files))

    def _recall(self, name: str, kind: type[T]) -> T | None:
        try:
            return msgspec.json.decode((self._folder / name).read_bytes(), type=kind)
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def _remember(self, name: str, value: T) -> T:
        write_atomically(self._folder / name, msgspec.json.encode(value))
        return value

    def _read_wheel(self, facts: Facts) -> None:
        launches_file = f"launches-{self.stack.info.suite}.json"
        wheel, facts.launches = self._recall("wheel.json", Wheel), self._recall(launches_file, list[Launch])
        lacks_dry_run = self.dry_run and self._files and facts.launches is None
        if wheel and (wheel.error or not lacks_dry_run):
            facts.wheel = wheel
            return
        answer = probe(
            self.stack, self._site_packages, self.matrix.cache, self._files if lacks_dry_run else []
        )
        if answer.wheel.error and not mismatch(answer.wheel.error):
            raise _StoppedError(f"torch_npu could not be imported on stub libraries: {answer.wheel.error}")
        facts.wheel = self._remember("wheel.json", answer.wheel)
        if answer.failure:
            facts.failure = f"the dry run stopped: {answer.failure}"
        elif lacks_dry_run and answer.launches is not None:
            facts.launches = self._remember(launches_file, answer.launches)

    def _cann(self) -> Install | None:
        cell = self.stack.cell
        if cell.cann and not self.stack.cann:
            return cann_on_disk(cell.cann, self.matrix, os.environ)
        return self.stack.cann or callers_install(self.stack.environ)

    def _check_cann(self, install: Install, launches: list[Launch] | None) -> CannCheck:
        libraries = _libraries_of(install)
        stamps = [(str(path), (stat := path.stat()).st_size, stat.st_mtime_ns) for path in libraries.values()]
        name = f"cann-{digest([install.version, stamps, launches])}.json"
        if known := self._recall(name, CannCheck):
            return known
        # Slow to import, and a warm run reads no library.
        from opmatrix.inspection.exports import check_symbols, exported_kernels
        from opmatrix.inspection.stubs import read_needs

        check = check_symbols(read_needs(self._site_packages), install.version, libraries)
        if launches and not (check.missing_libraries or check.missing_symbols):
            exported = exported_kernels(libraries)
            check.shortfalls = find_shortfalls(
                launches, exported, lambda ops: self._rehearse(ops, exported, install.version)
            )
        return self._remember(name, check)

    def _rehearse(self, ops: set[str], kernels: set[str], cann: str) -> list[Launch]:
        cache = self.matrix.cache
        answer = probe(
            self.stack, self._site_packages, cache, self._files, ops=ops, kernels=kernels, cann=cann
        )
        if answer.launches is None:
            raise _StoppedError(
                f"the dry run for CANN {cann} stopped: {answer.failure or answer.wheel.error}"
            )
        return answer.launches


def find_shortfalls(
    launches: list[Launch], exported: set[str], rehearse: Callable[[set[str]], list[Launch]]
) -> list[Shortfall]:
    """A missing kernel is not always fatal, so those operators are run again with only what this CANN has."""
    lacking = {
        (each.op, each.mode): (each, missing)
        for each in launches
        if (
            missing := [
                kernel for kernel in each.kernels if kernel.startswith("aclnn") and kernel not in exported
            ]
        )
    }
    shortfalls = []
    for there in rehearse({op for op, _ in lacking}) if lacking else ():
        if (there.op, there.mode) in lacking:
            ideal, missing = lacking[there.op, there.mode]
            if outcome := _outcome(ideal, there):
                shortfalls.append(Shortfall(there.op, there.mode, missing, outcome))
    return shortfalls


def _outcome(ideal: Launch, there: Launch) -> Literal["raises", "cpu", "legacy"] | None:
    """None where torch_npu makes do with other aclnn kernels."""
    if "not in libopapi" in there.error or (there.error and not ideal.error):
        return "raises"
    detours = {kernel.partition(":")[0] for kernel in set(there.kernels) - set(ideal.kernels)}
    return "cpu" if "cpu" in detours else "legacy" if "legacy" in detours else None


def _libraries_of(install: Install) -> dict[str, Path]:
    """By the name under which each is linked to. devlib is left out: it holds Huawei's own stubs."""
    paths = [*matches_in(install.home, "lib64/plugin/*/*.so*"), *matches_in(install.home, "lib64/*.so*")]
    # The builds for the two C++ ABIs export the same functions.
    paths += matches_in(install.atb, "atb/cxx_abi_*/lib/*.so") if install.atb else []
    libraries = {path.name: path for path in paths}
    libraries |= {str(path): path for path in matches_in(install.home, "opp/vendors/*/op_api/lib/*.so")}
    return {name: path for name, path in libraries.items() if path.is_file()}
