"""A download server on loopback that can resume, and can cut a download short."""

import hashlib
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, unquote(urlsplit(self.path).path)
        server.requests.append((self.path, self.headers.get("Range")))
        if path not in server.files:
            return self.send_error(404)
        content, start = server.files[path], 0
        etag = f'"{hashlib.sha256(content).hexdigest()}"'
        if server.resumes and self.headers.get("If-Range") == etag:
            start = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
        if start >= len(content):
            return self.send_error(416)
        unchanged = self.headers.get("If-None-Match") == etag
        self.send_response(304 if unchanged else 206 if start else 200)
        self.send_header("ETag", etag)
        self.send_header("Content-Length", str(len(content) - start))
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(content) - 1}/{len(content)}")
        self.end_headers()
        self.wfile.write(b"" if unchanged else content[start : server.cuts.pop(0) if server.cuts else None])

    def log_message(self, *_):
        pass


@contextmanager
def serve(certificate=None):
    """Set `files` by path, and `cuts` to the offsets at which the next replies break off."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.files, server.cuts, server.requests, server.resumes = {}, [], [], True
        server.url = f"http{'s' if certificate else ''}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
