"""An event loop for the sandbox. Loads only inside a component.

The usual loop needs a pair of sockets to wake itself. This one waits with wasi:io, for timers and
for HTTP requests, so requests that are gathered really do overlap.
"""

import asyncio
from collections.abc import Callable
from typing import Any

from toolbay import _wasi_poll

# A request holds up to five handles, and by default a call may hold 256.
_MAX_REQUESTS = 32


def install() -> None:
    # `asyncio.run` uses the second of these names.
    modules: list[Any] = [asyncio, asyncio.events]
    for module in modules:
        module.new_event_loop = EventLoop


class EventLoop(asyncio.BaseEventLoop):
    """The base class runs callbacks and timers, and leaves waiting to `_selector.select`."""

    def __init__(self) -> None:
        super().__init__()
        self._selector = self
        self._waiters: dict[asyncio.Future[None], Any] = {}
        self.request_slots = asyncio.Semaphore(_MAX_REQUESTS)

    async def wait_until_ready(self, pollable: Any) -> None:
        waiter = self.create_future()
        self._waiters[waiter] = pollable
        try:
            await waiter
        finally:
            del self._waiters[waiter]

    def select(self, timeout: float | None) -> list[asyncio.Future[None]]:
        """Sleeps until a pollable is ready or the time is up, and gives the waiters to wake."""
        if not self._waiters and timeout is None:
            raise RuntimeError("every task is waiting, and nothing is left that could wake one")
        if not self._waiters and timeout == 0:
            return []
        waiters = list(self._waiters)
        ready = _wasi_poll.wait(list(self._waiters.values()), timeout)
        return [waiters[index] for index in ready]

    def _process_events(self, waiters: list[asyncio.Future[None]]) -> None:
        for waiter in waiters:
            if not waiter.done():
                waiter.set_result(None)

    def _write_to_self(self) -> None:
        """This wakes the loop from another thread, and the sandbox has none."""

    def run_in_executor(  # type: ignore[override]
        self, executor: object, function: Callable[..., Any], *arguments: Any
    ) -> asyncio.Future[Any]:
        """Runs the function on the loop itself, so that `asyncio.to_thread` needs no thread."""

        async def run() -> Any:
            return function(*arguments)

        return self.create_task(run())
