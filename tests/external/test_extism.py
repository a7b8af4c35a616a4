"""The test plugins in the crate extism-pdk, each run from a manifest alone."""

import json
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from conftest import ROOT, require

PDK_VERSION = "1.4.1"


@pytest.fixture(scope="module")
def published():
    """The crate's built plugins. Cargo fetches it, as the guests' lock file pins it."""
    cargo = require("cargo", "install Rust")
    manifest = ROOT / "plugins" / "Cargo.toml"
    command = [cargo, "metadata", "--locked", "--format-version=1", f"--manifest-path={manifest}"]
    packages = json.loads(subprocess.check_output(command))["packages"]
    [pdk] = [package for package in packages if package["name"] == "extism-pdk"]
    assert pdk["version"] == PDK_VERSION
    return Path(pdk["manifest_path"]).parent / "test"


@pytest.fixture
def install(home, published):
    def install(stem, **keys):
        shutil.copy(published / f"{stem}.wasm", home.manifests)
        (home.manifests / f"{stem}.json").write_text(json.dumps({"name": stem} | keys))

    return install


@pytest.fixture
def server():
    """A web server on loopback, which keeps each `Authorization` header in `seen`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append(self.headers["Authorization"])
            body = b'{"tide": "high"}'
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.send_header("X-Harbour", "north")
            self.end_headers()
            self.wfile.write(body)

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.seen = []
    server.origin = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_count_vowels_reads_text(home, install):
    install("code", export="count_vowels", stdin="{text}")
    assert home.call("code", {"text": "Hello, World!"})["output"] == {"count": 3}


def test_a_request_gets_the_secret_and_gives_the_body(home, install, server):
    token = {"origin": server.origin, "header": "Authorization", "prefix": "Bearer "}
    install("http", capabilities={"http": [server.origin], "secrets": {"token": token}})
    home.env["TIDE_TOKEN"] = "a-long-token"
    home.run("grant", "http", "--secret", "token=env:TIDE_TOKEN", "--yes")

    done = home.run("call", "http", f"url={server.origin}/tide", "--verbose")
    assert json.loads(done.stdout)["output"] == {"tide": "high"}
    assert f"Request to: {server.origin}/tide" in done.stderr
    assert server.seen == ["Bearer a-long-token"]


def test_the_headers_of_a_response_can_be_read(home, install, server):
    install("http_headers", capabilities={"http": [server.origin]})
    home.run("grant", "http_headers", "--yes")
    assert home.call("http_headers", {"url": server.origin})["output"]["x-harbour"] == "north"


def test_a_request_without_a_grant_is_not_sent(home, install, server):
    install("http")
    message = home.call("http", {"url": server.origin})["error"]["message"]
    assert "must list it under `capabilities.http`" in message
    assert server.seen == []


def test_a_function_of_another_host_is_named_by_check(home, install):
    install("host_function")
    done = home.run("check", status=1)
    assert "it needs `hello_world`" in done.stdout + done.stderr
