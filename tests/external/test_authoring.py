"""From source to a running tool, with the real toolchains.

A Python or JavaScript component is slow to build and to compile, so each test
asks all that it can of the ones it makes.
"""

import http.server
import json
import shutil
import subprocess
import threading
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from conftest import ROOT, require, wait_for

PROBES = Path(__file__).parent / "authoring"
SOURCES = {"rust": "src/lib.rs", "python": "main.py", "javascript": "main.js"}


class Echo(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        if "content-length" in self.headers:
            body = self.rfile.read(int(self.headers["content-length"]))
        else:
            body = b""
            while chunk := self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]:
                body += chunk
        self.send_response(201)
        self.send_header("x-length", str(len(body)))
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture(autouse=True)
def patient_compiler(home):
    """On a busy machine, a debug build needs more than the default to compile an interpreter."""
    home.config.write_text("host: { compile_timeout: 30min }\n")


@pytest.fixture
def echo():
    """The origin of a server that gives each request's body back."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def greeting(server):
    call = json.dumps({"name": "demo", "arguments": {"name": "Ada"}}).encode()
    request = urllib.request.Request(
        f"{server}/v1/calls", call, {"content-type": "application/json"}
    )
    try:
        with urllib.request.urlopen(request) as response:
            return json.load(response)["output"]
    except urllib.error.HTTPError as error:
        pytest.fail(f"the server stopped answering: {error.read()}")


@pytest.mark.parametrize("language", SOURCES)
def test_a_new_project_is_built_tested_called_and_rebuilt(home, tmp_path, echo, language):
    home.run("new", "demo", "--lang", language, cwd=tmp_path)
    project = tmp_path / "demo"
    source = project / SOURCES[language]
    tool = source.read_text().partition("#[cfg(test)]")[0]
    assert len(tool.strip().splitlines()) <= 10

    home.run("build", cwd=project)
    assert "1 passed" in home.run("test", cwd=project).stdout
    assert home.call("demo", {"name": "Ada"})["output"] == "Hello, Ada!"
    assert home.call("demo", {"name": 7})["error"]["code"] == "INVALID_ARGUMENTS"
    shown = json.loads(home.run("list", "--json").stdout)[0]
    assert shown["description"] == "Greet someone by name."

    server = home.serve_http("--no-auth")
    assert greeting(server) == "Hello, Ada!"
    probe = PROBES / f"probe{source.suffix}"
    extra = probe.read_text() if language != "rust" else ""
    source.write_text(source.read_text().replace("Hello", "Welcome") + extra)
    home.run("build", cwd=project)
    wait_for(lambda: greeting(server) == "Welcome, Ada!", "the new answer")
    assert "Welcome, Ada!" in home.run("test", cwd=project, status=1).stdout

    # The Rust SDK's own guests are tested by `cargo test`.
    if language != "rust":
        check_sdk(home, tmp_path, echo, language)


def check_sdk(home, tmp_path, origin, language):
    workspace = tmp_path / "workspace"
    workspace.mkdir()
    (workspace / "note.txt").write_text("a note")
    home.install("add")
    manifest = {
        "name": "probe",
        "component": "demo.wasm",
        "dependencies": ["add"],
        "config": {"unit": "km"},
        "capabilities": {"folders": {"workspace": "read"}, "http": [origin], "key_value": "1KiB"},
        "tools": [{"name": "probe"}],
    }
    (home.manifests / "probe.json").write_text(json.dumps(manifest))
    home.run("grant", "probe", "--folder", f"workspace={workspace}", "--yes")

    done = home.run("call", "probe", "action=report", "--verbose")
    result = json.loads(done.stdout)
    assert (result["output"], result["messages"]) == (["km", 5], ["a remark"])
    assert result["content"] == [{"mimeType": "image/png", "data": "AP8="}]
    assert "halfway there" in done.stderr

    done = home.run("call", "probe", "action=raise", "--verbose", status=1)
    error = json.loads(done.stdout)["error"]
    assert error == {"code": "TOOL_EXECUTION_FAILED", "message": "no such city"}
    assert "Error: no such city" in done.stderr
    assert {"python": "in probe", "javascript": "execute"}[language] in done.stderr

    error = home.call("probe", {"action": "refuse"})["error"]
    assert error["code"] == "INVALID_ARGUMENTS"
    assert "the city must be a capital" in error["message"]

    assert home.call("probe", {"action": "post", "url": origin})["output"] == [201, "100000", True]
    # The same server, under a name that was not granted.
    other = origin.replace("127.0.0.1", "localhost")
    assert other in home.call("probe", {"action": "post", "url": other})["error"]["message"]

    if language == "python":
        assert home.call("probe", {"action": "read"})["output"] == "a note"
    else:
        home.call("probe", {"action": "remember"})
        remembered = home.call("probe", {"action": "remember"})["output"]
        assert remembered == [4, ["ü", "ü"], None, ["count", "list"]]
        assert (
            "quota of 1KiB is full" in home.call("probe", {"action": "hoard"})["error"]["message"]
        )


def copy_of(plugin, home):
    """A build writes into its project, so it gets a copy. The SDK stays a link."""
    source, copy = ROOT / "plugins" / plugin, home.path / plugin
    left_out = shutil.ignore_patterns("toolbay", "target", "node_modules", ".venv")
    shutil.copytree(source, copy, ignore=left_out)
    (copy / "toolbay").symlink_to((source / "toolbay").resolve())
    return copy


def test_the_lint_plugin_checks_a_teams_own_rules(home):
    project = copy_of("lint", home)
    home.run("build", str(project))
    assert "2 passed" in home.run("test", str(project)).stdout

    ban = {"selector": "CallExpression[callee.name='alert']", "message": "Use notify()."}
    rules = {"prefer-const": "error", "no-restricted-syntax": ["warn", ban]}
    home.run("configure", "lint", f"rules={json.dumps(rules)}")
    source = "let größe = 1;\nalert(größe); // eslint-disable-line\n"
    output = home.call("lint", {"source": source, "fix": True})["output"]
    assert output["fixed"] == source.replace("let", "const")
    banned, ignored_comment = output["problems"]
    assert (banned["line"], banned["rule"]) == (2, "no-restricted-syntax")
    assert banned["message"] == "Use notify()."
    assert "has no effect" in ignored_comment["message"]

    result = home.call("lint", {"source": "let ("})
    assert (result["output"]["errors"], len(result["messages"])) == (1, 1)


def test_the_sql_plugin_runs_a_package_from_pypi(home):
    project = copy_of("sql", home)
    home.run("build", str(project))
    assert "2 passed" in home.run("test", str(project)).stdout

    # A dialect that sqlglot failed to load at build time would be missing now.
    schema = json.loads(home.run("show", "translate_sql", "--json").stdout)["inputSchema"]
    sql = "SELECT COALESCE(a, 0), b::text FROM t LIMIT 2"
    calls = [
        {"name": "translate_sql", "arguments": {"sql": sql, "source": "postgres", "target": target}}
        for target in schema["properties"]["target"]["enum"]
    ]
    results = home.run("batch", stdin="\n".join(map(json.dumps, calls))).stdout.splitlines()
    assert len(results) == len(calls)
    assert all("CAST(b AS" in json.loads(result)["output"] for result in results)


def test_a_plain_component_from_another_toolchain_needs_only_a_name(home, tmp_path):
    (tmp_path / "world.wit").write_text(
        """package example:stats;
        world stats {
          record summary { mean: f64, sample-size: u32 }
          export summarise: func(values: list<f64>) -> result<summary, string>;
        }"""
    )
    (tmp_path / "app.py").write_text(
        "import wit_world\n"
        "from componentize_py_types import Err\n"
        "class WitWorld(wit_world.WitWorld):\n"
        "    def summarise(self, values):\n"
        "        if not values:\n"
        "            raise Err('no values')\n"
        "        return wit_world.Summary(sum(values) / len(values), len(values))\n"
    )
    command = ["componentize-py", "-d", "world.wit", "componentize", "app", "-o", "stats.wasm"]
    subprocess.run(command, cwd=tmp_path, check=True)
    shutil.move(tmp_path / "stats.wasm", home.manifests)
    (home.manifests / "stats.yaml").write_text("name: stats\n")

    assert home.call("stats", {"values": [1, 2]})["output"] == {"mean": 1.5, "sample_size": 2}
    assert "no values" in home.call("stats", {"values": []})["error"]["message"]
    assert [tool["name"] for tool in json.loads(home.run("list", "--json").stdout)] == ["stats"]


def test_a_preview_1_program_runs_unchanged(home, tmp_path):
    (tmp_path / "repeat.rs").write_text(
        """fn main() {
            let args: Vec<String> = std::env::args().skip(1).collect();
            let times = args[1].parse().expect("a count");
            print!("{}", args[0].repeat(times));
        }"""
    )
    rustc = require("rustc", "install Rust")
    module = home.manifests / "repeat.wasm"
    command = [rustc, "-O", "--target", "wasm32-wasip1", "repeat.rs", "-o", module]
    built = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert built.returncode == 0, f"{built.stderr}\nneeds: rustup target add wasm32-wasip1"
    (home.manifests / "repeat.yaml").write_text('name: repeat\nargs: ["{text}", "{times}"]\n')

    assert home.call("repeat", {"text": "a b;", "times": 2})["output"] == "a b;a b;"
    failed = home.call("repeat", {"text": "a", "times": "many"})
    assert failed["error"]["code"] == "TOOL_EXECUTION_FAILED"
