"""HTTP requests to the origins that the operator granted.

`requests`, `httpx` and `urllib.request` reach the same origins. This module is smaller than they
are, and `testing.FakeHost` can answer it.
"""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode, urlsplit

from toolbay._host import Request, Response, connected
from toolbay._types import to_json

__all__ = ["HttpError", "HttpTimeout", "Request", "Response", "get", "request"]


class HttpError(OSError):
    """No whole response came. A response with a failing status is not an error."""


class HttpTimeout(HttpError, TimeoutError):
    """The server was silent for longer than the request's `timeout`."""


def request(
    method: str,
    url: str,
    *,
    params: Mapping[str, Any] | None = None,
    headers: Mapping[str, str] | None = None,
    body: bytes | str = b"",
    json: Any = None,
    timeout: float | None = None,
) -> Response:
    """Sends one request and reads the whole response. Redirects are not followed.

    A parameter whose value is `None` is left out. `timeout` is how many seconds the server may
    stay silent.
    """
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.netloc:
        raise HttpError(f"{url!r} is not an http or https URL")
    if params:
        query = "&".join(filter(None, [parts.query, _encode_query(params)]))
        url = parts._replace(query=query).geturl()
    fields = {name.lower(): value for name, value in (headers or {}).items()}
    if json is not None:
        body = to_json(json)
        fields.setdefault("content-type", "application/json")
    content = body.encode() if isinstance(body, str) else body
    return connected().send(Request(method.upper(), url, fields, content), timeout)


def get(
    url: str,
    *,
    params: Mapping[str, Any] | None = None,
    headers: Mapping[str, str] | None = None,
    timeout: float | None = None,
) -> Response:
    """Sends a GET request."""
    return request("GET", url, params=params, headers=headers, timeout=timeout)


def _encode_query(params: Mapping[str, Any]) -> str:
    # `urlencode` also takes a list of pairs, so callers may have passed one.
    pairs = params.items() if isinstance(params, Mapping) else params
    given = [(name, value) for name, value in pairs if value is not None]
    return urlencode(given, doseq=True)
