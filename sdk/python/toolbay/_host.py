"""What a running tool can ask of the host."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from toolbay._types import to_json

Level = Literal["debug", "info", "warn", "error"]


class Request(NamedTuple):
    """An HTTP request. Header names are in lower case."""

    method: str
    url: str
    headers: dict[str, str]
    body: bytes


@dataclass(frozen=True)
class Response:
    """An HTTP response. Header names are in lower case."""

    status: int
    headers: dict[str, str]
    body: bytes
    # The headers as they came. `headers` joins those of one name, which spoils `set-cookie`.
    raw_headers: Sequence[tuple[str, bytes]] = field(default=(), compare=False, repr=False)

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    @property
    def text(self) -> str:
        """The body, read as UTF-8."""
        return self.body.decode(errors="replace")

    def json(self) -> Any:
        return json.loads(self.body)

    def header_lines(self) -> Sequence[tuple[str, bytes]]:
        """Each header on its own, even in a response that a test made from `headers` alone."""
        return self.raw_headers or [(name, value.encode()) for name, value in self.headers.items()]


class Store(Protocol):
    """The host's key-value store, in which each value is UTF-8 JSON."""

    def get(self, key: str) -> bytes | None: ...
    def set(self, key: str, value: bytes) -> None: ...
    def delete(self, key: str) -> None: ...
    def keys(self) -> list[str]: ...
    def increment(self, key: str, by: int) -> int: ...
    def update(self, key: str, change: Callable[[bytes | None], bytes]) -> None: ...


class Host(Protocol):
    """The real host inside a component, and `testing.FakeHost` in a unit test."""

    store: Store

    def log(self, level: Level, message: str) -> None: ...
    def progress(self, done: float, total: float | None, message: str | None) -> None: ...
    def context(self) -> str: ...
    def call(self, tool: str, arguments: str) -> str: ...
    def send(self, request: Request, timeout: float | None) -> Response: ...
    async def send_async(self, request: Request, timeout: float | None) -> Response: ...


current: Host | None = None


def connected() -> Host:
    if current is None:
        raise RuntimeError(
            "there is no host outside a call; in a unit test, use toolbay.testing.FakeHost"
        )
    return current


@dataclass(frozen=True)
class Folder:
    """A granted folder, and where the tool finds it."""

    name: str
    path: str
    access: Literal["read", "write"]


@dataclass(frozen=True)
class Context:
    """Facts about the running call."""

    call_id: str
    principal: str
    config: dict[str, Any]
    folders: list[Folder]
    cwd: str | None
    remaining_ms: int


class CallError(Exception):
    """A dependency's tool failed. `code` is the host's error code, such as `TIMEOUT`."""

    def __init__(self, tool: str, code: str, message: str) -> None:
        super().__init__(f"{tool} failed with {code}: {message}")
        self.code = code


def log(message: str, level: Level = "info") -> None:
    """Writes a line to the call log. Outside a call it does nothing."""
    if current is not None:
        current.log(level, message)


def progress(done: float, total: float | None = None, message: str | None = None) -> None:
    """Tells the caller how far the work has come. Outside a call it does nothing."""
    if current is not None:
        current.progress(done, total, message)


def context() -> Context:
    """Gives the plugin's config, its folders, and who is calling."""
    fields = json.loads(connected().context())
    return Context(
        call_id=fields["callId"],
        principal=fields["principal"],
        config=fields["config"] or {},
        folders=[Folder(each["name"], each["path"], each["access"]) for each in fields["folders"]],
        cwd=fields["cwd"],
        remaining_ms=fields["remainingMs"],
    )


def call(tool: str, /, **arguments: Any) -> Any:
    """Gives the output of a tool of one of the manifest's `dependencies`, or raises `CallError`."""
    result = json.loads(connected().call(tool, to_json(arguments)))
    if not result["ok"]:
        raise CallError(tool, result["error"]["code"], result["error"]["message"])
    return result.get("output")
