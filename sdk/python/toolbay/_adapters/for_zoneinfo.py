"""Keeps every time zone of the `tzdata` package in memory, since a call cannot read its files."""

import importlib
import importlib.util
import io
import os
import zoneinfo
from typing import Any

_zones: dict[str, bytes] = {}


def install() -> None:
    _zones.update(_read_zones())
    # `ZoneInfo` calls this function for each zone that the system has no file for.
    common: Any = importlib.import_module("zoneinfo._common")
    common.load_tzdata = _open_zone
    module: Any = zoneinfo
    module.available_timezones = lambda: set(_zones)


def _read_zones() -> dict[str, bytes]:
    spec = importlib.util.find_spec("tzdata")
    if spec is None or spec.origin is None:
        return {}
    folder = os.path.dirname(spec.origin)
    with open(os.path.join(folder, "zones"), encoding="utf-8") as index:
        names = index.read().split()

    zones = {}
    # Many names are aliases, which can share one copy of the rules.
    distinct: dict[bytes, bytes] = {}
    for name in names:
        with open(os.path.join(folder, "zoneinfo", name), "rb") as file:
            rules = file.read()
        zones[name] = distinct.setdefault(rules, rules)
    return zones


def _open_zone(key: str) -> io.BytesIO:
    if not _zones:
        raise zoneinfo.ZoneInfoNotFoundError(
            "the component was built without time zones: list `tzdata` in requirements.txt, "
            "and import `zoneinfo` in main.py"
        )
    if key not in _zones:
        raise zoneinfo.ZoneInfoNotFoundError(f"No time zone found with key {key}")
    return io.BytesIO(_zones[key])
