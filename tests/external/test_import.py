"""A client's five servers are imported at a terminal, and then called through one Toolbay."""

import json
import re
import sys
from pathlib import Path

import pytest
from conftest import Home
from mcp import Client, StdioServerParameters
from npm_servers.catalogue import SERVERS, thought

PYTHON_SERVER = str(Path(__file__).with_name("python_server.py"))
TOKEN = "hidden-0123456789abcdef0123456789"


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def remote(home):
    """A second Toolbay, which wants a token."""
    far = Home(home.path / "far", home.cache)
    far.install("add")
    far.config.write_text("principals: { ada: { token: 'env:ADA' } }")
    far.env["ADA"] = TOKEN
    yield far.serve_http()
    far.close()


def npx(name, *args, **env):
    return {"command": "npx", "args": ["-y", SERVERS[name].package, *args], "env": env}


@pytest.mark.anyio
async def test_five_servers_of_three_kinds(home, remote, terminal):
    notes = home.path / "notes"
    notes.mkdir()
    (notes / "a.txt").write_text("High water")
    (home.path / "description").write_text("Doubles.")
    servers = {
        "filesystem": npx("filesystem", str(notes)),
        "memory": npx("memory", UNUSED="hidden-unused"),
        "thinking": npx("sequential-thinking", DISABLE_THOUGHT_LOGGING="true"),
        "far": {"url": f"{remote}/mcp", "headers": {"Authorization": f"Bearer {TOKEN}"}},
        "tides": {
            "command": sys.executable,
            "args": [PYTHON_SERVER, str(home.path)],
            "env": {"KEY": "hidden-key"},
        },
    }
    (home.path / "mcp.json").write_text(f"// Mine.\n{json.dumps({'mcpServers': servers})}")

    session = terminal("import mcp.json", columns=500)
    for prompt, keys in [
        ("`filesystem` runs in the sandbox", "y"),
        ("`memory` has the variable `UNUSED`", ""),
        ("`memory` runs in the sandbox", "y"),
        ("`thinking` has the variable `DISABLE_THOUGHT_LOGGING`", "plain"),
        ("`thinking` runs in the sandbox", "y"),
        ("`far` is the remote server", "y"),
        ("`tides` has the variable `KEY`", ""),
        ("`tides` is a local process, and NOT sandboxed", "y"),
    ]:
        session.answer(prompt, f"{keys}\n")
    shown = session.finish(0).replace("\r", "")
    assert "hidden-" not in shown

    for command in re.findall(r"It waits for a grant: toolbay (.*)", shown):
        home.run(*command.split(), "--yes")
    _, operator_file, entry = re.split(r"^# .*\n", shown, flags=re.MULTILINE)
    home.config.write_text(operator_file)
    launch = StdioServerParameters(**json.loads(entry)["mcpServers"]["toolbay"])

    async with Client(launch) as client:
        for name, arguments, expected in [
            ("read_text_file", {"path": str(notes / "a.txt")}, "High water"),
            ("read_graph", {}, "entities"),
            (*thought(1), "thoughtHistoryLength"),
            ("add", {"a": 20, "b": 22}, "42"),
            ("double", {"n": 21}, "42"),
        ]:
            result = await client.call_tool(name, arguments)
            assert not result.is_error, result
            assert expected in result.content[0].text
