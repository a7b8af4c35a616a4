"""Sends a request through wasi:http. Loads only inside a component.

An exchange is a generator that yields a pollable whenever it has to wait. `send` blocks on each
one, and `send_async` hands it to the event loop.
"""

import contextlib
import re
from collections.abc import Generator
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

from componentize_py_types import Err
from wit_world.imports import outgoing_handler, streams, types

from toolbay import _wasi_poll
from toolbay.http import HttpError, HttpTimeout, Request, Response

Result = TypeVar("Result")
Steps = Generator[Any, None, Result]

_READ_SIZE = 1 << 16
# Everything that already has a meaning in a URL stays as it is.
_URL_PUNCTUATION = "%/:=&?~+!$,;'@()*[]"


def send(request: Request, timeout: float | None) -> Response:
    with contextlib.closing(_exchange(request)) as steps:
        while True:
            try:
                pollable = next(steps)
            except StopIteration as end:
                response: Response = end.value
                return response
            if not _wasi_poll.wait([pollable], timeout):
                raise _timed_out(request, timeout)


async def send_async(request: Request, timeout: float | None) -> Response:
    # Most tools have no use for asyncio, which is large. The caller has loaded it already.
    import asyncio

    loop: Any = asyncio.get_running_loop()
    async with loop.request_slots:
        with contextlib.closing(_exchange(request)) as steps:
            while True:
                try:
                    pollable = next(steps)
                except StopIteration as end:
                    response: Response = end.value
                    return response
                try:
                    await asyncio.wait_for(loop.wait_until_ready(pollable), timeout)
                except TimeoutError:
                    raise _timed_out(request, timeout) from None


def _exchange(request: Request) -> Steps[Response]:
    try:
        outgoing = _prepare(request)
        body = outgoing.body()
        with outgoing_handler.handle(outgoing, None) as future:
            # A write fails when the exchange has ended, and the future knows better why.
            with contextlib.suppress(Err):
                yield from _write(body, request.body)
            yield from _wait_for(future)
            response = _unwrap(_unwrap(future.get()))
        with response:
            return (yield from _read(response))
    except Err as error:
        raise HttpError(_failure(request, _reason(error.value))) from None


def _wait_for(resource: Any) -> Steps[None]:
    with resource.subscribe() as pollable:
        yield pollable


def _timed_out(request: Request, timeout: float | None) -> HttpTimeout:
    return HttpTimeout(_failure(request, f"timed out after {timeout} s"))


def _failure(request: Request, reason: str) -> str:
    # The query is left out, since it may hold what the caller should not see.
    target = request.url.partition("?")[0]
    return f"{request.method} {target} failed: {reason}"


def _unwrap(result: Any) -> Any:
    if isinstance(result, Err):
        raise result
    return result.value


def _prepare(request: Request) -> Any:
    headers = dict(request.headers)
    if request.body or request.method in ("POST", "PUT", "PATCH"):
        headers["content-length"] = str(len(request.body))
    fields = types.Fields()
    for name, value in headers.items():
        try:
            fields.append(name, value.encode(errors="surrogateescape"))
        except Err as error:
            raise HttpError(f"the header {name} cannot be sent: {_reason(error.value)}") from None

    url = urlsplit(request.url)
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    known_method = getattr(types, f"Method_{request.method.title()}", None)
    outgoing = types.OutgoingRequest(fields)
    outgoing.set_method(known_method() if known_method else types.Method_Other(request.method))
    outgoing.set_scheme(types.Scheme_Https() if url.scheme == "https" else types.Scheme_Http())
    outgoing.set_authority(url.netloc)
    outgoing.set_path_with_query(quote(path, safe=_URL_PUNCTUATION))
    return outgoing


def _write(body: Any, content: bytes) -> Steps[None]:
    with body.write() as stream:
        written = 0
        while written < len(content):
            yield from _wait_for(stream)
            piece = content[written : written + stream.check_write()]
            stream.write(piece)
            written += len(piece)
        if content:
            stream.flush()
            yield from _wait_for(stream)
    types.OutgoingBody.finish(body, None)


def _read(response: Any) -> Steps[Response]:
    with response.headers() as fields:
        raw_headers = fields.entries()
    headers: dict[str, str] = {}
    for name, raw in raw_headers:
        value = raw.decode(errors="replace")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value

    content = bytearray()
    with response.consume() as body, body.stream() as stream:
        try:
            while True:
                yield from _wait_for(stream)
                content += stream.read(_READ_SIZE)
        except Err as end:
            if not isinstance(end.value, streams.StreamError_Closed):
                raise
    return Response(response.status(), headers, bytes(content), raw_headers)


def _reason(case: Any) -> str:
    """Turns a variant's case, such as `ErrorCode_ConnectionRefused`, into words."""
    if case is None:
        return "the method or the URL is not valid"
    if isinstance(case, streams.StreamError_LastOperationFailed):
        return str(case.value.to_debug_string())
    words = re.sub(r"(?<=.)(?=[A-Z])", " ", type(case).__name__.partition("_")[2]).lower()
    detail = getattr(case, "value", None)
    return f"{words} ({detail})" if isinstance(detail, str) else words
