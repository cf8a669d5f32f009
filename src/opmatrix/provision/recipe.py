"""What goes into a cell's environment. Equal recipes share one."""

import platform
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from opmatrix.hashing import digest
from opmatrix.plan.cells import Cell
from opmatrix.plan.versions import version_of, wheel_name
from opmatrix.provision.inventory import Inventory, installed_in, required_by
from opmatrix.provision.wheels import content_hash, local_wheel

# What the suite needs beside torch. inductor imports setuptools, and torch's own test tools import expecttest.
TEST_TOOLS = ("numpy>=1.24", "pytest>=7.4", "setuptools", "expecttest")
# torch_npu imports these without declaring them; its torchair needs pkg_resources, which left setuptools.
_UNDECLARED = ("pyyaml", "packaging", "setuptools<81")
# CANN imports these inside the process that starts the device, and reports a missing one as error 500001.
CANN_PACKAGES = (
    *("absl-py", "attrs", "cffi", "cython", "decorator", "pathlib2", "protobuf==3.20.*"),
    *("psutil", "pyyaml", "requests", "scipy", "sympy"),
)
# It has a folder of its own: see `cann.companions`.
TRITON_ASCEND = "triton-ascend"


@dataclass(frozen=True)
class Recipe:
    python: str
    torch: str
    torch_npu: str
    others: tuple[str, ...]
    torch_index: str
    wheelhouse: str
    # The hashes of the wheel files that it names, and of those in its wheelhouse.
    contents: tuple[str, ...]

    @property
    def key(self) -> str:
        return digest([self, platform.machine()])

    @property
    def takes_cuda_build(self) -> bool:
        """The usual index carries only the CUDA build for x86-64."""
        from_index = self.torch.startswith("torch==") and "+" not in self.torch
        return from_index and not (self.torch_index or self.wheelhouse) and platform.machine() == "x86_64"


def recipe_for(cell: Cell, cache: Path, environ: Mapping[str, str]) -> Recipe:
    wheels = sorted(Path(cell.wheelhouse).glob("*.whl")) if cell.wheelhouse else []

    def requirement(source: str, project: str = "") -> str:
        if wheel_name(source) and " @ " not in source:
            wheels.append(local_wheel(source, cache, environ))
            return f"{project_of(source)} @ {wheels[-1].as_uri()}"
        return f"{project}=={source}" if project and source else source

    chosen_by_user = {project_of(package) for package in cell.packages}
    ours = [tool for tool in _our_choices(cell) if project_of(tool) not in chosen_by_user]
    theirs = [package for package in cell.packages if project_of(package) != TRITON_ASCEND]
    return Recipe(
        python=cell.python,
        torch=requirement(cell.torch, "torch"),
        torch_npu=requirement(cell.torch_npu, "torch-npu"),
        others=tuple(sorted([*ours, *map(requirement, theirs)])),
        torch_index="" if cell.wheelhouse or wheel_name(cell.torch) else cell.torch_index,
        wheelhouse=cell.wheelhouse,
        contents=tuple(content_hash(wheel, cache) for wheel in wheels),
    )


def project_of(requirement: str) -> str:
    name = "" if " @ " in requirement else wheel_name(requirement)
    return parse_wheel_filename(name)[0] if name else canonicalize_name(Requirement(requirement).name)


def _our_choices(cell: Cell) -> list[str]:
    choices = [*TEST_TOOLS, *(_UNDECLARED if cell.torch_npu else ())]
    # torch before 2.3 and CANN before 9.0 break on numpy 2. Every Ascend cell is held back alike, so that two
    # cells which differ in CANN differ in nothing else. numpy 1 has no wheels past Python 3.12.
    needs_numpy_1 = cell.torch_npu or cell.cann or version_of(cell.torch) < Version("2.3")
    if needs_numpy_1 and Version(cell.python).release[:2] <= (3, 12):
        choices.append("numpy<2")
    if version_of(cell.torch) < Version("2.3"):
        choices.append("setuptools<70")  # Its inductor imports pkg_resources.packaging.
    return list(dict.fromkeys([*choices, *(CANN_PACKAGES if cell.device == "npu" else ())]))


def brought_by_cann(cell: Cell, inventory: Inventory) -> list[str]:
    """CANN's packages and what they pull in, less what is there for another reason."""
    others = ["torch", "torch-npu", *map(project_of, [*TEST_TOOLS, *_UNDECLARED, *cell.packages])]
    canns, found = list(map(project_of, CANN_PACKAGES)), installed_in(inventory.path)
    return sorted({*canns, *required_by(canns, found)} - {*others, *required_by(others, found)})
