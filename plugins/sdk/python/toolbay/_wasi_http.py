"""Sends a request through wasi:http. Loads only inside a component."""

import contextlib
import re
from typing import Any
from urllib.parse import quote, urlsplit

from componentize_py_types import Err
from wit_world.imports import outgoing_handler, streams, types

from toolbay.http import HttpError, Request, Response

# wasi:io takes no more in one blocking write.
_WRITE_SIZE = 4096
_READ_SIZE = 1 << 16
# Everything that already has a meaning in a URL stays as it is.
_URL_PUNCTUATION = "%/:=&?~+!$,;'@()*[]"


def send(request: Request) -> Response:
    try:
        outgoing = _prepare(request)
        body = outgoing.body()
        with outgoing_handler.handle(outgoing, None) as future:
            # A write fails when the exchange has ended, and the future knows better why.
            with contextlib.suppress(Err):
                _write(body, request.body)
            with future.subscribe() as ready:
                ready.block()
            response = _unwrap(_unwrap(future.get()))
        with response:
            return _read(response)
    except Err as error:
        # The query is left out, since it may hold what the caller should not see.
        target = request.url.partition("?")[0]
        raise HttpError(f"{request.method} {target} failed: {_reason(error.value)}") from None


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
            fields.append(name, value.encode())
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


def _write(body: Any, content: bytes) -> None:
    with body.write() as stream:
        for start in range(0, len(content), _WRITE_SIZE):
            stream.blocking_write_and_flush(content[start : start + _WRITE_SIZE])
    types.OutgoingBody.finish(body, None)


def _read(response: Any) -> Response:
    headers: dict[str, str] = {}
    with response.headers() as fields:
        for name, raw in fields.entries():
            value = raw.decode(errors="replace")
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
    content = bytearray()
    with response.consume() as body, body.stream() as stream:
        try:
            while True:
                content += stream.blocking_read(_READ_SIZE)
        except Err as end:
            if not isinstance(end.value, streams.StreamError_Closed):
                raise
    return Response(response.status(), headers, bytes(content))


def _reason(case: Any) -> str:
    """Turns a variant's case, such as `ErrorCode_ConnectionRefused`, into words."""
    if case is None:
        return "the method or the URL is not valid"
    if isinstance(case, streams.StreamError_LastOperationFailed):
        return str(case.value.to_debug_string())
    words = re.sub(r"(?<=.)(?=[A-Z])", " ", type(case).__name__.partition("_")[2]).lower()
    detail = getattr(case, "value", None)
    return f"{words} ({detail})" if isinstance(detail, str) else words
