"""Replicas on one database behind nginx, with tools whose every run a server of the test counts."""

import collections
import http.client
import http.server
import json
import subprocess
import threading
import urllib.parse

from conftest import Home, wait_for
from postgres import free_port
from private_network import NGINX, system_program

SCRIPT = """
import { buildTool, keyValue } from "toolbay";

const inputSchema = { type: "object", properties: { id: { type: "string" } } };
const act = async ({ id }) => (await fetch(`ORIGIN/${id}`)).json();
buildTool({ name: "act", description: "Has an effect.", inputSchema, execute: act });
buildTool({ name: "guarded", description: "Needs approval.", inputSchema, execute: act });
buildTool({ name: "count", description: "Counts.", execute: () => keyValue.increment("n") });
"""
OPERATOR = """
principals:
  agent: { token: "env:AGENT_TOKEN" }
  admin:
    token: "env:ADMIN_TOKEN"
    permissions: ["tool:approve", "tool:audit", "tool:disable", "tool:enable"]
plugins:
  effects: { tools: { guarded: { requires_approval: true } } }
"""
TOKENS = {"AGENT_TOKEN": "token-of-agent", "ADMIN_TOKEN": "token-of-admin"}


def send(url, route, body=None, who="agent", headers=None):
    """Gives the status and the JSON of the answer. A lost connection has the status 0."""
    method, path = route.split()
    connection = http.client.HTTPConnection(urllib.parse.urlsplit(url).netloc, timeout=60)
    headers = {"authorization": f"Bearer token-of-{who}"} | (headers or {})
    try:
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        response = connection.getresponse()
        is_json = response.getheader("content-type", "").startswith("application/json")
        return response.status, json.load(response) if is_json else response.read().decode()
    except (OSError, http.client.HTTPException):
        return 0, None
    finally:
        connection.close()


def call(url, name, key=None, **arguments):
    body = {"name": name, "arguments": arguments} | ({"idempotencyKey": key} if key else {})
    return send(url, "POST /v1/calls", body)


class Effects(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        self.seen = []
        super().__init__(("127.0.0.1", 0), self.Handler)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def runs(self):
        """How often each id has been acted on."""
        return collections.Counter(list(self.seen))

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.seen.append(self.path[1:])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(str(len(self.server.seen)).encode())

        def log_message(self, *_):
            pass


class Cluster:
    """Each replica has its manifests at a path of its own."""

    def __init__(self, folder, cache, database):
        self.folder = folder
        self.database = database
        self.effects = Effects()
        self.homes = [self._home(folder / name, cache) for name in ("one", "two", "three")]
        self._nginx = None

    def _home(self, path, cache):
        origin = f"http://127.0.0.1:{self.effects.server_port}"
        home = Home(path, cache)
        home.env |= TOKENS | {"TOOLBAY_STATE": self.database, "XDG_STATE_HOME": str(home.state)}
        home.install("add")
        home.config.write_text(OPERATOR)
        (home.manifests / "effects.js").write_text(SCRIPT.replace("ORIGIN", origin))
        capabilities = {"http": [origin], "key_value": "1MiB"}
        manifest = {"name": "effects", "script": "effects.js", "capabilities": capabilities}
        (home.manifests / "effects.yaml").write_text(json.dumps(manifest))
        return home

    def start(self):
        self.homes[0].run("grant", "effects", "--yes")
        self.replicas = [home.serve_http() for home in self.homes]
        port = free_port()
        upstream = "".join(f"server {url.removeprefix('http://')};" for url in self.replicas)
        servers = f"""upstream replicas {{ {upstream} }}
            server {{ listen 127.0.0.1:{port}; location / {{
                proxy_pass http://replicas; proxy_set_header Host $http_host; }} }}"""
        lines = NGINX.format(folder=self.folder, servers=servers).splitlines()
        config = self.folder / "nginx.conf"
        config.write_text("\n".join(line for line in lines if "ssl_" not in line))
        nginx = system_program("nginx", "nginx")
        self._nginx = subprocess.Popen([nginx, "-e", self.folder / "error.log", "-c", config])
        self.url = f"http://127.0.0.1:{port}"
        wait_for(lambda: send(self.url, "GET /healthz")[0] == 200, "nginx")
        self.wait_until_all(lambda url: send(url, "GET /readyz")[0] == 200, "ready")

    def wait_until_all(self, holds, what):
        wait_for(lambda: all(holds(url) for url in self.replicas), f"every replica to be {what}")

    def close(self):
        if self._nginx:
            self._nginx.kill()
            self._nginx.wait()
        for home in self.homes:
            home.close()
        self.effects.shutdown()
