"""Follows the README and the task pages in a shell, as a reader with a new home folder would.

| a block | is |
| --- | --- |
| `console` | run. Each line of output must be printed, in order, and `…` stands for any text |
| `sh` | run, line by line |
| after "Save this as `PATH`" | written to that file |

The steps that need PostgreSQL, nginx and a provider are run by test_sign_in.py.
"""

import http.server
import json
import os
import re
import signal
import socket
import subprocess
import threading
from datetime import date
from pathlib import Path

import pytest
from conftest import ROOT, require, wait_for
from npm_servers.runs import PUBLISHED_BEFORE

BLOCK = re.compile(r"([^\n]*)\n\n```(\w+)\n(.*?)```", re.DOTALL)
APPROVAL_ID = re.compile(r'(?<="approvalId":")\w+')
END = "-- exit status "
# Stands in for Claude Code: it starts the server that it is given.
CLAUDE = 'claude() { while [ "$1" != -- ]; do shift; done; shift; "$@"; }'


def section(page, heading):
    return (ROOT / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]


def first_missing_line(shown, printed):
    remaining = iter(printed.splitlines())
    for line in filter(None, shown.splitlines()):
        pattern = ".*".join(map(re.escape, line.split("…")))
        if not any(re.fullmatch(pattern, each) for each in remaining):
            return line
    return None


class Reader:
    """One shell. `in_place_of` maps the pages' paths and addresses to those of this test."""

    def __init__(self, home, cache):
        self.in_place_of = {"/home/you": str(home)}
        (home / ".cache").mkdir(parents=True)
        (home / ".cache/toolbay").symlink_to(cache)
        env = {k: v for k, v in os.environ.items() if not k.startswith(("TOOLBAY_", "XDG_"))}
        env["HOME"] = str(home)
        env["PATH"] = os.pathsep.join([os.path.dirname(os.environ["TOOLBAY_BIN"]), env["PATH"]])
        if (npmrc := Path.home() / ".npmrc").exists():
            env.setdefault("NPM_CONFIG_USERCONFIG", str(npmrc))
        # The packages then have the versions that the pages show.
        age = date.today() - date.fromisoformat(PUBLISHED_BEFORE)
        env["NPM_CONFIG_MIN_RELEASE_AGE"] = str(age.days)
        self.shell = subprocess.Popen(
            ["bash"],
            env=env,
            cwd=home,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )

    def close(self):
        os.killpg(self.shell.pid, signal.SIGKILL)
        self.shell.communicate()

    def adapt(self, text):
        for theirs, ours in self.in_place_of.items():
            text = text.replace(theirs, ours)
        return text

    def run(self, command, status=0):
        self.shell.stdin.write(f"{{ {command}\n}} </dev/null; printf '\\n%s\\n' \"{END}$?\"\n")
        self.shell.stdin.flush()
        printed = ""
        while not (line := self.shell.stdout.readline()).startswith(END):
            assert line, f"the shell has ended:\n{printed}"
            printed += line
        assert int(line.removeprefix(END)) == status, f"{command}\n{printed}"
        return printed

    def save(self, path, text):
        self.run(f"mkdir -p $(dirname {path}) && cat > {path} <<'FILE'\n{self.adapt(text)}\nFILE")

    def compare(self, command, shown):
        fails = command.startswith("toolbay call") and '"ok":false' in shown
        printed = self.run(self.adapt(command), status=int(fails))
        if shown_id := APPROVAL_ID.search(shown):
            real_id = APPROVAL_ID.search(printed)
            assert real_id, printed
            self.in_place_of[shown_id[0]] = real_id[0]
        shown = self.adapt(shown)
        if command.startswith("toolbay log"):
            # A server writes its log a moment after each call.
            wait_for(lambda: not first_missing_line(shown, self.run(command)), shown)
        else:
            missing = first_missing_line(shown, printed)
            assert not missing, f"{command}\ndid not print\n{missing}\nbut\n{printed}"

    def follow(self, text):
        """Does what `text` says, and gives the number of commands that it ran."""
        steps = 0
        for lead, language, block in BLOCK.findall(text):
            if path := re.search(r"Save this as `(.+?)`", lead):
                self.save(path[1], block)
            elif language == "console":
                for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
                    self.compare(*step.split("\n", 1))
                    steps += 1
            elif language == "sh":
                for command in block.splitlines():
                    if not command.startswith("cargo "):
                        self.run(self.adapt(command))
                        steps += 1
        return steps

    def follow_page(self, page):
        text = (ROOT / page).read_text()
        assert self.follow(text) >= text.count("\n$ ") > 0


@pytest.fixture
def reader(tmp_path, compiled_code):
    reader = Reader(tmp_path / "you", compiled_code)
    yield reader
    reader.close()


@pytest.fixture
def api():
    """Stands in for an API and for a collector of traces. It notes the tokens that it is sent."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.tokens.append(self.headers["authorization"])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"sky": "clear"}')

        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(200)
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.tokens = []
        server.origin = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_the_readme(reader):
    memory = {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-memory"]}
    reader.save("~/.cursor/mcp.json", json.dumps({"mcpServers": {"memory": memory}}))
    # There is no terminal for `import` to ask on. test_import.py answers its questions.
    reader.in_place_of["mcp.json"] = "mcp.json --yes"
    reader.run(CLAUDE)
    reader.follow_page("README.md")
    reader.run("toolbay call read_graph")


def test_sandboxing_servers(reader):
    reader.follow_page("docs/sandboxing.md")
    assert reader.run("ls ~/notes").split() == ["tides.txt"]


def test_writing_a_tool(reader, api):
    reader.in_place_of["https://api.example.com"] = api.origin
    reader.follow_page("docs/scripts.md")
    assert api.tokens == ["Bearer example-token"]


def test_one_server_for_a_team(reader):
    require("curl", "apt-get install curl")
    require("openssl", "apt-get install openssl")
    with socket.create_server(("127.0.0.1", 0)) as free:
        reader.in_place_of["127.0.0.1:8080"] = f"127.0.0.1:{free.getsockname()[1]}"
    assert reader.follow(section("docs/teams.md", "One server with tokens"))


def test_a_credential_for_each_caller_and_traces(reader, api):
    secret = {"origin": api.origin, "header": "Authorization"}
    asks = {"http": [api.origin], "secrets": {"token": secret}}
    manifest = {"name": "issues", "component": "add.wasm", "capabilities": asks}
    reader.run("toolbay check && export SUPPORT_TOKEN=support-token")
    reader.save("~/.local/share/toolbay/manifests/issues.json", json.dumps(manifest))
    reader.save("~/ada.token", "own-token")
    reader.in_place_of["/run/secrets/ada"] = "$HOME/ada.token"
    reader.in_place_of["http://localhost:4318"] = api.origin
    assert reader.follow(section("docs/teams.md", "A credential for each caller"))
    assert reader.follow(section("docs/teams.md", "Traces"))


def test_every_link_leads_to_a_file_and_a_heading():
    def prose(page):
        return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)

    def anchors(page):
        headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
        return [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]

    broken = []
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for link in re.findall(r"\]\((?!https://)([^)]+)\)", prose(page)):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert not broken, "\n".join(broken)
