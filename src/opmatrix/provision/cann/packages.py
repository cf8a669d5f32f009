"""Which .run files make up a CANN version, and where they are."""

import platform
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote, urlsplit

from opmatrix.errors import BrokenCellError
from opmatrix.plan.cells import absolute
from opmatrix.plan.matrix import Matrix
from opmatrix.plan.versions import CannVersion, is_url
from opmatrix.provision.cann.find import source_of
from opmatrix.provision.cann.host import ask_npu_smi
from opmatrix.provision.wheels import pinned_hash

HUAWEI = "https://ascend-repo.obs.cn-east-2.myhuaweicloud.com/CANN"
# In the order of installing.
_ROLES = {"toolkit": r"toolkit", "operator package": r"kernels|-ops", "NNAL": r"nnal"}


@dataclass(frozen=True)
class Installer:
    # A path or a URL.
    source: str
    sha256: str = ""

    @property
    def name(self) -> str:
        return PurePosixPath(unquote(urlsplit(self.source).path) if is_url(self.source) else self.source).name

    @property
    def role(self) -> str:
        return next((role for role, pattern in _ROLES.items() if re.search(pattern, self.name, re.I)), "")


def file_names(version: str, soc: str, machine: str) -> list[str]:
    """The toolkit, the operator package and NNAL."""
    if CannVersion.parse(version) >= CannVersion.parse("8.5.0"):
        operators = f"Ascend-cann-{soc.replace('a3', 'A3')}-ops"
    else:
        operators = "Atlas-A3-cann-kernels" if soc == "a3" else f"Ascend-cann-kernels-{soc}"
    packages = ("Ascend-cann-toolkit", operators, "Ascend-cann-nnal")
    return [f"{package}_{version}_linux-{machine}.run" for package in packages]


def installers_for(version: str, matrix: Matrix, environ: Mapping[str, str]) -> list[Installer]:
    source, table = source_of(version, matrix), f'[cann."{version}"]'
    sources: list[str] = []
    for given in source.installers or ():
        path = Path(absolute(matrix.root, given))
        if not is_url(given) and not path.exists():
            raise BrokenCellError(f"{path} does not exist. Correct `installers` under {table}.")
        if is_url(given) or path.is_file():
            sources.append(given if is_url(given) else str(path))
        else:
            sources += _from_folder(path, version, matrix, environ)
    if not source.installers:
        sources = _published(version, matrix, environ)
    installers = [
        Installer(
            each, source.sha256.get(Installer(each).name) or (pinned_hash(each) if is_url(each) else "")
        )
        for each in sources
    ]
    if unused := source.sha256.keys() - {each.name for each in installers}:
        # Otherwise a mistyped name would leave its file unchecked.
        raise BrokenCellError(
            f"`sha256` under {table} names {min(unused)}, which is not among its installers: "
            f"{', '.join(each.name for each in installers)}."
        )
    if unknown := [each.name for each in installers if not each.role]:
        raise BrokenCellError(
            f"{unknown[0]} is no toolkit, operator package or NNAL. Keep its original name."
        )
    ordered = []
    for role in _ROLES:
        found = [each for each in installers if each.role == role]
        if len(found) > 1 or not (found or role == "NNAL"):
            raise BrokenCellError(
                f"CANN {version} needs one {role} for {platform.machine()}, "
                f"and `installers` under {table} gives {len(found)}. Name each .run file there."
            )
        ordered += found if source.nnal or role != "NNAL" else []
    return ordered


def _from_folder(folder: Path, version: str, matrix: Matrix, environ: Mapping[str, str]) -> list[str]:
    found = [Installer(str(path)) for path in folder.glob(f"*_{version}_linux-{platform.machine()}.run")]
    if sum(each.role == "operator package" for each in found) > 1:
        wanted = file_names(version, _soc(matrix, environ), platform.machine())
        found = [each for each in found if each.name in wanted]
    return sorted(each.source for each in found if each.role)


def _published(version: str, matrix: Matrix, environ: Mapping[str, str]) -> list[str]:
    if not re.fullmatch(r"\d+\.\d+\.(RC)?\d+(\.\d+)?", version):
        raise BrokenCellError(
            f"CANN {version} is not installed, and the address of a pre-release cannot be derived. "
            f'Give its .run files or their URLs as `installers` under [cann."{version}"].'
        )
    folder = f"{(matrix.config.cann_mirror or HUAWEI).rstrip('/')}/{quote(f'CANN {version}')}"
    return [f"{folder}/{name}" for name in file_names(version, _soc(matrix, environ), platform.machine())]


def _soc(matrix: Matrix, environ: Mapping[str, str]) -> str:
    if matrix.config.cann_soc:
        return matrix.config.cann_soc
    chips, trouble = ask_npu_smi(environ)
    socs = {chip.soc for chip in chips}
    if len(socs) != 1 or "" in socs:
        why = trouble or f"npu-smi lists {', '.join(sorted({chip.name for chip in chips}))}"
        raise BrokenCellError(
            f'Cannot tell which operator package this host needs: {why}. Set cann_soc = "910b", "a3", "910", '
            '"310p" or "950" at the top of matrix.toml.'
        )
    return socs.pop()
