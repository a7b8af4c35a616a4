"""Fixtures for the tests that drive the real binary. Start them with tests/external/run."""

import json
import os
import re
import shutil
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]

pytest_plugins = ["console"]


def pytest_addoption(parser):
    parser.addoption("--long", action="store_true", help="also run the tests marked `long`")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--long"):
        long = [item for item in items if item.get_closest_marker("long")]
        config.hook.pytest_deselected(items=long)
        items[:] = [item for item in items if item not in long]


def pytest_configure(config):
    config.addinivalue_line("markers", "long: it takes minutes, and runs only with --long")
    if "TOOLBAY_BIN" not in os.environ:
        raise pytest.UsageError("start these tests with tests/external/run")


def wait_for(condition, what, timeout=30):
    """Gives the first true value of `condition()`, or fails the test."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"waited {timeout} s for {what}")
        time.sleep(0.02)
    return value


def require(program, remedy):
    """Gives the path of a program that `run` cannot install, or fails with how to get it."""
    return shutil.which(program) or pytest.fail(f"{program} is not on PATH: {remedy}")


class Home:
    """A temporary set-up of Toolbay: its folders, its operator file and its servers."""

    def __init__(self, path, cache):
        self.path = path
        self.binary = os.environ["TOOLBAY_BIN"]
        self.manifests = path / "manifests"
        self.state = path / "state"
        self.cache = cache
        self.config = path / "toolbay.yaml"
        self.manifests.mkdir(parents=True)
        self.config.write_text("{}\n")
        self.env = os.environ | {
            "TOOLBAY_MANIFESTS": str(self.manifests),
            "TOOLBAY_STATE": str(self.state),
            "TOOLBAY_CACHE": str(self.cache),
            "TOOLBAY_CONFIG": str(self.config),
        }
        self.is_proxied = False
        self._servers = []

    def install(self, *bundled):
        """Copies bundled plugins into the manifests folder."""
        for name in bundled:
            for suffix in (".wasm", ".yaml"):
                shutil.copy(ROOT / "manifests" / (name + suffix), self.manifests)

    def run(self, *args, status=0, cwd=None, stdin=""):
        """Runs a command to its end and checks its exit status, unless `status` is None."""
        done = subprocess.run(
            [self.binary, *args],
            env=self.env,
            cwd=cwd or self.path,
            input=stdin,
            capture_output=True,
            text=True,
            check=False,
        )
        assert status in (None, done.returncode), f"{args}\n{done.stdout}\n{done.stderr}"
        return done

    def call(self, tool, arguments, *flags):
        """Gives the result object of `toolbay call`, whether or not the call went well."""
        done = self.run("call", tool, json.dumps(arguments), *flags, status=None)
        assert done.returncode in (0, 1), done.stderr
        return json.loads(done.stdout)

    def serve_http(self, *flags):
        """Starts `serve --http` on a free loopback port and gives its address.

        What the server prints, such as the console's link, is in `self.server_log`.
        """
        self.server_log = self.path / f"server-{len(self._servers)}.log"
        with self.server_log.open("w") as log:
            server = subprocess.Popen(
                [self.binary, "serve", "--http", "127.0.0.1:0", *flags],
                env=self.env,
                cwd=self.path,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.server = self.adopt(server)

        def address():
            printed = self.server_log.read_text()
            assert server.poll() is None, printed
            return re.search(r"http://127\.0\.0\.1:\d+(?=\D)", printed)

        return wait_for(address, "the server's address")[0]

    def adopt(self, process):
        """Has `process` killed when the test ends."""
        self._servers.append(process)
        return process

    def post(self, url, token, path, body):
        """Sends JSON to a server that `serve_http` started, and gives the JSON of its answer."""
        headers = {"authorization": f"Bearer {token}", "content-type": "application/json"}
        request = urllib.request.Request(url + path, json.dumps(body).encode(), headers)
        try:
            response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        except urllib.error.HTTPError as refusal:
            response = refusal
        with response:
            return json.load(response)

    def stdio_server(self, *flags):
        """How an MCP client starts `serve`: the keywords of its stdio parameters."""
        return {"command": self.binary, "args": ["serve", *flags], "env": self.env}

    def node_script(self, script):
        """Copies a script to where it can import package.json's packages; gives the copy."""
        modules = self.path / "node_modules"
        if not modules.exists():
            modules.symlink_to(os.environ["TOOLBAY_NODE_MODULES"])
        return shutil.copy(script, self.path)

    def close(self):
        for server in self._servers:
            server.kill()
            server.wait()


@pytest.fixture(scope="session")
def compiled_code(tmp_path_factory):
    """One cache for the whole run, so that a component is compiled once."""
    return tmp_path_factory.mktemp("compiled")


@pytest.fixture
def home(tmp_path, compiled_code):
    home = Home(tmp_path / "home", compiled_code)
    yield home
    home.close()


@pytest.fixture
def terminal(home):
    # That module imports this one.
    from terminal import Terminal

    started = []

    def start(line, columns=80, **env):
        started.append(Terminal(home, line, columns, env))
        return started[-1]

    yield start
    for each in started:
        each.process.kill()
        each.process.wait()
        os.close(each.fd)
