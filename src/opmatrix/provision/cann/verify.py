"""Checks that the CANN which a worker loaded is the cell's."""

from pathlib import Path

from opmatrix.errors import BrokenCellError
from opmatrix.plan.versions import CannVersion
from opmatrix.provision.cann.layout import Install, install_holding, matches_in
from opmatrix_cell.records import Loaded

# No CANN takes these from elsewhere, as it does the driver's libraries and custom operators.
_CORE = (
    "libascendcl",
    "libacl_",
    "libopapi",
    "libaclnn_",
    "libnnopbase",
    "libruntime.",
    "libge_",
    "libhccl.",
)
_REMEDY = "Check the cell's `env`, LD_PRELOAD and /etc/ld.so.conf.d for another CANN."


def verify_loaded(install: Install, loaded: Loaded) -> None:
    sources = (
        # torch_npu reads whichever package's version file it meets last, and two packages may be mixed.
        ("version files name", loaded.cann_files, "operators"),
        ("runtime reports", loaded.cann_runtime, "runtime"),
    )
    for how, found, component in sources:
        if found != install.components.get(component) and _contradicts(found, install.version):
            raise BrokenCellError(
                f"The cell has CANN {install.version}, but the loaded {how} CANN {found}. {_REMEDY}"
            )
    for library in map(Path, loaded.cann_libraries):
        if stranger := _foreign_origin(library, install):
            raise BrokenCellError(
                f"The cell has CANN {install.version} in {install.home}, "
                f"but {library.name} was loaded from {stranger}. {_REMEDY}"
            )


def _contradicts(found: str, declared: str) -> bool:
    """An inner number, such as 8.2.0.2.220 or 7.7.T20.0.B210, names no release and is unknown."""
    try:
        keys = [CannVersion.parse(version).key for version in (found, declared)]
    except ValueError:
        return False
    # A beta's runtime names the coming release, and a test build (9.0.T2) shares only its minor version with it.
    depth = 2 if ".T" in f"{found}{declared}".upper() else 5
    return ".B" not in found and keys[0][:depth] != keys[1][:depth]


def _foreign_origin(library: Path, install: Install) -> str:
    if library.is_relative_to(install.home):
        return ""
    if owner := install_holding(library.parent):
        return "" if owner == install else f"CANN {owner.version} in {owner.home}"
    if "/nnal/atb/" in str(library):
        return str(library.parent) if install.atb and not library.is_relative_to(install.atb) else ""
    if not library.name.startswith(_CORE):
        return ""
    linked_from_home = any(own.resolve() == library for own in matches_in(install.home, "lib64/*.so*"))
    return "" if linked_from_home else str(library.parent)
