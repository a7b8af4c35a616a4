"""Gives the connections of `urllib3` the socket that leads to the host."""

from typing import Any

from urllib3 import HTTPSConnectionPool, connection

from toolbay._adapters.for_http_client import connect

_PLAIN_OPTIONS = {"timeout", "blocksize", "proxy", "proxy_config"}


def install() -> None:
    module: Any = connection
    module.HTTPConnection.connect = connect
    # The original asks the operating system whether the server has hung up.
    module.HTTPConnection.is_connected = property(lambda self: self.sock is not None)
    # Without `ssl`, urllib3 has only a placeholder for this class.
    module.HTTPSConnection = HTTPSConnection
    pool: Any = HTTPSConnectionPool
    pool.ConnectionCls = HTTPSConnection


class HTTPSConnection(connection.HTTPConnection):
    """The host makes the TLS connection, so the options for TLS are dropped."""

    default_port = 443  # type: ignore[misc]

    def __init__(self, host: str, port: int | None = None, **options: Any) -> None:
        plain_options = {name: options[name] for name in _PLAIN_OPTIONS & options.keys()}
        super().__init__(host, port, **plain_options)

    def connect(self) -> None:
        connect(self)
        # The host always checks the certificate, so urllib3 need not warn.
        self.is_verified = True
