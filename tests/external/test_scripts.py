"""The manual's script, with zod from npm, and a tool in Rust that calls it."""

import http.server
import json
import os
import re
import shutil
import threading
from pathlib import Path

import pytest
from conftest import ROOT

MANUAL = (ROOT / "docs/scripts.md").read_text()
CALLER = """
use toolbay_sdk::{Result, Value, call, json, key_value, tool};

/// Give a forecast, and how many have been asked for.
#[tool]
fn greet(name: &str) -> Result<(Value, i64)> {
    Ok((call("forecast", json!({ "city": name }))?, key_value::increment("asked", 1)?))
}
"""


def example(language, containing):
    blocks = re.findall(f"```{language}\n(.*?)```", MANUAL, re.DOTALL)
    return next(block for block in blocks if containing in block)


def install_zod(folder):
    source = Path(os.environ["TOOLBAY_NODE_MODULES"]) / "zod"
    shutil.copytree(source, folder / "node_modules/zod")


@pytest.fixture
def requests(home):
    """Installs and grants the manual's `forecast`. Gives the requests that reach its API."""
    seen = []

    class Api(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            seen.append((self.path, self.headers["authorization"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"sky": "clear"}')

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Api) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        origin = f"http://127.0.0.1:{server.server_port}"
        folder = home.manifests / "forecast"
        install_zod(folder)
        (folder / "main.ts").write_text(example("ts", "zod"))
        manifest = example("yaml", "main.ts").replace("https://api.example.com", origin)
        (folder / "forecast.yaml").write_text(manifest)
        home.env["FORECAST_TOKEN"] = "s3cret-token"
        home.run("grant", "forecast", "--secret", "token=env:FORECAST_TOKEN", "--yes")
        yield seen
        server.shutdown()


def test_the_manuals_scripts_work_with_an_empty_path(home, requests):
    home.env["PATH"] = ""
    (home.manifests / "greet.tool.ts").write_text(example("ts", "Hello"))
    assert home.call("greet", {"name": "Ada"})["output"] == "Hello, Ada!"

    for city in ["Oslo", " Oslo "]:
        assert home.call("forecast", {"city": city})["output"] == {"sky": "clear"}
    assert requests == [("/forecast?city=Oslo", "Bearer s3cret-token")]

    # The host refuses the first by the JSON Schema. Only zod itself can refuse the second.
    for arguments in [{}, {"city": " "}]:
        assert home.call("forecast", arguments)["error"]["code"] == "INVALID_ARGUMENTS"
    schema = json.loads(home.run("show", "forecast", "--json").stdout)["inputSchema"]
    assert schema["properties"] == {"city": {"type": "string", "minLength": 1}}


def test_the_host_refuses_no_string_that_zod_takes(home):
    install_zod(home.manifests)
    (home.manifests / "tidy.tool.ts").write_text(
        """import { buildTool } from "toolbay"; import { z } from "zod";
        const inputSchema = z.object({ a: z.string().regex(/^a$/i), b: z.string().trim().email() });
        buildTool({ name: "tidy", inputSchema, execute: ({ a, b }) => [a, b] });"""
    )
    assert home.call("tidy", {"a": "A", "b": " b@a.test "})["output"] == ["A", "b@a.test"]
    assert home.call("tidy", {"a": "c", "b": "b@a.test"})["error"]["code"] == "INVALID_ARGUMENTS"


def test_a_zod_schema_is_never_taken_for_a_json_schema(home):
    install_zod(home.manifests)
    for name, module, schema in [
        ("shape", "zod", "{ city: z.string() }"),
        ("older", "zod/v3", "z.object({ city: z.string() })"),
    ]:
        (home.manifests / f"{name}.tool.ts").write_text(
            f'import {{ buildTool }} from "toolbay"; import {{ z }} from "{module}";\n'
            f'buildTool({{ name: "{name}", inputSchema: {schema}, execute() {{}} }});'
        )
    report = home.run("check", status=1).stdout
    assert "wrap it all in `z.object`" in report
    assert "use zod 4.2 or later" in report


def test_a_rust_tool_is_built_with_the_script_as_a_dependency(home, tmp_path, requests):
    home.run("new", "trip", "--lang", "rust", cwd=tmp_path)
    project = tmp_path / "trip"
    (project / "src/lib.rs").write_text(CALLER)
    with (project / "trip.yaml").open("a") as manifest:
        manifest.write("dependencies: [forecast]\ncapabilities: { key_value: 1KiB }\n")
    home.run("build", cwd=project)
    home.run("grant", "trip", "--yes")
    for count in [1, 2]:
        assert home.call("trip", {"name": "Oslo"})["output"] == [{"sky": "clear"}, count]
    assert len(requests) == 1

    home.run("test", "--secret", "forecast.token=env:FORECAST_TOKEN", cwd=project, status=1)
    assert requests[1] == ("/forecast?city=Ada", "Bearer s3cret-token")
