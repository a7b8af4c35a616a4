"""Installing a server, and running it under Node or Toolbay within a private network."""

import itertools
import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from private_network import PrivateNetwork

# With this date, npm resolves a server's dependencies to the same versions in every run.
PUBLISHED_BEFORE = "2026-12-29"
# Toolbay takes this for an address on the internet, but it is on the loopback device.
ADDRESS = "11.0.0.1"
TOKEN = "token-2b7e151628aed2a6"


def install(server):
    """Gives a folder in which `npm install` has put the server."""
    name = f"{server.package}-{PUBLISHED_BEFORE}".replace("/", "-")
    folder = Path(os.environ["TOOLBAY_TEST_CACHE"]) / "servers" / name
    if not folder.exists():
        draft = folder.with_name(f"{name}.draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        (draft / "package.json").write_text("{}")
        flags = [
            "--ignore-scripts",
            "--no-audit",
            "--loglevel=error",
            f"--before={PUBLISHED_BEFORE}",
        ]
        subprocess.run(["npm", "install", *flags, server.package], cwd=draft, check=True)
        draft.rename(folder)
    return folder


class Client:
    """An MCP client on a process's stdio, which changes nothing that it reads."""

    def __init__(self, process):
        self.process = process
        self._ids = itertools.count(1)
        info = {"name": "toolbay", "version": "0.1.0"}
        self.ask("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=info)
        self.send(method="notifications/initialized")

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.process.stdin, flush=True)

    def ask(self, method, **params):
        number = next(self._ids)
        self.send(id=number, method=method, params=params)
        for line in self.process.stdout:
            message = json.loads(line) if line.startswith("{") else {}
            if message.get("id") == number and "method" not in message:
                return message.get("result") or {"error": message["error"]["message"]}
        raise AssertionError(f"the server ended during {method}")

    def call(self, name, arguments):
        return self.ask("tools/call", name=name, arguments=arguments)

    def close(self):
        self.process.communicate()


class Bench:
    """One server, installed in a Toolbay home, with the mock of its API."""

    def __init__(self, home, network, server):
        self.home = home
        self.network = network
        self.server = server
        self.package = home.manifests / "package"
        self.work = home.path / "work"
        shutil.copytree(install(server), self.package, symlinks=True)
        self.manifest = home.manifests / "server.json"
        self.manifest.write_text(json.dumps(self._manifest()))

    def _manifest(self):
        server = self.server
        capabilities = {"http": server.origins, "env": [*server.variables]}
        if server.files is not None:
            capabilities["folders"] = {"work": "write"}
        if server.secret:
            capabilities["secrets"] = {"token": {"origin": server.origins[0], **server.secret}}
        mcp = {"package": "./package", "args": server.args, "env": server.env}
        return {"name": "server", "mcp": mcp, "capabilities": capabilities}

    def _start(self, command, env):
        shutil.rmtree(self.work, ignore_errors=True)
        self.work.mkdir()
        for name, text in (self.server.files or {}).items():
            (self.work / name).write_text(text)
        (self.network.folder / "requests.jsonl").write_text("")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return Client(self.network.open(*command, env=env, cwd=self.work, **pipes))

    def under_node(self):
        """The server as people start it today: it holds the token, and sees real paths."""
        server = self.server
        name = server.package.rsplit("@", 1)[0]
        folder = self.package / "node_modules" / name
        program = json.loads((folder / "package.json").read_text())["bin"]
        program = program if isinstance(program, str) else next(iter(program.values()))
        args = [self.on_host(arg) for arg in server.args]
        env = {name: self.on_host(value) for name, value in server.env.items()}
        env |= server.variables | {"HOME": self.home.path}
        env |= {"NODE_EXTRA_CA_CERTS": self.network.certificate}
        if server.secret:
            env[server.secret["env"]] = TOKEN
        return self._start([shutil.which("node"), folder / program, *args], env)

    def under_toolbay(self, *grant_flags):
        """The server in the sandbox. The host has no `PATH`, and so no Node."""
        self.work.mkdir(exist_ok=True)
        flags = list(grant_flags)
        if self.server.files is not None:
            flags += ["--folder", f"work={self.work}"]
        if self.server.secret:
            flags += ["--secret", "token=env:API_TOKEN"]
        env = {name: value for name, value in self.home.env.items() if name.startswith("TOOLBAY_")}
        env |= self.server.variables | {
            "API_TOKEN": TOKEN,
            "SSL_CERT_FILE": self.network.certificate,
        }
        commands = [["check"]]
        if flags or self.server.origins or self.server.variables:
            commands.insert(0, ["grant", "server", "--yes", *flags])
        for command in commands:
            assert self.network.open(self.home.binary, *command, env=env).wait() == 0
        return self._start([self.home.binary, "serve", "--defer", "none"], env)

    def on_host(self, text):
        return text.replace("/work", str(self.work))

    def requests(self):
        lines = (self.network.folder / "requests.jsonl").read_text().splitlines()
        return [json.loads(line) for line in lines]


@contextmanager
def network_with_api(folder, env, server, other_hosts=()):
    """A private network in which a mock answers at the server's origins."""
    names = [origin.removeprefix("https://") for origin in server.origins] + [*other_hosts]
    with PrivateNetwork(folder / "network", env, dict.fromkeys(names, ADDRESS)) as network:
        network.make_certificate(names or ["localhost"])
        (network.folder / "routes.json").write_text(json.dumps(server.routes))
        mock = Path(__file__).with_name("mock_api.py")
        network.start(sys.executable, mock, network.folder, port=443)
        yield network


@contextmanager
def bench_for(home, server, other_hosts=()):
    with network_with_api(home.path, home.env, server, other_hosts) as network:
        yield Bench(home, network, server)
