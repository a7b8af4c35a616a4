from datetime import date

import pytest

from toolbay import key_value
from toolbay.testing import FakeHost


def test_values_are_stored_as_json():
    with FakeHost(values={"old": 1, "nothing": None}) as host:
        key_value.set("due", (date(2025, 1, 31), "blå"))
        key_value.delete("old")
        key_value.delete("never set")
        assert key_value.get("due") == ["2025-01-31", "blå"]
        assert key_value.get("old", "gone") == "gone"
        assert key_value.get("nothing", "gone") is None
        assert key_value.keys() == ["due", "nothing"]
    assert host.values == {"nothing": None, "due": ["2025-01-31", "blå"]}


def test_changing_what_was_read_does_not_change_the_store():
    with FakeHost(values={"names": ["Ada"]}) as host:
        key_value.get("names").append("Grace")
    assert host.values == {"names": ["Ada"]}


def test_only_an_integer_is_incremented():
    with FakeHost(values={"name": "Ada"}):
        assert key_value.increment("visits") == 1
        assert key_value.increment("visits", by=-3) == -2
        with pytest.raises(key_value.KeyValueError, match="not an integer"):
            key_value.increment("name")


def test_an_update_starts_from_none_and_gives_the_new_value():
    def add_name(names):
        return [*(names or []), "Ada"]

    with FakeHost() as host:
        assert key_value.update("names", add_name) == ["Ada"]
        assert key_value.update("names", add_name) == ["Ada", "Ada"]
    assert host.values == {"names": ["Ada", "Ada"]}


def test_what_the_bindings_would_trap_on_is_refused():
    with FakeHost():
        with pytest.raises(TypeError, match="a key must be a string, not int"):
            key_value.get(7)
        with pytest.raises(UnicodeEncodeError):
            key_value.get("\ud800")
        with pytest.raises(ValueError, match="fits in 64 bits"):
            key_value.increment("visits", by=2**63)
