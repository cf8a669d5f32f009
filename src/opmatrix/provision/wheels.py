"""Wheels given by path or URL. Their content is their identity, since release candidates reuse a name."""

from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock

from opmatrix.errors import BrokenCellError
from opmatrix.hashing import digest, file_sha256
from opmatrix.plan.versions import is_url, wheel_name
from opmatrix.store.folder import write_atomically


def content_hash(wheel: Path, cache: Path) -> str:
    """Remembered until the file is touched: a torch wheel takes seconds to hash."""
    stat = wheel.stat()
    note = cache / "hashes" / digest([str(wheel), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns])
    if not note.exists():
        write_atomically(note, file_sha256(wheel).encode())
    return note.read_text()


def pinned_hash(url: str) -> str:
    """As pip reads it: `#sha256=...` after the URL."""
    return urlsplit(url).fragment.partition("sha256=")[2][:64].lower()


def local_wheel(source: str, cache: Path, environ: Mapping[str, str]) -> Path:
    if not is_url(source):
        return Path(source)
    wheel = cache / "wheels" / digest(source) / wheel_name(source)
    wheel.parent.mkdir(parents=True, exist_ok=True)
    pinned = pinned_hash(source)
    with FileLock(wheel.parent / ".lock"):
        if not (pinned and wheel.exists() and content_hash(wheel, cache) == pinned):
            from opmatrix.provision.download import Download  # Slow to import, and seldom needed.

            Download(source, wheel, environ).refresh()
        if pinned and (found := content_hash(wheel, cache)) != pinned:
            wheel.unlink()
            raise BrokenCellError(
                f"{wheel.name} has SHA-256 {found}, not {pinned}. Check the URL and its hash."
            )
    return wheel
