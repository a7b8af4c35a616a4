"""Python as people write it, built by the real toolchain and run in the real sandbox.

The project is authoring/ordinary. It is built once, and one server answers every call.
"""

import base64
import contextlib
import gzip
import http.server
import json
import shutil
import socket
import ssl
import subprocess
import threading
import time
from pathlib import Path
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import pytest
from conftest import ROOT, Home, require

PROJECT = Path(__file__).parent / "authoring" / "ordinary"
LIBRARIES = ["requests", "httpx", "urllib"]
GUESTS_AT_MEETING = 5


class Site(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    meeting = threading.Barrier(GUESTS_AT_MEETING)
    flaky_statuses = iter([503, 503, 200])

    def respond(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        url = urlsplit(self.path)
        match url.path:
            case "/text":
                self.answer(200, "blåbær".encode(), ("content-type", "text/plain; charset=utf-8"))
            case "/redirect":
                self.answer(302, b"", ("location", url.query or "/text"))
            case "/gzip":
                self.answer(200, gzip.compress(b"packed"), ("content-encoding", "gzip"))
            case "/japanese":
                content_type = ("content-type", "text/plain; charset=shift_jis")
                self.answer(200, "こんにちは".encode("shift_jis"), content_type)
            case "/cookies":
                lasting = "a=1; Expires=Fri, 01 Jan 2100 00:00:00 GMT"
                self.answer(200, b"", ("set-cookie", lasting), ("set-cookie", "b=2"))
            case "/echo":
                headers = {name.lower(): value for name, value in self.headers.items()}
                echo = {"query": url.query, "headers": headers, "body": body.decode()}
                self.answer(200, json.dumps(echo).encode())
            case "/flaky":
                self.answer(next(self.flaky_statuses), b"one\ntwo\n")
            case "/meeting":
                # No request is answered until several are under way at once.
                self.meeting.wait(timeout=15)
                self.answer(200, body)
            case "/slow":
                time.sleep(3)
                self.close_connection = True
            case _:
                self.answer(404, b"no such page")

    do_GET = do_POST = do_PUT = respond

    def answer(self, status, body, *headers):
        self.send_response(status)
        for name, value in [*headers, ("content-length", str(len(body)))]:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        """The requests would bury a failing test's own output."""


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128


@contextlib.contextmanager
def serving(tls=None):
    """Gives the origin of a `Site` on loopback."""
    with Server(("127.0.0.1", 0), Site) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        server.shutdown()


def make_certificate(folder):
    """Gives the file of a new certificate for loopback, and a context that serves with it."""
    certificate, key = folder / "certificate.pem", folder / "key.pem"
    command = [require("openssl", "apt-get install openssl"), "req", "-x509", "-nodes"]
    command += ["-newkey", "rsa:2048", "-subj", "/CN=test", "-out", certificate, "-keyout", key]
    command += ["-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return certificate, context


@pytest.fixture(scope="module")
def origins(tmp_path_factory):
    certificate, trusted_tls = make_certificate(tmp_path_factory.mktemp("trusted"))
    _, untrusted_tls = make_certificate(tmp_path_factory.mktemp("untrusted"))
    with (
        serving() as plain,
        serving(trusted_tls) as secure,
        serving(untrusted_tls) as untrusted,
        serving() as denied,
        socket.socket() as unused,
    ):
        # A port that is bound and does not listen refuses every connection.
        unused.bind(("127.0.0.1", 0))
        down = f"http://127.0.0.1:{unused.getsockname()[1]}"
        yield SimpleNamespace(
            plain=plain,
            secure=secure,
            untrusted=untrusted,
            denied=denied,
            down=down,
            certificate=certificate,
        )


@pytest.fixture(scope="module")
def home(tmp_path_factory, compiled_code, origins):
    """A set-up in which the project is built and granted."""
    home = Home(tmp_path_factory.mktemp("ordinary"), compiled_code)
    home.env["SSL_CERT_FILE"] = str(origins.certificate)
    # On a busy machine, a debug build needs more than the default to compile an interpreter.
    home.config.write_text("host: { compile_timeout: 30min }\n")

    project = shutil.copytree(PROJECT, home.path / "project")
    (project / "toolbay").symlink_to(ROOT / "sdk/python/toolbay")
    granted = [origins.plain, origins.secure, origins.untrusted, origins.down]
    capabilities = {"http": granted, "key_value": "1MiB"}
    with (project / "ordinary.yaml").open("a") as manifest:
        manifest.write(f"capabilities: {json.dumps(capabilities)}\n")
    home.run("build", str(project))
    home.run("grant", "ordinary", "--yes")
    yield home
    home.close()


@pytest.fixture(scope="module")
def result_of(home):
    """Calls a tool, and gives the result object."""
    server = home.serve_http("--no-auth")

    def result_of(tool, /, **arguments):
        body = json.dumps({"name": tool, "arguments": arguments}).encode()
        request = Request(f"{server}/v1/calls", body, {"content-type": "application/json"})
        try:
            with urlopen(request) as response:
                return json.load(response)
        except HTTPError as error:
            return json.load(error)

    return result_of


@pytest.fixture(scope="module")
def call(result_of):
    """Calls a tool that must succeed, and gives its output."""

    def call(tool, /, **arguments):
        result = result_of(tool, **arguments)
        assert result["ok"], result
        return result.get("output")

    return call


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_page_is_read_over_http_and_https_and_through_redirects(call, origins, library):
    for url in [
        f"{origins.plain}/text",
        f"{origins.secure}/text",
        f"{origins.plain}/redirect",
        f"{origins.plain}/redirect?{origins.secure}/text",
    ]:
        assert call("get_text", library=library, url=url) == "blåbær", url


@pytest.mark.parametrize("library", ["requests", "httpx"])
def test_a_body_is_unpacked_and_decoded(call, origins, library):
    assert call("get_text", library=library, url=f"{origins.plain}/gzip") == "packed"
    assert call("get_text", library=library, url=f"{origins.plain}/japanese") == "こんにちは"


@pytest.mark.parametrize("library", [*LIBRARIES, "toolbay"])
def test_a_query_headers_and_a_large_body_arrive(call, origins, library):
    document = {"text": "é" * 200_000}
    echo = call("post_json", library=library, url=f"{origins.secure}/echo", document=document)
    assert echo["query"] == "q=bl%C3%A5+b%C3%A6r"
    assert echo["headers"]["x-note"] == "hello"
    assert json.loads(echo["body"]) == document


@pytest.mark.parametrize("library", ["requests", "httpx"])
def test_a_session_keeps_cookies_and_credentials(call, origins, library):
    headers = call("log_in", library=library, origin=origins.plain)
    assert headers["cookie"] == "a=1; b=2"
    assert headers["authorization"] == "Basic YWRhOnNlY3JldA=="


def test_generators_and_files_are_uploaded(call, origins):
    chunked, *forms = call("upload", url=f"{origins.plain}/echo")
    assert chunked == "one\r\ntwo"
    assert ["\r\n\r\na note\r\n" in form for form in forms] == [True, True]


def test_requests_retries_and_streams(call, origins):
    assert call("get_with_retries", url=f"{origins.plain}/flaky") == ["one", "two"]


@pytest.mark.parametrize(
    ("library", "unreachable", "timed_out", "not_found"),
    [
        (
            "requests",
            "requests.exceptions.ConnectionError",
            "requests.exceptions.ReadTimeout",
            "requests.exceptions.HTTPError",
        ),
        ("httpx", "httpx.ConnectError", "httpx.ReadTimeout", "httpx.HTTPStatusError"),
        ("urllib", "urllib.error.URLError", "toolbay.http.HttpTimeout", "urllib.error.HTTPError"),
        ("toolbay", "toolbay.http.HttpError", "toolbay.http.HttpTimeout", "no such page"),
    ],
)
def test_each_library_raises_its_own_errors(
    call, origins, library, unreachable, timed_out, not_found
):
    for origin in (origins.denied, origins.down, origins.untrusted):
        assert call("get_text", library=library, url=f"{origin}/text") == unreachable, origin
    assert call("get_text", library=library, url=f"{origins.plain}/slow", timeout=0.1) == timed_out
    assert call("get_text", library=library, url=f"{origins.plain}/missing") == not_found


def test_the_error_of_urlopen_holds_the_page(call, origins):
    page = call("read_error_page", url=f"{origins.plain}/missing")
    assert page == [404, "Not Found", "no such page"]


def test_a_redirect_to_a_denied_origin_fails_and_names_it(result_of, origins):
    result = result_of("get_unguarded", url=f"{origins.plain}/redirect?{origins.denied}/text")
    assert f"GET {origins.denied}/text failed" in result["error"]["message"]


def test_gathered_requests_overlap_and_stay_within_the_limit_on_handles(call, origins):
    count = GUESTS_AT_MEETING * 30
    texts = call("gather_texts", url=f"{origins.plain}/meeting", count=count)
    assert texts == [str(number) for number in range(count)]


def test_an_abandoned_request_does_not_harm_the_next(call, origins):
    outcomes = call("give_up", slow_url=f"{origins.plain}/slow", quick_url=f"{origins.plain}/text")
    assert outcomes == ["ReadTimeout", "TimeoutError", "blåbær"]


def test_a_plain_tool_can_run_an_event_loop(call):
    order, seconds = call("sleep_in_turn", delays=[0.4, 0, 0.2])
    assert order == [0, 0.2, 0.4]
    assert seconds >= 0.4


def test_a_deadlock_is_reported_at_once(result_of):
    assert "every task is waiting" in result_of("wait_for_nothing")["error"]["message"]


def test_dates_decimals_and_paths_cross_in_both_directions(call, result_of):
    invoice = {"due": "2024-02-28", "amount": 0.2, "file": "bills/a.txt"}
    postponed = {"due": "2024-02-29", "amount": "0.30", "file": "bills/a.pdf"}
    assert call("postpone", invoice=invoice) == postponed

    error = result_of("postpone", invoice=invoice | {"due": "tomorrow"})["error"]
    assert error["code"] == "INVALID_ARGUMENTS"
    assert "due: expected a date such as" in error["message"]


def test_any_time_zone_can_be_named_in_a_call(call, result_of):
    noon = "2024-07-01T12:00:00Z"
    assert call("in_zone", moment=noon, zone="Europe/Oslo") == "2024-07-01T14:00:00+02:00"
    assert call("in_zone", moment=noon, zone="Asia/Kathmandu") == "2024-07-01T17:45:00+05:45"
    error = result_of("in_zone", moment=noon, zone="Europe/Atlantis")["error"]
    assert "No time zone found with key Europe/Atlantis" in error["message"]


@pytest.mark.parametrize("codec", ["latin-1", "cp1252", "utf-16", "idna", "euc-kr", "utf-8-sig"])
def test_any_codec_can_be_named_in_a_call(call, codec):
    assert base64.b64decode(call("encode", text="æß", codec=codec)) == "æß".encode(codec)


def test_modules_are_imported_inside_functions(call):
    assert call("parse_date", text="17 May 1814") == "1814-05-17"
    assert call("read_mail", text="Subject: =?utf-8?q?bl=C3=A5?=\n\n1 2 9") == ["blå", 2]
    assert call("has_ssl") is False
    # No file of the project names these. The last is a package's module that nothing has loaded.
    names = ["sqlite3", "xml.etree.ElementTree", "tomllib", "unittest.mock", "idna.uts46data"]
    assert call("import_by_name", names=names) == names


def test_a_stored_value_reaches_later_calls(call):
    assert call("recall", key="city") == "nothing"
    call("remember", key="city", value={"name": "Tromsø"})
    assert call("recall", key="city") == {"name": "Tromsø"}
    assert [call("count_visits", by=by) for by in (1, 5)] == [1, 6]
    assert call("recall", key="visits") == 6


def test_keys_are_listed_in_order_until_they_are_deleted(call):
    listed, left = call("list_many_keys", count=1100)
    assert listed == sorted(f"item {number}" for number in range(1100))
    assert left == []


def test_an_update_starts_again_when_the_value_has_changed(call):
    assert call("update_with_rival") == {"seen": [None, ["rival"]], "result": ["rival", "mine"]}
    assert call("recall", key="names") == ["rival", "mine"]


def test_an_update_that_raises_stores_nothing(call, result_of):
    assert "unsupported operand" in result_of("halve", key="unset")["error"]["message"]
    assert call("recall", key="unset") == "nothing"


def test_the_store_says_why_it_refuses(call, result_of):
    assert "a read-only call may not write" in call("remember_while_read_only")
    error = result_of("remember", key="large", value="x" * 2**20)["error"]
    assert "key_value" in error["message"]
