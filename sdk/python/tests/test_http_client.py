"""The socket that `http.client`, and the libraries built on it, are given in the sandbox."""

import http.client

import pytest

from toolbay._adapters.for_http_client import HTTPSConnection, connect
from toolbay.http import Request, Response
from toolbay.testing import FakeHost


@pytest.fixture
def sent():
    """The requests that reach the host, which answers each with two cookies."""
    requests = []

    def answer(request):
        requests.append(request)
        lines = [("content-length", b"2"), ("set-cookie", b"a=1"), ("set-cookie", b"b=2")]
        return Response(201, {}, b"ok", lines)

    with FakeHost(http=answer):
        yield requests


def test_one_connection_carries_several_exchanges(sent):
    connection = HTTPSConnection("example.com")
    connect(connection)
    for body in (b"whole", iter([b"in\r\n", b"chunks"])):
        connection.request("PUT", "/a?b", body, {"Connection": "keep-alive", "X-Name": "å"})
        response = connection.getresponse()
        assert (response.status, response.reason, response.read()) == (201, "Created", b"ok")
        assert response.headers.get_all("set-cookie") == ["a=1", "b=2"]

    headers = {"accept-encoding": "identity", "x-name": b"\xe5".decode(errors="surrogateescape")}
    assert sent == [
        Request("PUT", "https://example.com/a?b", headers, b"whole"),
        Request("PUT", "https://example.com/a?b", headers, b"in\r\nchunks"),
    ]


@pytest.mark.parametrize(
    ("host", "tunnel", "target", "url"),
    [
        ("[::1]:8080", None, "/a", "http://[::1]:8080/a"),
        ("proxy.example:3128", "example.com", "/a", "http://example.com/a"),
        ("proxy.example:3128", None, "http://example.com/a", "http://example.com/a"),
    ],
)
def test_a_request_goes_to_the_server_and_never_to_a_proxy(sent, host, tunnel, target, url):
    connection = http.client.HTTPConnection(host)
    if tunnel:
        connection.set_tunnel(tunnel)
    connect(connection)
    connection.request("GET", target)
    connection.getresponse()
    assert [request.url for request in sent] == [url]
