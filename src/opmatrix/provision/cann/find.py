"""Finds the CANN versions that are on disk."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from opmatrix.errors import BrokenCellError
from opmatrix.plan.cells import absolute
from opmatrix.plan.config import CannSource
from opmatrix.plan.matrix import Matrix
from opmatrix.plan.versions import CannVersion
from opmatrix.provision.cann import host
from opmatrix.provision.cann.layout import (
    Install,
    install_at,
    installs_under,
    is_same_version,
    matches_in,
    read_keys,
)


def callers_install(environ: Mapping[str, str]) -> Install | None:
    home = environ.get("ASCEND_HOME_PATH") or environ.get("ASCEND_TOOLKIT_HOME")
    return install_at(Path(home)) if home else None


def find_installs(environ: Mapping[str, str], roots: Iterable[Path] = ()) -> list[Install]:
    """In order of preference: under the given roots, beside the caller's own, and in the usual places."""
    folders = list(roots)
    if sourced := callers_install(environ):
        folders += [sourced.home, sourced.prefix]
    usual = [Path(environ[name], "Ascend") for name in ("CONDA_PREFIX", "HOME") if environ.get(name)]
    for record in [*usual, host.SYSTEM / "etc/Ascend"]:
        if prefix := read_keys(record / "ascend_cann_install.info").get("install_path"):
            folders.append(Path(prefix))
    folders += [*usual, host.SYSTEM / "usr/local/Ascend", host.SYSTEM / "opt/Ascend"]
    # One prefix per version, side by side in one folder, is a common habit.
    prefixes = [prefix for folder in dict.fromkeys(folders) for prefix in (folder, *matches_in(folder, "*"))]
    return list(dict.fromkeys(install for prefix in prefixes for install in installs_under(prefix)))


def existing_installs(matrix: Matrix, environ: Mapping[str, str]) -> list[Install]:
    return find_installs(environ, [Path(absolute(matrix.root, root)) for root in matrix.config.cann_roots])


def source_of(version: str, matrix: Matrix) -> CannSource:
    sources = matrix.config.cann.items()
    return next(
        (source for key, source in sources if is_same_version(key, version)), CannSource.model_validate({})
    )


def find_existing(version: str, matrix: Matrix, environ: Mapping[str, str]) -> Install | None:
    """An install that is not ours. Raises if matrix.toml names a path that does not hold this version."""
    source = source_of(version, matrix)
    if source.installers:
        return None
    folder = Path(absolute(matrix.root, source.path)) if source.path else None
    if folder and folder.name == "set_env.sh":
        folder = folder.parent
    installs = installs_under(folder) if folder else existing_installs(matrix, environ)
    matching = [install for install in installs if is_same_version(install.version, version)]
    if folder and not matching:
        holds = f"CANN {', '.join(each.version for each in installs)}" if installs else "no CANN toolkit"
        raise BrokenCellError(
            f"The cell names CANN {version}, but {folder} {f'holds {holds}' if folder.exists() else 'does not exist'}. "
            f'Correct `path` under [cann."{version}"]: it is the folder that was given to --install-path.'
        )
    return max(matching, key=lambda install: install.has_operators, default=None)


def our_prefixes(matrix: Matrix) -> Path:
    """Holds a prefix for each CANN that we installed."""
    chosen = matrix.config.cann_prefix
    return Path(absolute(matrix.root, chosen)) if chosen else matrix.cache / "cann"


def our_installs(matrix: Matrix) -> list[Install]:
    return [
        each for ready in matches_in(our_prefixes(matrix), "*/ready") for each in installs_under(ready.parent)
    ]


def available_cann_versions(matrix: Matrix, environ: Mapping[str, str] = os.environ) -> list[str]:
    """Installed, or given a source in matrix.toml. Oldest first."""
    installs = [*existing_installs(matrix, environ), *our_installs(matrix)]
    versions: set[CannVersion] = set()
    for text in [*matrix.config.cann, *(install.version for install in installs)]:
        with suppress(ValueError):
            versions.add(CannVersion.parse(text))
    return [str(version) for version in sorted(versions)]
