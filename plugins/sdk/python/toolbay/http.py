"""HTTP requests to the origins that the operator granted.

The sandbox has no sockets, so `urllib` and `requests` do not work in it.
"""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode, urlsplit

from toolbay._host import Request, Response, connected
from toolbay._types import to_json

__all__ = ["HttpError", "Request", "Response", "get", "request"]


class HttpError(OSError):
    """No whole response came. A response with a failing status is not an error."""


def request(
    method: str,
    url: str,
    *,
    params: Mapping[str, Any] | None = None,
    headers: Mapping[str, str] | None = None,
    body: bytes | str = b"",
    json: Any = None,
) -> Response:
    """Sends one request and reads the whole response. Redirects are not followed."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.netloc:
        raise HttpError(f"{url!r} is not an http or https URL")
    if params:
        query = "&".join(filter(None, [parts.query, urlencode(params, doseq=True)]))
        url = parts._replace(query=query).geturl()
    fields = {name.lower(): value for name, value in (headers or {}).items()}
    if json is not None:
        body = to_json(json)
        fields.setdefault("content-type", "application/json")
    content = body.encode() if isinstance(body, str) else body
    return connected().send(Request(method.upper(), url, fields, content))


def get(
    url: str,
    *,
    params: Mapping[str, Any] | None = None,
    headers: Mapping[str, str] | None = None,
) -> Response:
    """Sends a GET request."""
    return request("GET", url, params=params, headers=headers)
