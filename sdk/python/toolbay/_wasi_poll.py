"""Waits for wasi:io's pollables. Loads only inside a component."""

from typing import Any

from wit_world.imports import monotonic_clock, poll

# The clock takes 64 bits of nanoseconds, and no call lasts anywhere near this long.
_MAX_SECONDS = 24 * 60 * 60


def wait(pollables: list[Any], timeout: float | None) -> list[int]:
    """Gives the indexes of the pollables that are ready, or none if `timeout` seconds pass."""
    if timeout is None:
        return list(poll.poll(pollables))
    seconds = min(max(timeout, 0), _MAX_SECONDS)
    with monotonic_clock.subscribe_duration(int(seconds * 1e9)) as timer:
        ready = poll.poll([*pollables, timer])
    return [index for index in ready if index < len(pollables)]
