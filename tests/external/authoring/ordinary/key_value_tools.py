"""Tools that keep values between calls."""

from typing import Any

from toolbay import key_value, tool


@tool
def remember(key: str, value: Any) -> None:
    key_value.set(key, value)


@tool(read_only=True)
def recall(key: str) -> Any:
    return key_value.get(key, "nothing")


@tool(read_only=True)
def remember_while_read_only() -> str:
    try:
        key_value.update("city", lambda _: "Oslo")
    except key_value.KeyValueError as error:
        return str(error)
    return "it was stored"


@tool
def count_visits(by: int) -> int:
    return key_value.increment("visits", by)


@tool
def list_many_keys(count: int) -> tuple[list[str], list[str]]:
    """Gives the keys of some new items, before and after they are deleted."""

    def item_keys() -> list[str]:
        all_keys = key_value.keys()
        return [key for key in all_keys if key.startswith("item")]

    for number in range(count):
        key_value.set(f"item {number}", number)
    listed = item_keys()
    for key in listed:
        key_value.delete(key)
    return listed, item_keys()


@tool
def update_with_rival() -> dict[str, Any]:
    """Writes the key in the middle of its own update, as another call might."""
    seen: list[list[str] | None] = []

    def add_mine(names: list[str] | None) -> list[str]:
        seen.append(names)
        if names is None:
            key_value.set("names", ["rival"])
        return [*(names or []), "mine"]

    result = key_value.update("names", add_mine)
    return {"seen": seen, "result": result}


@tool
def halve(key: str) -> Any:
    return key_value.update(key, lambda number: number / 2)
