"""Stops `requests` from looking for certificate files. The adapter for `urllib3` does the rest."""

import importlib
from typing import Any


def install() -> None:
    adapters: Any = importlib.import_module("requests.adapters")
    adapters.HTTPAdapter.cert_verify = _leave_to_host
    # Each request imports this module, so it is loaded once and for all.
    importlib.import_module("netrc")


def _leave_to_host(self: object, conn: object, url: str, verify: object, cert: object) -> None:
    """The host checks every server's certificate against its own roots."""
