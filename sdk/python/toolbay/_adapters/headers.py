"""Turns the headers that an HTTP library wrote into those that the host takes."""

from collections.abc import Iterable

# These are about the connection, which is the host's. It refuses most of them from a tool.
_CONNECTION_HEADERS = {
    "connection",
    "content-length",
    "expect",
    "host",
    "http2-settings",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
}


def forwarded_headers(raw_headers: Iterable[tuple[str, bytes]]) -> dict[str, str]:
    headers: dict[str, str] = {}
    for raw_name, raw_value in raw_headers:
        name = raw_name.lower()
        if name in _CONNECTION_HEADERS:
            continue
        # Bytes that are not UTF-8 are restored when the request is sent.
        value = raw_value.decode(errors="surrogateescape")
        separator = "; " if name == "cookie" else ", "
        headers[name] = headers[name] + separator + value if name in headers else value
    return headers
