"""The key-value store, through wasi:keyvalue. Loads only inside a component."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from componentize_py_types import Err
from wit_world.imports import atomics, store

from toolbay.key_value import KeyValueError

_ACCESS_DENIED = (
    "the key-value store refused this: the manifest must ask for `capabilities.key_value`, "
    "and a read-only call may not write"
)


class Store:
    def get(self, key: str) -> bytes | None:
        with _open_bucket() as bucket:
            stored: bytes | None = bucket.get(key)
            return stored

    def set(self, key: str, value: bytes) -> None:
        with _open_bucket() as bucket:
            bucket.set(key, value)

    def delete(self, key: str) -> None:
        with _open_bucket() as bucket:
            bucket.delete(key)

    def keys(self) -> list[str]:
        with _open_bucket() as bucket:
            page = bucket.list_keys(None)
            keys = list(page.keys)
            while page.cursor is not None:
                page = bucket.list_keys(page.cursor)
                keys += page.keys
            return keys

    def increment(self, key: str, by: int) -> int:
        with _open_bucket() as bucket:
            return int(atomics.increment(bucket, key, by))

    def update(self, key: str, change: Callable[[bytes | None], bytes]) -> None:
        with _open_bucket() as bucket:
            attempt: atomics.Cas | None = atomics.Cas.new(bucket, key)
            while attempt is not None:
                attempt = _try_swap(attempt, change)


def _try_swap(attempt: atomics.Cas, change: Callable[[bytes | None], bytes]) -> atomics.Cas | None:
    """Gives the next attempt if another call wrote the key first."""
    value = change(attempt.current())
    try:
        atomics.swap(attempt, value)
    except Err as error:
        if isinstance(error.value, atomics.CasError_CasFailed):
            return error.value.value
        raise _to_exception(error.value.value) from None
    return None


@contextlib.contextmanager
def _open_bucket() -> Iterator[store.Bucket]:
    """Each operation opens the bucket, so that a kept instance holds no handle between calls."""
    try:
        with store.open("default") as bucket:
            yield bucket
    except Err as error:
        raise _to_exception(error.value) from None


def _to_exception(case: Any) -> KeyValueError:
    if isinstance(case, store.Error_Other):
        return KeyValueError(case.value)
    if isinstance(case, store.Error_AccessDenied):
        return KeyValueError(_ACCESS_DENIED)
    return KeyValueError("the host has no key-value store named `default`")
