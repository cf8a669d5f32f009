"""What a CANN on disk really exports. Its libraries are read, and never loaded."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from elftools.common.exceptions import ELFError

from opmatrix.inspection.elf import read_library
from opmatrix.inspection.facts import CannCheck
from opmatrix.inspection.stubs import ATB, WORKSPACE, Needs


def check_symbols(needs: Needs, version: str, libraries: dict[str, Path]) -> CannCheck:
    linked = needs.libraries - {ATB}
    missing = needs.cann_symbols - _exported(linked, libraries)
    if missing:
        # A library can also be reached through a path of its own, which is not followed here.
        missing -= _exported(libraries, libraries)
    return CannCheck(
        version,
        missing_libraries=sorted(linked - libraries.keys()),
        missing_symbols=sorted(missing),
        missing_atb_symbols=sorted(
            needs.atb_symbols - _exported([ATB], libraries) if ATB in libraries else ()
        ),
    )


def exported_kernels(libraries: dict[str, Path]) -> set[str]:
    """From the libraries in which torch_npu looks. A kernel is two functions."""
    searched = [
        name
        for name, path in libraries.items()
        if path.name.startswith(("libopapi", "libaclnn_", "libcust_opapi"))
    ]
    names = _exported(searched, libraries)
    return {name for name in names if name.startswith("aclnn") and name + WORKSPACE in names}


def _exported(roots: Iterable[str], libraries: dict[str, Path]) -> set[str]:
    """By these libraries and by those that they need."""
    names: set[str] = set()
    waiting, seen = set(roots), set[str]()
    while waiting := (waiting & libraries.keys()) - seen:
        seen.add(name := waiting.pop())
        # The loader could not use such a file either.
        with suppress(ELFError, OSError):
            library = read_library(libraries[name])
            names |= library.exported
            waiting.update(library.needed)
    return names
