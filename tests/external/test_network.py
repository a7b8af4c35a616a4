"""Requests through Debian's tinyproxy, and to an intranet, all within a private network."""

import json
import re
import shlex

import pytest
from conftest import wait_for
from private_network import PrivateNetwork, system_program

# Toolbay takes PUBLIC for an address on the internet, but all of these are on the loopback device.
PUBLIC, INTRANET, VPN, LINK_LOCAL = "11.0.0.1", "10.0.0.1", "100.64.0.1", "169.254.7.7"
PROXY = "10.9.9.9"
HOSTS = {
    "site.test": PUBLIC,
    "other.test": PUBLIC,
    "rebound.test": PUBLIC,
    "wiki.corp.test": INTRANET,
    "tunnelled.test": VPN,
    "link.corp.test": LINK_LOCAL,
    "proxy.test": PROXY,
}
HOSTS_OF_PROXY = HOSTS | {"rebound.test": INTRANET, "outside.test": PUBLIC}

SITE = """
server {
    listen 80;
    listen 443 ssl;
    default_type text/plain;
    return 200 "$scheme://$host at $server_addr for $remote_addr$http_proxy_authorization";
}
"""
TINYPROXY = f"""
Listen {PROXY}
Bind {PROXY}
Port 3128
LogLevel Connect
BasicAuth toolbay tide
"""
PROXY_URL = "http://toolbay:tide@proxy.test:3128"

both_schemes = pytest.mark.parametrize("scheme", ["http", "https"])


class Office:
    """Toolbay with `fetch`, one web server at every address, and perhaps a proxy."""

    def __init__(self, home, network):
        self.home = home
        self.network = network
        self.variables = {}

    def use_proxy(self, rules=""):
        config = self.network.folder / "tinyproxy.conf"
        config.write_text(TINYPROXY + rules)
        tinyproxy = system_program("tinyproxy", "tinyproxy-bin")
        self.proxy_log = self.network.start(
            tinyproxy, "-d", "-c", config, port=3128, hosts=HOSTS_OF_PROXY
        )
        self.variables = {"HTTP_PROXY": PROXY_URL, "HTTPS_PROXY": PROXY_URL}

    def asked_of_proxy(self):
        return re.findall(r"Request \(.*\): (\S+ \S+)", self.proxy_log.read_text())

    def requests_served(self):
        return len((self.network.folder / "access.log").read_text().splitlines())

    def assert_has_served(self, count):
        # nginx logs a request only after it has answered.
        wait_for(lambda: self.requests_served() >= count, "nginx to log the requests")
        assert self.requests_served() == count

    def grant(self, *flags):
        self.home.run("grant", "fetch", "--yes", *flags)

    def fetch(self, url):
        """Gives the page, or the message of the error."""
        command = [self.home.binary, "call", "fetch", f"url={url}"]
        result = json.loads(self.network.run(*command, env=self.variables, check=False))
        return result["output"]["content"] if result["ok"] else result["error"]["message"]

    def paste(self, denial):
        """Runs the command that a denial suggests in a shell, and says yes to it."""
        words = re.search(r"can run: toolbay (.*)", denial)[1]
        self.network.run("sh", "-c", f"{shlex.quote(self.home.binary)} {words} --yes")


@pytest.fixture
def office(home):
    home.install("fetch")
    with PrivateNetwork(home.path / "network", home.env, HOSTS) as network:
        network.start_nginx(SITE, HOSTS_OF_PROXY)
        yield Office(home, network)


@pytest.mark.parametrize(
    ("scheme", "asked"), [("http", "GET http://site.test/"), ("https", "CONNECT site.test:443")]
)
def test_a_granted_request_goes_through_the_proxy_and_no_other_does(office, scheme, asked):
    office.use_proxy("ConnectPort 443")
    office.grant("--http", f"{scheme}://site.test")

    assert office.fetch(f"{scheme}://site.test") == f"{scheme}://site.test at {PUBLIC} for {PROXY}"
    assert "which is not granted" in office.fetch(f"{scheme}://other.test")
    assert office.asked_of_proxy() == [asked]
    office.assert_has_served(1)


@pytest.mark.parametrize(("scheme", "port"), [("http", 80), ("https", 443)])
def test_under_a_pattern_the_proxy_gets_the_checked_address(office, scheme, port):
    office.use_proxy()
    office.grant()

    url = f"{scheme}://rebound.test"
    assert office.fetch(url) == f"{url} at {PUBLIC} for {PROXY}"
    assert office.asked_of_proxy() == [f"CONNECT {PUBLIC}:{port}"]


@both_schemes
def test_the_proxy_opens_no_private_address(office, scheme):
    office.use_proxy()
    wiki = f"{scheme}://wiki.corp.test"
    for origins in (["--http", "*"], ["--http", wiki]):
        office.grant(*origins)
        assert "which is not granted" in office.fetch(f"{scheme}://{INTRANET}")
        denial = office.fetch(wiki)
        assert "leads to a private or loopback address" in denial
    assert office.asked_of_proxy() == []
    assert office.requests_served() == 0

    office.paste(denial)
    assert office.fetch(wiki) == f"{wiki} at {INTRANET} for {PROXY}"


@both_schemes
def test_only_an_exact_name_is_left_for_the_proxy_to_resolve(office, scheme):
    office.use_proxy()
    office.grant()
    url = f"{scheme}://outside.test"

    denial = office.fetch(url)
    assert "needs a grant of exactly this origin" in denial
    assert office.asked_of_proxy() == []
    office.paste(denial)
    assert office.fetch(url) == f"{url} at {PUBLIC} for {PROXY}"


def test_a_proxy_that_allows_sites_by_name_works_after_the_suggested_grant(office):
    allowed = office.network.folder / "allowed"
    allowed.write_text("^site\\.test$\n")
    office.use_proxy(f'Filter "{allowed}"\nFilterDefaultDeny Yes')
    office.grant()

    denial = office.fetch("https://site.test")
    assert "403 Forbidden" in denial
    office.paste(denial)
    assert office.fetch("https://site.test") == f"https://site.test at {PUBLIC} for {PROXY}"


@pytest.mark.parametrize("no_proxy", [".corp.test", "10.0.0.0/8"])
def test_no_proxy_goes_directly_and_is_checked_all_the_same(office, no_proxy):
    office.use_proxy()
    office.variables["NO_PROXY"] = no_proxy
    office.grant()
    url = "https://wiki.corp.test"

    office.paste(office.fetch(url))
    assert office.fetch(url) == f"{url} at {INTRANET} for {INTRANET}"
    assert office.asked_of_proxy() == []


@both_schemes
def test_a_proxy_that_fails_says_why_and_is_not_gone_around(office, scheme):
    office.use_proxy()
    office.grant("--http", f"{scheme}://site.test")
    for proxy, cause in [
        ("http://proxy.test:3128", "wants other credentials"),
        ("http://toolbay:tide@proxy.test:3129", "the proxy cannot be reached"),
        ("socks5://toolbay:tide@proxy.test:3128", "is not the address of an HTTP proxy"),
    ]:
        office.variables = {f"{scheme}_proxy": proxy}
        message = office.fetch(f"{scheme}://site.test")
        assert cause in message
        assert "tide" not in message
    assert office.requests_served() == 0


def test_an_intranet_is_granted_by_name_and_a_vpn_by_range(office):
    wiki, tunnelled = "https://wiki.corp.test", "https://tunnelled.test"

    office.grant("--allow-private", "https://*.corp.test")
    assert office.fetch(wiki).startswith(f"{wiki} at {INTRANET}")
    assert "private or loopback" in office.fetch(tunnelled)
    denial = office.fetch("https://link.corp.test")
    assert "link-local" in denial
    assert "can run" not in denial

    office.grant("--allow-private", "100.64.0.0/10")
    assert office.fetch(tunnelled).startswith(f"{tunnelled} at {VPN}")
    assert "private or loopback" in office.fetch(wiki)
    office.assert_has_served(2)
