"""Makes `urlopen` raise `URLError` when a server cannot be reached.

`urlopen` wraps only the errors of sending. Here every failure shows when the response is read.
"""

from typing import Any
from urllib.error import URLError
from urllib.request import AbstractHTTPHandler

from toolbay.http import HttpError, HttpTimeout


def install() -> None:
    handler: Any = AbstractHTTPHandler
    original = handler.do_open

    def do_open(*arguments: Any, **options: Any) -> Any:
        try:
            return original(*arguments, **options)
        except HttpTimeout:
            # A slow response is a plain `TimeoutError` outside the sandbox too.
            raise
        except HttpError as error:
            raise URLError(error) from None

    handler.do_open = do_open
