"""The manual's example of a reverse proxy, run exactly as it is printed, with Debian's nginx."""

import re
import shlex
import sys
from pathlib import Path

import pytest
from conftest import ROOT, require, wait_for
from private_network import PrivateNetwork

URL = "https://tools.example.com/bay"
HOSTS = {"tools.example.com": "127.0.0.1", "stranger.example.com": "127.0.0.1"}


def example(language):
    section = (ROOT / "docs/http.md").read_text().split("## Behind a proxy")[1]
    return re.search(rf"```{language}\n(.*?)```", section, re.DOTALL)[1]


@pytest.fixture
def network(home):
    """The network in which both servers run. Its variable `TOKEN` is the operator's."""
    home.install("add")
    with PrivateNetwork(home.path / "network", home.env, HOSTS) as network:
        _, *words = shlex.split(example("sh"))
        log = network.start(home.binary, *words, port=8080)
        link = wait_for(lambda: re.search(rf"{URL}/#token=(\S+)\n", log.read_text()), "the link")
        network.env["TOKEN"] = link[1]
        network.start_nginx(f"server {{ listen 443 ssl; {example('nginx')} }}", HOSTS)
        yield network


def curl(network, url, *flags):
    program = require("curl", "apt-get install curl")
    token = f"Authorization: Bearer {network.env['TOKEN']}"
    return network.run(program, "-sS", "--cacert", network.certificate, "-H", token, *flags, url)


@pytest.mark.parametrize("path", ["/mcp", "/mcp/"])
def test_the_official_client_calls_a_tool_in_both_eras(network, path):
    client = Path(__file__).parent / "clients/call_add.py"
    assert network.run(sys.executable, client, URL + path).split() == ["5", "5"]


def test_the_console_is_served_and_other_sites_are_refused(network):
    call = ["-d", '{"name": "add", "arguments": {"a": 2, "b": 3}}']
    assert "<title>" in curl(network, f"{URL}/")
    own = curl(network, f"{URL}/v1/calls", "-H", "Origin: https://tools.example.com", *call)
    assert '"output":5' in own
    foreign = curl(network, f"{URL}/v1/calls", "-H", "Origin: https://stranger.example.com", *call)
    assert "FOREIGN_ORIGIN" in foreign
    # Toolbay can refuse this only if nginx passes the name on.
    assert "FOREIGN_HOST" in curl(network, "https://stranger.example.com/bay/v1/me")
