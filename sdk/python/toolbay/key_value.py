"""Values that outlive a call. The manifest must ask for `capabilities.key_value`.

A value is anything that a tool could return. It is stored as JSON, and read back as plain JSON.
"""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from toolbay._host import connected
from toolbay._types import to_json

__all__ = ["KeyValueError", "delete", "get", "increment", "keys", "set", "update"]

Value = TypeVar("Value")


class KeyValueError(Exception):
    """The store refused an operation, or could not carry it out."""


def get(key: str, default: Any = None) -> Any:
    """Gives the key's value, or `default` if there is no such key."""
    stored = connected().store.get(_checked(key))
    return default if stored is None else _decode(key, stored)


def set(key: str, value: Any) -> None:  # noqa: A001 - every SDK uses this name.
    """Stores a value, in place of any that the key had."""
    connected().store.set(_checked(key), _encode(value))


def delete(key: str) -> None:
    """Removes a key. It is no error if there is none."""
    connected().store.delete(_checked(key))


def keys() -> list[str]:
    """Gives all keys, sorted."""
    return sorted(connected().store.keys())


def increment(key: str, by: int = 1) -> int:
    """Adds to an integer in one step, and gives the sum. A missing key counts as 0."""
    # The bindings would trap on anything else.
    if not isinstance(by, int) or not -(2**63) <= by < 2**63:
        raise ValueError(f"`by` must be an integer that fits in 64 bits, not {by!r}")
    return connected().store.increment(_checked(key), by)


def update(key: str, change: Callable[[Any], Value]) -> Value:
    """Stores and gives `change(current)`, where `current` is `None` for a missing key.

    If another call writes the key meanwhile, `change` runs again on the newer value. So it should
    do nothing but compute.
    """
    value: Value

    def change_stored(stored: bytes | None) -> bytes:
        nonlocal value
        value = change(None if stored is None else _decode(key, stored))
        return _encode(value)

    connected().store.update(_checked(key), change_stored)
    return value


def _checked(key: str) -> str:
    """The bindings trap on anything but a string, and on a lone surrogate in one."""
    if not isinstance(key, str):
        raise TypeError(f"a key must be a string, not {type(key).__name__}")
    key.encode()
    return key


def _encode(value: Any) -> bytes:
    return to_json(value).encode()


def _decode(key: str, stored: bytes) -> Any:
    try:
        return json.loads(stored.decode())
    except ValueError:
        raise KeyValueError(f"the value of {key!r} is not JSON") from None
