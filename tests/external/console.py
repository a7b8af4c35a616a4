"""Fixtures for the console's tests. Each runs in Chromium, and in Firefox behind a TLS proxy."""

import json
import re
import shutil
import socket
import subprocess
import urllib.error
import urllib.request

import pytest
from conftest import ROOT, require, wait_for
from playwright.sync_api import expect, sync_playwright
from postgres import free_port
from private_network import NGINX, make_certificate, system_program

PROBE = ROOT / "tests/fixtures/components/probe.wasm"
PROXY = """server {{ listen 127.0.0.1:{port} ssl; location /bay/ {{
    proxy_pass {upstream};
    proxy_set_header Host $http_host; }} }}"""
SET_UPS = [
    "chromium",
    "firefox-proxied",
    pytest.param("chromium-proxied", marks=pytest.mark.long),
    pytest.param("firefox", marks=pytest.mark.long),
]

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module", params=SET_UPS)
def set_up(request):
    return request.param


@pytest.fixture(scope="module")
def browser(set_up):
    with sync_playwright() as playwright:
        if set_up.startswith("chromium"):
            program = require("chromium", "apt-get install chromium")
            browser = playwright.chromium.launch(executable_path=program)
        else:
            # This channel drives an unchanged Firefox, over WebDriver BiDi.
            program = require("firefox-esr", "apt-get install firefox-esr")
            browser = playwright.firefox.launch(channel="moz-firefox", executable_path=program)
        yield browser
        browser.close()


@pytest.fixture
def page(browser, set_up, home):
    """A page that fails its test on a script's error, a breach of policy or a request elsewhere."""
    home.is_proxied = set_up.endswith("proxied")
    faults = []
    context = browser.new_context(ignore_https_errors=True)
    page = context.new_page()
    page.set_default_timeout(60_000)
    page.on("pageerror", lambda error: faults.append(error))
    # A browser also remarks on refused requests, and on the provider's sign-in page.
    is_remark = re.compile(r"Failed to load|\[DOM\]").match
    page.on("console", lambda line: is_remark(line.text) or faults.append(line.text))
    is_local = re.compile(r"https?://127\.0\.0\.1:|data:").match
    page.on("request", lambda request: is_local(request.url) or faults.append(request.url))
    yield page
    context.close()
    assert faults == []


def start_listening(home, command, port):
    process = home.adopt(subprocess.Popen(command, env=home.env))

    def is_listening():
        assert process.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_for(is_listening, f"{command[0]} to listen")


class Served:
    """A server. `url` reaches it directly, and `address` is where a browser finds its console."""

    def __init__(self, home, *flags):
        if home.is_proxied:
            self._start_behind_proxy(home, flags)
        else:
            self.url = home.serve_http(*flags)
            self.address = self.url + "/"
        self.log = home.server_log

    def _start_behind_proxy(self, home, flags):
        port = free_port()
        self.address = f"https://127.0.0.1:{port}/bay/"
        self.url = home.serve_http("--public-url", self.address, *flags)
        folder = home.path / "nginx"
        folder.mkdir()
        make_certificate(folder, ["localhost"])
        servers = PROXY.format(port=port, upstream=self.url)
        (folder / "nginx.conf").write_text(NGINX.format(folder=folder, servers=servers))
        nginx = system_program("nginx", "nginx")
        start_listening(home, [nginx, "-e", "/dev/null", "-c", folder / "nginx.conf"], port)

    @property
    def link(self):
        return wait_for(lambda: re.search(r"(\S+#token=\w+)\n", self.log.read_text()), "a link")[1]

    def request(self, path, body=None):
        headers = {"Authorization": "Bearer " + self.link.split("=")[1]}
        data = None if body is None else json.dumps(body).encode()
        try:
            with urllib.request.urlopen(
                urllib.request.Request(self.url + path, data, headers)
            ) as r:
                return r.read().decode()
        except urllib.error.HTTPError as error:
            return error.read().decode()

    def call(self, name, arguments):
        return json.loads(self.request("/v1/calls", {"name": name, "arguments": arguments}))


def add_probe(home, *tools, **manifest):
    shutil.copy(PROBE, home.manifests)
    manifest = {"name": "probe", "tools": tools, **manifest}
    (home.manifests / "probe.json").write_text(json.dumps(manifest))


def row(page, tool):
    return page.get_by_role("row").filter(has=page.get_by_role("link", name=tool, exact=True))


def go(page, view):
    page.get_by_role("navigation").get_by_role("link", name=view).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(view)


def run(page):
    page.get_by_role("button", name="Run", exact=True).click()
    return page.get_by_role("status", name="Result")


def shown_json(part):
    """The JSON in the first block of `part`."""
    return json.loads(part.locator("pre").first.inner_text())


def sign_in(page, server, token):
    page.goto(server.address)
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Tools")
