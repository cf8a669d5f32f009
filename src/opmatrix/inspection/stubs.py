"""The empty CANN libraries on which a real torch_npu imports."""

import mmap
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from opmatrix.inspection.elf import read_library, stub_library

ATB, OPAPI = "libatb.so", "libopapi.so"
WORKSPACE = "GetWorkspaceSize"
# It loads after libascendcl.so, so a runtime that is put there wins over these stubs.
_CATCH_ALL = "libgraph.so"
_CANN_SYMBOL = re.compile(r"acl|Hccl|Msprof|rt[A-Z]")
_ATB_SYMBOL = re.compile(r"_ZNK?3atb")


@dataclass(frozen=True)
class Needs:
    """What a torch_npu must find outside itself and torch, in order to load."""

    machine: str
    libraries: set[str]
    cann_symbols: set[str]
    atb_symbols: set[str]


def read_needs(site_packages: Path) -> Needs:
    package = site_packages / "torch_npu"
    libraries = [read_library(path) for path in [*package.glob("_C*.so"), *package.glob("lib/*.so")]]
    if not libraries:
        raise FileNotFoundError(f"{package} holds no compiled library")
    shipped = {path.name for folder in (package, site_packages / "torch") for path in folder.glob("lib/*.so")}
    shipped.update(path.name for path in site_packages.glob("torch*.libs/*"))
    undefined = (
        set()
        .union(*(each.undefined for each in libraries))
        .difference(*(each.exported for each in libraries))
    )
    # The system's libraries carry a version after `.so`, and CANN's do not.
    needed = {name for each in libraries for name in each.needed if name.endswith(".so")}
    return Needs(
        machine=libraries[0].machine,
        libraries={name for name in needed - shipped if not name.startswith(("libtorch", "libc10"))},
        cann_symbols=set(filter(_CANN_SYMBOL.match, undefined)),
        atb_symbols=set(filter(_ATB_SYMBOL.match, undefined)),
    )


def kernel_names(site_packages: Path) -> set[str]:
    """Every aclnn kernel that the wheel can ask for."""
    names = set()
    for path in site_packages.glob("torch_npu/lib/*.so"):
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            names.update(re.findall(rb"(aclnn\w+)%b\0" % WORKSPACE.encode(), content))
    # A name can follow a fragment of another, with no NUL between them.
    return {name[name.rindex(b"aclnn") :].decode() for name in names}


def write_stubs(
    site_packages: Path,
    folder: Path,
    *,
    provided: Collection[str] = (),
    extra: Mapping[str, Collection[str]] | None = None,
) -> None:
    """Leaves out the `provided` file names. `extra` adds functions, by library."""
    needs = read_needs(site_packages)
    # libopapi.so is not linked to, but opened at import.
    functions: dict[str, set[str]] = {name: set() for name in (*needs.libraries, OPAPI)}
    functions |= {_CATCH_ALL: needs.cann_symbols, ATB: needs.atb_symbols}
    for library, names in (extra or {}).items():
        functions[library] = {*functions.get(library, ()), *names}
    folder.mkdir(parents=True, exist_ok=True)
    for library in functions.keys() - set(provided):
        (folder / library).write_bytes(stub_library(library, sorted(functions[library]), needs.machine))
