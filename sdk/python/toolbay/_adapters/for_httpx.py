"""Replaces the default transports of `httpx` with ones that send through the host."""

import contextlib
import importlib
from collections.abc import Iterator
from typing import Any

import httpx

from toolbay._adapters.headers import forwarded_headers
from toolbay._host import Request, Response, connected
from toolbay.http import HttpError, HttpTimeout


def install() -> None:
    # Each of these modules has its own name for the two classes.
    for name in ("httpx", "httpx._client", "httpx._transports", "httpx._transports.default"):
        module: Any = importlib.import_module(name)
        module.HTTPTransport = HTTPTransport
        module.AsyncHTTPTransport = AsyncHTTPTransport


class HTTPTransport(httpx.BaseTransport):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        """The options are all about connections, which the host makes."""

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        outgoing = _to_host(request, request.read())
        with _httpx_errors():
            response = connected().send(outgoing, _timeout_of(request))
        return _from_host(response)


class AsyncHTTPTransport(httpx.AsyncBaseTransport):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        """The options are all about connections, which the host makes."""

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        outgoing = _to_host(request, await request.aread())
        with _httpx_errors():
            response = await connected().send_async(outgoing, _timeout_of(request))
        return _from_host(response)


def _to_host(request: httpx.Request, body: bytes) -> Request:
    url = request.url
    if url.scheme not in ("http", "https"):
        raise httpx.UnsupportedProtocol("the URL must start with http:// or https://")
    # This leaves out a user name and password, which httpx has already put in a header.
    address = f"{url.scheme}://{url.netloc.decode()}{url.raw_path.decode()}"
    raw_headers = [(name.decode(), value) for name, value in request.headers.raw]
    return Request(request.method, address, forwarded_headers(raw_headers), body)


def _from_host(response: Response) -> httpx.Response:
    headers = [(name.encode(), value) for name, value in response.header_lines()]
    return httpx.Response(response.status, headers=headers, stream=httpx.ByteStream(response.body))


def _timeout_of(request: httpx.Request) -> float | None:
    timeouts: dict[str, float | None] = request.extensions.get("timeout", {})
    return timeouts.get("read")


@contextlib.contextmanager
def _httpx_errors() -> Iterator[None]:
    try:
        yield
    except HttpTimeout as error:
        raise httpx.ReadTimeout(str(error)) from None
    except HttpError as error:
        raise httpx.ConnectError(str(error)) from None
