"""Downloads large files through pip's proxy and certificates, and carries on where a download was cut."""

import shutil
import ssl
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import httpx

from opmatrix.errors import BrokenCellError
from opmatrix.provision.index import network_environ

_FRUITLESS_TRIES = 3
_SECONDS_BETWEEN_LINES = 15


def gigabytes(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def require_space(folder: Path, size: int, purpose: str) -> None:
    if (free := shutil.disk_usage(folder).free) < size:
        raise BrokenCellError(
            f"{purpose} needs {gigabytes(size)} in {folder}, and {gigabytes(free)} are free. Make room there."
        )


class _PipTransport(httpx.BaseTransport):
    """Chooses for each request, since a redirect may lead to a host with other settings."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._network = network_environ(environ)
        self._open: list[httpx.HTTPTransport] = []

    def _setting(self, *names: str) -> str | None:
        values = (self._network.get(spelling) for name in names for spelling in (name, name.lower()))
        return next(filter(None, values), None)

    def _certificates(self, url: httpx.URL) -> ssl.SSLContext | bool:
        trusted = (self._setting("UV_INSECURE_HOST") or "").split()
        if url.scheme == "http" or url.host in trusted or url.netloc.decode() in trusted:
            return False
        context = ssl.create_default_context(cafile=self._setting("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"))
        if client := self._setting("SSL_CLIENT_CERT"):
            context.load_cert_chain(client)
        return context

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        url = request.url
        direct = proxy_bypass_environment(url.netloc.decode(), {"no": self._setting("NO_PROXY") or ""})
        proxy = None if direct else self._setting(f"{url.scheme.upper()}_PROXY", "ALL_PROXY")
        if proxy and "://" not in proxy:
            proxy = f"http://{proxy}"
        try:
            self._open.append(httpx.HTTPTransport(verify=self._certificates(url), proxy=proxy))
        except (OSError, ValueError, ImportError) as error:
            raise BrokenCellError(f"pip's proxy or certificate settings cannot be used: {error}") from None
        return self._open[-1].handle_request(request)

    def close(self) -> None:
        for transport in self._open:
            transport.close()


@dataclass
class Download:
    url: str
    target: Path
    environ: Mapping[str, str]
    say: Callable[[str], None] = lambda _: None
    headers: Mapping[str, str] = field(default_factory=dict)
    # The free space to insist on, in multiples of the file's size.
    room: int = 1

    def __post_init__(self) -> None:
        self._draft = self.target.with_name(f"{self.target.name}.part")
        # Says which version of the file the draft, or else the target, belongs to.
        self._validator = self.target.with_name(f"{self.target.name}.validator")

    def refresh(self) -> None:
        """Keeps a target that the server says is unchanged. The caller holds a lock on it."""
        fruitless = 0
        with httpx.Client(transport=_PipTransport(self.environ), follow_redirects=True, timeout=60) as client:
            while True:
                had = self._received()
                try:
                    return self._transfer(client)
                except (httpx.HTTPError, httpx.InvalidURL) as error:
                    fruitless += self._received() <= had or not self._validator.exists()
                    if fruitless == _FRUITLESS_TRIES or not isinstance(error, httpx.TransportError):
                        raise self._failure(error) from None
                    time.sleep(fruitless / 4)

    def _failure(self, error: Exception) -> BrokenCellError:
        cause = str(error).partition("\n")[0] or type(error).__name__
        kept = "The next run carries on from there. " if self._received() else ""
        return BrokenCellError(
            f"Cannot download {self.target.name}: {cause.rstrip('.')}. {kept}Check the URL, or name a local file."
        )

    def _received(self) -> int:
        return self._draft.stat().st_size if self._draft.exists() else 0

    def _conditions(self) -> dict[str, str]:
        validator = self._validator.read_text() if self._validator.exists() else ""
        if validator and self._received() and not validator.startswith("W/"):
            return {"Range": f"bytes={self._received()}-", "If-Range": validator}
        # A date is too coarse for a wheel that was rebuilt within the second.
        is_etag = validator.endswith('"')
        return {"If-None-Match": validator} if is_etag and self.target.exists() else {}

    def _transfer(self, client: httpx.Client) -> None:
        headers = {**self.headers, "Accept-Encoding": "identity", **self._conditions()}
        with client.stream("GET", self.url, headers=headers) as reply:
            if reply.status_code == httpx.codes.NOT_MODIFIED:
                return
            resumed = reply.headers.get("content-range", "").startswith(f"bytes {self._received()}-")
            if "Range" in headers and reply.status_code in (206, 416) and not resumed:
                self._draft.unlink()
                return self._transfer(client)
            reply.raise_for_status()
            if not resumed:
                for stale in (self.target, self._draft, self._validator):
                    stale.unlink(missing_ok=True)
                if validator := reply.headers.get("etag") or reply.headers.get("last-modified"):
                    self._validator.write_text(validator)
            self._store(reply)
        self._draft.replace(self.target)

    def _store(self, reply: httpx.Response) -> None:
        name, had = self.target.name, self._received()
        total = had + int(reply.headers.get("content-length", 0))
        require_space(self.target.parent, total * self.room - had, name)
        size = f" of {gigabytes(total)}" if total > had else ""
        self.say(f"Downloading {name}: {gigabytes(had)}{size}")
        last_line = time.monotonic()
        with self._draft.open("ab") as file:
            for chunk in reply.iter_bytes():
                file.write(chunk)
                if time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
                    last_line = time.monotonic()
                    self.say(f"Downloading {name}: {gigabytes(file.tell())}{size}")
