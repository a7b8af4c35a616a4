"""A stand-in for the host, for unit tests that call a tool's function directly."""

import json
from collections.abc import Callable, Mapping
from typing import Any, Self

from toolbay import _host
from toolbay._types import to_json
from toolbay.http import HttpError, Request, Response
from toolbay.key_value import KeyValueError


class FakeHost:
    """Answers the SDK's functions inside a `with` block, and records logs and progress.

    with FakeHost(config={"unit": "km"}, tools={"add": lambda a, b: a + b}) as host:
        assert distance("Oslo", "Bergen") == 305
    assert host.logs == [("info", "measured")]

    The key-value store starts with `values`, and `host.values` shows what it holds.
    """

    def __init__(
        self,
        *,
        config: Mapping[str, Any] | None = None,
        tools: Mapping[str, Callable[..., Any]] | None = None,
        http: Callable[[Request], Response] | None = None,
        values: Mapping[str, Any] | None = None,
    ) -> None:
        self._config = dict(config or {})
        self._tools = tools or {}
        self._http = http
        self._outer: _host.Host | None = None
        self.logs: list[tuple[str, str]] = []
        self.reports: list[tuple[float, float | None, str | None]] = []
        self.values: dict[str, Any] = dict(values or {})
        self.store: _host.Store = _FakeStore(self)

    def __enter__(self) -> Self:
        self._outer, _host.current = _host.current, self
        return self

    def __exit__(self, *_: object) -> None:
        _host.current = self._outer

    def log(self, level: _host.Level, message: str) -> None:
        self.logs.append((level, message))

    def progress(self, done: float, total: float | None, message: str | None) -> None:
        self.reports.append((done, total, message))

    def context(self) -> str:
        fixed = {"callId": "test", "principal": "test", "cwd": None, "remainingMs": 30_000}
        return to_json({**fixed, "config": self._config, "folders": []})

    def call(self, tool: str, arguments: str) -> str:
        if tool not in self._tools:
            error = {"code": "TOOL_NOT_FOUND", "message": "FakeHost was not given this tool"}
            return to_json({"ok": False, "error": error})
        return to_json({"ok": True, "output": self._tools[tool](**json.loads(arguments))})

    def send(self, request: Request, timeout: float | None = None) -> Response:
        if self._http is None:
            raise HttpError(f"FakeHost was given no `http` function to answer {request.url}")
        return self._http(request)

    async def send_async(self, request: Request, timeout: float | None = None) -> Response:
        return self.send(request, timeout)


class _FakeStore:
    """Keeps the values decoded in `FakeHost.values`, where a test can compare them."""

    def __init__(self, host: FakeHost) -> None:
        self._host = host

    def get(self, key: str) -> bytes | None:
        if key not in self._host.values:
            return None
        return to_json(self._host.values[key]).encode()

    def set(self, key: str, value: bytes) -> None:
        self._host.values[key] = json.loads(value)

    def delete(self, key: str) -> None:
        self._host.values.pop(key, None)

    def keys(self) -> list[str]:
        return list(self._host.values)

    def increment(self, key: str, by: int) -> int:
        current = self._host.values.get(key, 0)
        if type(current) is not int:
            raise KeyValueError(f"the value of {key!r} is not an integer")
        self._host.values[key] = current + by
        return current + by

    def update(self, key: str, change: Callable[[bytes | None], bytes]) -> None:
        self.set(key, change(self.get(key)))
