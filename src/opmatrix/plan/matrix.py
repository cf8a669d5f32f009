"""Reads matrix.toml. Every mistake in it is found here, before anything is installed."""

import os
import re
import tomllib
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from opmatrix.errors import InputError
from opmatrix.plan.advice import TypedFloat, explain
from opmatrix.plan.cells import OPINFO, Cell, expand
from opmatrix.plan.config import Config
from opmatrix.plan.names import matcher, suggest
from opmatrix.plan.suites import stray_declarations
from opmatrix.plan.versions import is_url, wheel_name
from opmatrix_cell.records import OPERATOR_FILES

LARGEST_FILE = 1 << 20
MOST_CELLS = 1000


@dataclass(frozen=True)
class Matrix:
    path: Path
    config: Config
    cells: list[Cell]

    @property
    def root(self) -> Path:
        return self.path.parent

    @property
    def reports(self) -> Path:
        return reports_beside(self.path)

    @property
    def cache(self) -> Path:
        return cache_beside(self.root)

    def select(self, globs: Sequence[str]) -> list[Cell]:
        names = [cell.name for cell in self.cells]
        for glob in globs:
            if not any(map(matcher([glob]), names)):
                raise InputError(
                    f"No cell of {self.path.name} matches {glob!r}. {suggest(glob, names, 'cells')}"
                )
        return [cell for cell in self.cells if matcher(globs)(cell.name)]

    def check_paths(self, cells: Sequence[Cell]) -> None:
        """Apart from loading, so that stored runs can be judged on a host that lacks these files."""
        for cell in cells:
            wheels = [
                ("torch", cell.torch),
                ("torch_npu", cell.torch_npu),
                *(("packages", p) for p in cell.packages),
            ]
            paths = [
                (key, path)
                for key, path in wheels
                if wheel_name(path) and not is_url(path) and " @ " not in path
            ]
            paths += [("suites", suite) for suite in cell.suites if suite != OPINFO]
            paths += [("wheelhouse", cell.wheelhouse)] if cell.wheelhouse else []
            for key, path in paths:
                if not Path(path).exists():
                    remedy = (
                        "`opmatrix init` writes it"
                        if path == str(self.root / "suite")
                        else "Correct the path"
                    )
                    raise InputError(
                        f"{self.path.name}: cell {cell.name}, key `{key}`: {path} does not exist. "
                        f"{remedy}; paths are relative to {self.path.name}."
                    )
        for suite in dict.fromkeys(suite for cell in cells for suite in cell.suites):
            for file in stray_declarations(suite):
                raise InputError(
                    f"{file} declares operators, but only files named {OPERATOR_FILES} are run. "
                    f"Rename it ops_{file.stem}.py, or _{file.name} to leave it out."
                )


def reports_beside(config: Path) -> Path:
    return config.absolute().parent / "reports"


def cache_beside(root: Path) -> Path:
    """Environments, compile caches and all else that can be rebuilt."""
    return Path(os.environ.get("OPMATRIX_CACHE") or root / ".nox" / "opmatrix").absolute()


def load_matrix(path: Path) -> Matrix:
    try:
        config = Config.model_validate(_read_toml(path))
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error.errors())}") from None
    absolute = path.absolute()
    cells: list[Cell] = []
    for number, entry in enumerate(config.cell, 1):
        size = 1
        for axis in (entry.python or config.python, entry.torch, entry.torch_npu, entry.cann):
            size *= len(axis or [""])
        if len(cells) + size > MOST_CELLS:
            raise InputError(
                f"{path}: it expands to over {MOST_CELLS} cells. Shorten its lists, or split the file."
            )
        try:
            cells += expand(entry, config, absolute.parent)
        except ValueError as error:
            raise InputError(f"{path}: [[cell]] {number}, {error}") from None
    if not cells:
        raise InputError(
            f'{path}: key `cell`: there are no cells. Add a [[cell]] line with torch = "2.7.1" below it.'
        )
    for name, count in Counter(cell.name for cell in cells).items():
        if count > 1:
            raise InputError(
                f"{path}: key `name`: {count} cells are named {name!r}. Give each a `name` of its own, "
                "or remove the duplicate."
            )
    names = [cell.name for cell in cells]
    if config.baseline and ":" not in config.baseline and config.baseline not in names:
        raise InputError(
            f"{path}: key `baseline`: no cell is named {config.baseline!r}. "
            f"{suggest(config.baseline, names, 'cells')} For a stored run, write RUN:CELL."
        )
    return Matrix(absolute, config, cells)


def _read_toml(path: Path) -> dict[str, object]:
    try:
        with path.open("rb") as file:
            content = file.read(LARGEST_FILE + 1)
        if len(content) > LARGEST_FILE:
            raise InputError(f"{path} is over 1 MiB, too large for a matrix file. Check the --config path.")
        text = content.decode("utf-8-sig")
        return tomllib.loads(text, parse_float=TypedFloat)
    except FileNotFoundError:
        raise InputError(
            f"There is no {path}. Write one with `opmatrix init`, or name it with --config."
        ) from None
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Name a readable file with --config."
        ) from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8, which TOML requires. Save it as UTF-8.") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply for a matrix file. Check the --config path.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}. {_syntax_advice(text, str(error))}") from None


def _syntax_advice(text: str, error: str) -> str:
    place = re.search(r"at line (\d+), column (\d+)", error)
    line = text.replace("\r\n", "\n").split("\n")[int(place[1]) - 1] if place else ""
    found = line[int(place[2]) - 1 :][:1] if place else ""
    if found and not (found.isascii() and found.isprintable()):
        name = (
            "a line ending of old Macs"
            if found == "\r"
            else unicodedata.name(found, "a control character").lower()
        )
        return f"There is {found!a} ({name}). Retype it in plain ASCII."
    where = f"Check the key `{line.partition('=')[0].strip()}`" if "=" in line else "Correct that line"
    return f'{where}: text goes in straight quotes, as in torch = "2.7.1", and a key stands only once.'
