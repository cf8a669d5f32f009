"""pip's mirror, proxy and certificate settings, in the words of uv, which reads none of them."""

import configparser
import math
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path

from opmatrix.errors import InputError

# pip's key: the variables that mean the same to uv (the first is set; any, if already set, wins), and a separator.
_TRANSLATIONS = {
    "index-url": (("UV_DEFAULT_INDEX", "UV_INDEX_URL"), " "),
    "extra-index-url": (("UV_EXTRA_INDEX_URL", "UV_INDEX"), " "),
    "find-links": (("UV_FIND_LINKS",), ","),
    "trusted-host": (("UV_INSECURE_HOST",), " "),
}
# These are told to pip on purpose, so they win over the general variables, as they do in pip.
_OVERRIDES = {
    "cert": ("SSL_CERT_FILE",),
    "client-cert": ("SSL_CLIENT_CERT",),
    "proxy": ("HTTPS_PROXY", "HTTP_PROXY"),
}


def pip_settings(environ: Mapping[str, str]) -> dict[str, str]:
    parser = configparser.RawConfigParser()
    try:
        parser.read(_pip_files(environ), encoding="utf-8-sig")
    except (configparser.Error, UnicodeDecodeError) as error:
        raise InputError(f"pip's configuration cannot be read, so its mirror is unknown: {error}") from None
    sections = [parser[name] for name in ("global", "install") if parser.has_section(name)]
    pairs = [pair for section in sections for pair in section.items()]
    pairs += [
        (name.removeprefix("PIP_"), value) for name, value in environ.items() if name.startswith("PIP_")
    ]
    return {key.lower().replace("_", "-"): value for key, value in pairs if value}


def _pip_files(environ: Mapping[str, str]) -> list[Path]:
    """In pip's order: a later file wins."""
    chosen = environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return []
    home = Path(environ.get("HOME") or Path.home())
    files = [
        Path(folder, "pip/pip.conf") for folder in (environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    ]
    files.append(Path("/etc/pip.conf"))
    if not (chosen and Path(chosen).exists()):
        files += [
            home / ".pip/pip.conf",
            Path(environ.get("XDG_CONFIG_HOME") or home / ".config", "pip/pip.conf"),
        ]
    return [*files, Path(sys.prefix, "pip.conf"), *([Path(chosen)] if chosen else [])]


def network_environ(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables for uv. What the user has told uv directly is kept."""
    pip = pip_settings(environ)
    result = dict(environ)
    for key, (names, separator) in _TRANSLATIONS.items():
        if key in pip and not any(environ.get(name) for name in names):
            result[names[0]] = separator.join(pip[key].split())
    for key, names in _OVERRIDES.items():
        if key in pip:
            result.update(dict.fromkeys(names, os.path.expanduser(pip[key])))  # noqa: PTH111
    if "extra-index-url" in pip:
        # pip searches every index. uv would stop at the first that has any version of a package.
        result.setdefault("UV_INDEX_STRATEGY", "unsafe-best-match")
    if seconds := pip.get("timeout") or pip.get("default-timeout"):
        result.setdefault("UV_HTTP_TIMEOUT", str(math.ceil(float(seconds))))
    result.setdefault("UV_SYSTEM_CERTS", "1")
    return result


def installer_settings(environ: Mapping[str, str], wheelhouse: str) -> tuple[dict[str, str], list[str]]:
    """The variables and the options for `uv pip install`."""
    result = network_environ(environ)
    if wheelhouse:
        result.pop("UV_FIND_LINKS", None)
        # uv would otherwise install its cached copy of a wheel that has been rebuilt under the same name.
        return result, ["--no-index", "--refresh", "--find-links", wheelhouse]
    no_index = pip_settings(environ).get("no-index", "").lower() in ("1", "true", "yes", "on")
    return result, ["--no-index"] if no_index else []


def only_from(index: str) -> dict[str, str]:
    """The variables that have uv look in this index first, and no further if it has the package."""
    return {"UV_INDEX": index, "UV_INDEX_STRATEGY": "first-index"}


def uv_complaint(lines: Iterable[str]) -> str:
    """Its end, on one line, and without the tree that uv draws around it."""
    return " ".join(word for line in lines for word in line.strip(" ×╰├│─▶").split())[-600:]
