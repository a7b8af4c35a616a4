"""Sends the requests of `http.client` through the host.

`urllib.request`, `urllib3` and `requests` are all built on `http.client`. Only its socket is
replaced, so their own code still handles redirects, cookies, retries and compression.
"""

import http.client
import io
import socket
from types import SimpleNamespace
from typing import Any

from toolbay._adapters.headers import forwarded_headers
from toolbay._host import Request, Response, connected


def install() -> None:
    module: Any = http.client
    module.HTTPConnection.connect = connect
    # Python leaves these two out when it has no `ssl`.
    module.HTTPSConnection = HTTPSConnection
    module._create_https_context = lambda http_version: SimpleNamespace()
    # Each request encodes its host name with this codec, so it is loaded once and for all.
    "localhost".encode("idna")


def connect(connection: Any) -> None:
    """Replaces the method of that name. Nothing is sent until the response is read."""
    scheme = "https" if connection.default_port == http.client.HTTPS_PORT else "http"
    # The host chooses the route, so a tunnel through a proxy is replaced by its far end.
    name = connection._tunnel_host or connection.host
    port = connection._tunnel_port or connection.port
    if ":" in name and not name.startswith("["):
        name = f"[{name}]"
    authority = name if port == connection.default_port else f"{name}:{port}"

    timeout = connection.timeout
    if not isinstance(timeout, int | float | None):
        timeout = socket.getdefaulttimeout()
    connection.sock = HostSocket(f"{scheme}://{authority}", timeout)


class HTTPSConnection(http.client.HTTPConnection):
    """The host makes the TLS connection and checks the certificate, so `context` is unused."""

    default_port = http.client.HTTPS_PORT

    def __init__(self, *arguments: Any, context: object = None, **options: Any) -> None:
        super().__init__(*arguments, **options)


class HostSocket:
    """As much of a socket as `http.client` uses. It takes a request and gives the response."""

    def __init__(self, origin: str, timeout: float | None) -> None:
        self._origin = origin
        self._timeout = timeout
        self._written = io.BytesIO()

    def settimeout(self, timeout: float | None) -> None:
        self._timeout = timeout

    def sendall(self, data: bytes) -> None:
        self._written.write(data)

    def makefile(self, mode: str) -> io.BufferedReader:
        written, self._written = self._written, io.BytesIO()
        written.seek(0)
        request = _parse_request(self._origin, written)
        return io.BufferedReader(_ResponseStream(request, self._timeout))

    def close(self) -> None:
        self._written = io.BytesIO()


class _ResponseStream(io.RawIOBase):
    """Sends the request at the first read, which is where `http.client` expects a failure."""

    def __init__(self, request: Request, timeout: float | None) -> None:
        self._request = request
        self._timeout = timeout
        self._received: io.BytesIO | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._received is None:
            response = connected().send(self._request, self._timeout)
            self._received = io.BytesIO(_serialize_response(response))
        return self._received.readinto(buffer)


def _parse_request(origin: str, written: io.BytesIO) -> Request:
    method, target, _ = written.readline().decode().split()
    fields = http.client.parse_headers(written)
    is_chunked = "chunked" in fields.get("transfer-encoding", "").lower()
    body = _read_chunks(written) if is_chunked else written.read()
    # A request that was meant for a proxy has a whole URL as its target.
    url = origin + target if target.startswith("/") else target
    raw_headers = [(name, value.encode("latin-1")) for name, value in fields.raw_items()]
    return Request(method, url, forwarded_headers(raw_headers), body)


def _read_chunks(written: io.BytesIO) -> bytes:
    chunks = []
    while size := int(written.readline(), 16):
        chunks.append(written.read(size))
        written.readline()
    return b"".join(chunks)


def _serialize_response(response: Response) -> bytes:
    # The host does not pass on the server's reason phrase.
    reason = http.client.responses.get(response.status, "")
    lines = [f"HTTP/1.1 {response.status} {reason}".encode()]
    for name, value in response.header_lines():
        lines.append(name.encode() + b": " + value)
    return b"\r\n".join([*lines, b"", response.body])
