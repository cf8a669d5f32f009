"""Wheels given by path or URL. Their content is their identity, since release candidates reuse a name."""

import ssl
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock

from opmatrix.errors import BrokenCellError
from opmatrix.hashing import digest, file_sha256
from opmatrix.plan.versions import is_url, wheel_name
from opmatrix.provision.index import network_environ
from opmatrix.store.folder import write_atomically


def content_hash(wheel: Path, cache: Path) -> str:
    """Remembered until the file is touched: a torch wheel takes seconds to hash."""
    stat = wheel.stat()
    note = cache / "hashes" / digest([str(wheel), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns])
    if not note.exists():
        write_atomically(note, file_sha256(wheel).encode())
    return note.read_text()


def local_wheel(source: str, cache: Path, environ: Mapping[str, str]) -> Path:
    if not is_url(source):
        return Path(source)
    wheel = cache / "wheels" / digest(source) / wheel_name(source)
    wheel.parent.mkdir(parents=True, exist_ok=True)
    pinned = urlsplit(source).fragment.partition("sha256=")[2][:64].lower()
    with FileLock(wheel.parent / ".lock"):
        if not (pinned and wheel.exists() and content_hash(wheel, cache) == pinned):
            _refresh(source, wheel, network_environ(environ))
        if pinned and (found := content_hash(wheel, cache)) != pinned:
            raise BrokenCellError(
                f"{wheel.name} has SHA-256 {found}, not {pinned}. Check the URL and its hash."
            )
    return wheel


def _refresh(url: str, wheel: Path, network: Mapping[str, str]) -> None:
    import httpx  # Slow to import, and most runs download nothing.

    etag, draft = wheel.with_suffix(".etag"), wheel.with_suffix(".part")
    headers = {"If-None-Match": etag.read_text()} if wheel.exists() and etag.exists() else {}
    certificates = ssl.create_default_context(cafile=network.get("SSL_CERT_FILE"))
    try:
        with httpx.stream(
            "GET", url, headers=headers, verify=certificates, follow_redirects=True, timeout=60
        ) as reply:
            if reply.status_code == httpx.codes.NOT_MODIFIED:
                return
            reply.raise_for_status()
            etag.unlink(missing_ok=True)
            with draft.open("wb") as file:
                file.writelines(reply.iter_bytes())
            draft.replace(wheel)
            if "etag" in reply.headers:
                etag.write_text(reply.headers["etag"])
    except httpx.HTTPError as error:
        raise BrokenCellError(
            f"Cannot download {wheel.name}: {error}\nCheck the URL, or name a local file."
        ) from None
