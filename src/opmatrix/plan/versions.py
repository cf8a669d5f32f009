"""CANN's version numbers, wheels given in place of a version, and ranges."""

import operator
import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename
from packaging.version import Version

_CANN = re.compile(r"(\d+)\.(\d+)\.(t|rc)?(\d+)(?:\.(\d+))?(?:([.-]?)(alpha|beta|b)(\.?)(\d+))?", re.I)
_STAGES = {"t": 0, "rc": 1, "": 2}
_OPERATORS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
}


@dataclass(frozen=True, order=True)
class CannVersion:
    """Within a minor version: test builds (9.1.T6), then RC releases (8.0.RC3), then numbered ones (8.0.0).

    An RC is a full release, and an alpha or beta comes before the release that it names.
    """

    key: tuple[int, ...]
    text: str = field(compare=False)

    @classmethod
    def parse(cls, text: str) -> "CannVersion":
        match = _CANN.fullmatch(text.strip())
        if not match:
            raise ValueError(f'{text!r} is not a CANN version. Write it in full, as "8.3.RC1" or "9.0.0".')
        major, minor, stage, number, patch, _, pre, _, pre_number = match.groups(default="")
        maturity = {"alpha": 0, "beta": 1, "b": 1, "": 2}[pre.lower()]
        key = (major, minor, _STAGES[stage.lower()], number, patch or 0, maturity, pre_number or 0)
        spelled = re.sub(r"\.(rc|t)(?=\d)", lambda found: found[0].upper(), match[0].lower())
        return cls(tuple(map(int, key)), spelled)

    def __str__(self) -> str:
        return self.text


def cann_in_range(version: str, allowed: str) -> bool:
    """A short bound, such as `<9.1` or `>=9`, compares only the parts that it has."""
    key = CannVersion.parse(version).key
    verdicts = []
    for clause in allowed.split(","):
        sign = next((sign for sign in _OPERATORS if clause.strip().startswith(sign)), "")
        bound = clause.strip().removeprefix(sign).strip().removesuffix(".*")
        whole_minor = re.fullmatch(r"\d+(\.\d+)?", bound)
        limit = tuple(map(int, bound.split("."))) if whole_minor else CannVersion.parse(bound).key
        verdicts.append(_OPERATORS[sign or "=="](key[: len(limit)], limit))
    return all(verdicts)


def package_in_range(version: str, allowed: str) -> bool:
    specifier = f"=={allowed}" if allowed[:1].isdigit() else allowed
    return SpecifierSet(specifier).contains(version, prereleases=True)


def is_url(source: str) -> bool:
    return source.startswith(("http://", "https://"))


def wheel_name(source: str) -> str:
    """The file name, where the source is a wheel's path or URL and not a version."""
    name = PurePosixPath(unquote(urlsplit(source).path) if is_url(source) else source).name
    return name if name.endswith(".whl") else ""


def version_of(source: str) -> Version:
    name = wheel_name(source)
    return parse_wheel_filename(name)[1] if name else Version(source)
