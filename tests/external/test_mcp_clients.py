"""The official Python and TypeScript MCP clients, in both eras and on both transports."""

import json
import os
import re
import shutil
import subprocess
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import anyio
import httpx2
import pytest
from conftest import ROOT, require, wait_for
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult, ToolListChangedNotification

pytestmark = pytest.mark.anyio

SESSION_ERA, STATELESS_ERA = "2025-11-25", "2026-07-28"
TOKEN = "0123456789abcdef0123456789abcdef"
PROBE = """
name: probe
description: A test guest.
input_schema: { type: object }
limits: { timeout: 5min }
tools:
  - { name: rich }
  - { name: log }
  - { name: progress }
  - { name: spin }
  - { name: output }
  - { name: counted, export: identity, output_schema: { type: integer } }
  - { name: guarded, export: echo, requires_approval: true }
  - { name: parrot, export: echo, deferred: true, description: Repeat what is said. }
"""
LISTED = ["add", "counted", "guarded", "log", "output", "progress", "rich", "spin"]
LISTED += ["search_tools", "call_tool"]

every_era = pytest.mark.parametrize("era", [SESSION_ERA, STATELESS_ERA])
every_transport = pytest.mark.parametrize("transport", ["stdio", "http"])


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def home(home):
    home.install("add")
    shutil.copy(ROOT / "tests/fixtures/components/probe.wasm", home.manifests)
    (home.manifests / "probe.yaml").write_text(PROBE)
    (home.path / "owner.token").write_text(TOKEN)
    owner = {"token": "file:owner.token", "permissions": ["tool:approve"]}
    home.config.write_text(json.dumps({"principals": {"owner": owner}}))
    home.run("check", "--compile")
    return home


@asynccontextmanager
async def connect(home, transport, era, *flags, **options):
    async with AsyncExitStack() as stack:
        if transport == "stdio":
            server = StdioServerParameters(**home.stdio_server(*flags))
        else:
            http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60)
            await stack.enter_async_context(http)
            server = streamable_http_client(f"{home.serve_http(*flags)}/mcp", http_client=http)
        mode = "legacy" if era == SESSION_ERA else "auto"
        client = await stack.enter_async_context(Client(server, mode=mode, **options))
        assert client.protocol_version == era
        yield client


def text(result):
    return result.content[0].text


async def tool_names(client):
    return [tool.name for tool in (await client.list_tools()).tools]


async def eventually(condition, what):
    await anyio.to_thread.run_sync(wait_for, condition, what)


def has_aborted_call(home):
    return "ABORTED" in home.run("log", "--json").stdout


def server_pid():
    """The one server that this process has started."""
    pgrep = require("pgrep", "apt-get install procps")
    children = subprocess.check_output([pgrep, "-P", str(os.getpid()), "-f", " serve"], text=True)
    (pid,) = children.split()
    return pid


def cpu_ticks(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[11]) + int(fields[12])


async def wait_until_idle(pid):
    """Waits for half a second in which the process uses at most a tick of 10 ms."""
    with anyio.fail_after(60):
        before = -2
        while (now := cpu_ticks(pid)) > before + 1:
            before = now
            await anyio.sleep(0.5)


@every_era
@every_transport
async def test_python_client(home, transport, era):
    logs, steps, questions, answers = [], [], [], ["accept", "decline"]

    async def on_log(entry):
        logs.append((entry.level, entry.data))

    async def on_progress(done, total, message):
        steps.append((done, total, message))

    async def on_question(_, question):
        questions.append(question.message)
        return ElicitResult(action=answers.pop(0))

    callbacks = {"logging_callback": on_log, "elicitation_callback": on_question}
    async with connect(home, transport, era, log_level="info", **callbacks) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert sorted(tools) == sorted(LISTED)
        assert tools["add"].annotations.read_only_hint
        assert text(await client.call_tool("add", {"a": 2, "b": 3})) == "5"
        assert (await client.call_tool("counted", {"value": 7})).structured_content == {"result": 7}

        invalid = await client.call_tool("add", {})
        assert invalid.is_error
        assert text(invalid).startswith("INVALID_ARGUMENTS: ")
        with pytest.raises(MCPError, match="TOOL_NOT_FOUND") as unknown:
            await client.call_tool("missing")
        assert unknown.value.code == -32602

        rich = {"value": 1, "messages": ["note"], "mime_type": "image/png", "content": "abc"}
        _, note, image = (await client.call_tool("rich", rich)).content
        assert (note.text, image.mime_type, image.data) == ("note", "image/png", "YWJj")
        # More than this client takes in one server-sent event.
        assert len(text(await client.call_tool("output", {"bytes": 2 << 20}))) == 2 << 20

        await client.call_tool("progress", {"steps": 2}, progress_callback=on_progress)
        await client.call_tool("log", {"message": "hello", "level": "warn"})
        await eventually(lambda: logs and len(steps) == 2, "the notifications")
        assert steps == [(1, 2, "step 1"), (2, 2, "step 2")]
        assert logs == [("warning", "hello")]

        found = await client.call_tool("search_tools", {"query": "repeating"})
        assert found.structured_content["tools"][0]["name"] == "parrot"
        repeated = await client.call_tool("call_tool", {"name": "parrot", "arguments": {"x": 1}})
        assert repeated.structured_content == {"x": 1}

        assert (await client.call_tool("guarded", {"id": 7})).structured_content == {"id": 7}
        assert text(await client.call_tool("guarded", {"id": 7})).startswith("PERMISSION_DENIED: ")
        assert questions == ['Allow `guarded` to run?\n"id": 7'] * 2


@every_era
@every_transport
def test_typescript_client(home, transport, era):
    if transport == "stdio":
        server = home.stdio_server()
    else:
        server = {"url": f"{home.serve_http()}/mcp", "token": TOKEN}
    setup = {"era": era, "server": server, "listed": LISTED, "binary": home.binary}
    script = home.node_script(Path(__file__).parent / "clients" / "typescript.mjs")
    subprocess.run(["node", script], input=json.dumps(setup), text=True, env=home.env, check=True)
    wait_for(lambda: has_aborted_call(home), "the cancelled call's log entry")


@every_era
@every_transport
async def test_a_cancelled_call_frees_the_cpu(home, transport, era):
    spinning = anyio.Event()

    async def on_progress(*_):
        spinning.set()

    async with connect(home, transport, era) as client:
        pid = server_pid()
        async with anyio.create_task_group() as calls:
            calls.start_soon(client.call_tool, "spin", {}, None, on_progress)
            await spinning.wait()
            started = cpu_ticks(pid)
            await eventually(lambda: cpu_ticks(pid) > started + 10, "the guest to use the CPU")
            calls.cancel_scope.cancel()
        await wait_until_idle(pid)
        await eventually(lambda: has_aborted_call(home), "the call's log entry")
        assert text(await client.call_tool("add", {"a": 2, "b": 3})) == "5"


@every_era
@every_transport
async def test_a_running_server_follows_the_folder_and_the_switches(home, transport, era):
    changes, changed = anyio.create_memory_object_stream(100)
    manifest = (home.manifests / "add.yaml").read_text().replace("name: add", "name: sum")
    manifest = manifest.replace("- name: sum", "- name: sum\n    export: add")

    async def on_message(message):
        if isinstance(message, ToolListChangedNotification):
            changes.send_nowait(message)

    async with AsyncExitStack() as stack:
        client = await stack.enter_async_context(
            connect(home, transport, era, message_handler=on_message)
        )
        if era == STATELESS_ERA:
            changed = await stack.enter_async_context(client.listen(tools_list_changed=True))

        async def announced(holds):
            """Lists the tools after each notice, and only then, until `holds` is true of them."""
            with anyio.fail_after(30):
                async for _ in changed:
                    tools = (await client.list_tools()).tools
                    if holds({tool.name: tool.description for tool in tools}):
                        return
            pytest.fail("the notices ended")

        assert "sum" not in await tool_names(client)
        shutil.copy(home.manifests / "add.wasm", home.manifests / "sum.wasm")
        (home.manifests / "sum.yaml").write_text(manifest)
        await announced(lambda tools: "sum" in tools)
        assert text(await client.call_tool("sum", {"a": 2, "b": 3})) == "5"

        (home.manifests / "sum.yaml").write_text(manifest.replace("Add two", "Total two"))
        await announced(lambda tools: tools["sum"] == "Total two numbers.")

        (home.manifests / "sum.yaml").unlink()
        await announced(lambda tools: "sum" not in tools)
        with pytest.raises(MCPError, match="TOOL_NOT_FOUND"):
            await client.call_tool("sum", {"a": 2, "b": 3})

        home.run("disable", "add")
        await announced(lambda tools: "add" not in tools)
        assert text(await client.call_tool("add", {"a": 2, "b": 3})).startswith("TOOL_DISABLED: ")

    async with connect(home, transport, era) as restarted:
        assert "add" not in await tool_names(restarted)
        refused = await restarted.call_tool("add", {"a": 2, "b": 3})
        assert text(refused).startswith("TOOL_DISABLED: ")


async def test_the_file_tools_work_on_a_copy_of_this_repository(home, tmp_path):
    copy, private = tmp_path / "copy", tmp_path / "private.txt"
    private.write_text("private words\n")
    ignored = shutil.ignore_patterns(".git", "target", "node_modules", "*_cache")
    shutil.copytree(ROOT, copy, symlinks=True, ignore=ignored)
    home.install("files")
    home.run("grant", "files", "--yes")

    async with connect(home, "stdio", STATELESS_ERA, "--folder", f"workspace={copy}") as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            assert not result.is_error, text(result)
            return result.structured_content

        assert "host/frontend/mcp/server.rs" in (await call("glob", pattern="server.rs"))["files"]
        (match,) = (await call("grep", pattern="^pub struct HostBuilder", glob="*.rs"))["matches"]
        source = copy / match["path"]
        original = source.read_text()
        for path in (match["path"], str(source), f"/workspace/{match['path']}"):
            read = await call("read_file", file_path=path, offset=match["line"], limit=1)
            assert read["content"].strip() == "pub struct HostBuilder {"
            assert read["totalLines"] == original.count("\n")

        old, new = "struct HostBuilder", "struct Renamed"
        await call("edit_file", file_path=match["path"], old_string=old, new_string=new)
        assert source.read_text() == original.replace(old, new)
        await call("edit_file", file_path=str(source), old_string=new, new_string=old)
        assert source.read_text() == original

        for path in ("../private.txt", str(private), "/workspace/../private.txt"):
            refused = await client.call_tool("read_file", {"file_path": path})
            assert refused.is_error, path
            assert "private words" not in text(refused)

        async def tick(box):
            await call(
                "edit_file", file_path="list.md", old_string=f"[ ] {box}.", new_string=f"[x] {box}."
            )

        (copy / "list.md").write_text("".join(f"[ ] {box}.\n" for box in range(50)))
        async with anyio.create_task_group() as edits:
            for box in range(50):
                edits.start_soon(tick, box)
        assert (copy / "list.md").read_text() == "".join(f"[x] {box}.\n" for box in range(50))


async def test_replies_do_not_pile_up_for_a_client_that_does_not_read(home):
    """600 replies of 2 MiB would take 1,200 MiB."""
    meta = {
        "io.modelcontextprotocol/protocolVersion": STATELESS_ERA,
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    params = {"name": "output", "arguments": {"bytes": 1 << 20}, "_meta": meta}
    call = {"jsonrpc": "2.0", "method": "tools/call", "params": params}
    requests = home.path / "requests.jsonl"
    requests.write_text("".join(json.dumps(call | {"id": n}) + "\n" for n in range(600)))

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([home.binary, "serve"], env=home.env, **pipes) as server:
        # Another process writes, since the server stops reading.
        writer = subprocess.Popen(["cat", requests], stdout=server.stdin)
        try:
            assert (
                len(json.loads(server.stdout.readline())["result"]["content"][0]["text"]) == 1 << 20
            )
            await wait_until_idle(server.pid)
            status = Path(f"/proc/{server.pid}/status").read_text()
            assert int(re.search(r"VmHWM:\s+(\d+)", status)[1]) < 400 << 10
            # It goes on when the client does.
            assert all("result" in json.loads(server.stdout.readline()) for _ in range(30))
        finally:
            for process in (server, writer):
                process.kill()
                process.wait()
