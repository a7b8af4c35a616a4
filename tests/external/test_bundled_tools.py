"""The bundled tools at real work: an agent on a repository, and `fetch` against a web server."""

import gzip
import json
import random
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from conftest import ROOT, require
from mcp import Client, StdioServerParameters


@pytest.fixture
def anyio_backend():
    return "asyncio"


def snapshot(folder):
    """The bytes of each regular file below `folder`, by its relative path."""
    files = (path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


class Agent:
    """Does what a model would, knowing only what the tools tell it."""

    def __init__(self, client):
        self.client = client

    async def result(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, result.content[0].text
        return result

    async def call(self, tool, **arguments):
        return (await self.result(tool, **arguments)).structured_content

    async def rename_function(self, folder, old, new):
        found = await self.call("grep", pattern=rf"\b{old}\(", path=folder, glob="!*.toml")
        assert not found["truncated"]
        lines = {}
        for match in found["matches"]:
            lines.setdefault(match["path"], set()).add(match["text"])
        for path, texts in lines.items():
            edits = [
                {"old_string": text, "new_string": text.replace(old, new), "replace_all": True}
                for text in texts
            ]
            await self.call("edit_file", file_path=path, edits=edits)
        return list(lines)

    async def move_module(self, crate, old, new):
        await self.call(
            "move_file", source=f"{crate}/src/{old}.rs", destination=f"{crate}/src/{new}/mod.rs"
        )
        found = await self.call("grep", pattern=rf"\b(mod {old};|crate::{old}::)", path=crate)
        for match in found["matches"]:
            text = match["text"]
            await self.call(
                "edit_file",
                file_path=match["path"],
                old_string=text,
                new_string=text.replace(old, new),
            )


@pytest.mark.anyio
async def test_an_agent_does_a_days_work_on_a_copy_of_this_repository(home, tmp_path):
    copy, crate = tmp_path / "copy", "plugins/files"
    ignored = shutil.ignore_patterns(".git", "target", "node_modules", "*_cache", "__pycache__")
    shutil.copytree(ROOT, copy, symlinks=True, ignore=ignored)
    before = snapshot(copy)
    log = copy / "server.log"
    with log.open("w") as lines:
        lines.writelines(f"{number:09} {'served a request':89}\n" for number in range(1, 1_000_001))
        lines.write('panic: "the disk is full"\n')
    assert log.stat().st_size > 100_000_000
    home.install("files")
    home.run("grant", "files", "--yes")

    server = StdioServerParameters(**home.stdio_server("--folder", f"workspace={copy}"))
    async with Client(server) as client:
        agent = Agent(client)
        renamed = await agent.rename_function(crate, "or_workspace", "or_root")
        await agent.move_module(crate, "walk", "traverse")
        await agent.call("delete_file", file_path="docs/faults.md")

        end = await agent.result("read_file", file_path="server.log", tail=2, line_numbers=True)
        assert end.content[0].text == (
            f'1000000\t001000000 {"served a request":89}\n1000001\tpanic: "the disk is full"\n'
        )
        assert json.loads(end.content[1].text) == {"firstLine": 1_000_000, "totalLines": 1_000_001}
        assert end.structured_content["content"] == end.content[0].text

        # The client has checked this against the listed schema.
        start = await agent.result("read_file", file_path="server.log")
        remark = "Cut after line 400 of 1000001; go on with offset 401."
        assert start.structured_content["toolbay_messages"] == [remark]
        assert start.content[-1].text == remark
    log.unlink()

    assert len(renamed) == 3
    expected = {}
    for path, text in before.items():
        if path.startswith(f"{crate}/src/"):
            text = text.replace(b"or_workspace(", b"or_root(")
            text = text.replace(b"mod walk;", b"mod traverse;")
            text = text.replace(b"crate::walk::", b"crate::traverse::")
        expected[path.replace(f"{crate}/src/walk.rs", f"{crate}/src/traverse/mod.rs")] = text
    del expected["docs/faults.md"]
    after = snapshot(copy)
    assert sorted(after) == sorted(expected)
    assert [path for path in after if after[path] != expected[path]] == []
    # rustfmt finds each module that the crate declares, and parses it.
    rustfmt = require("rustfmt", "rustup component add rustfmt")
    command = [rustfmt, "--edition", "2024", copy / crate / "src/lib.rs"]
    subprocess.run(command, check=True)


PAGE = b"<h1>Harbour</h1><p>High tide is at <b>noon</b>.</p>"
MARKDOWN = "# Harbour\n\nHigh tide is at **noon**."


@pytest.fixture
def fetch(home):
    """Fetches a body from a server on loopback, which sends it whatever the request accepts."""
    reply = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            reply["accepted"] = self.headers["Accept-Encoding"]
            self.send_response(200)
            self.send_header("Content-Type", reply["type"])
            self.send_header("Content-Encoding", reply["encoding"])
            self.send_header("Content-Length", str(len(reply["body"])))
            self.end_headers()
            self.wfile.write(reply["body"])

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    origin = f"http://127.0.0.1:{server.server_port}"
    home.install("fetch")
    home.run("grant", "fetch", "--http", origin, "--yes")

    def fetch(body, encoding="gzip", content_type="text/plain"):
        reply.update(body=body, encoding=encoding, type=content_type)
        result = home.call("fetch", {"url": origin})
        assert reply["accepted"] == "gzip"
        return result

    yield fetch
    server.shutdown()
    server.server_close()


def ordinary_text(size):
    """Text that shrinks to about half, and so is no bomb."""
    return random.Random(1).randbytes(size // 2).hex().encode()


@pytest.mark.parametrize(
    ("encoding", "body", "expected"),
    [
        ("gzip", gzip.compress(PAGE), MARKDOWN),
        ("X-GZIP", gzip.compress(PAGE[:9]) + gzip.compress(PAGE[9:]), MARKDOWN),
        ("gzip", b"", ""),
        ("identity", PAGE, MARKDOWN),
    ],
    ids=["gzip", "two members", "no body", "identity"],
)
def test_fetch_decodes_gzip(fetch, encoding, body, expected):
    assert fetch(body, encoding, "text/html")["output"]["content"] == expected


def test_fetch_says_why_it_cannot_decode(fetch):
    for encoding, body, cause in [
        ("gzip", gzip.compress(b"x" * (200 << 20)), "decompression bomb"),
        ("gzip", PAGE, "cannot be decompressed"),
        ("gzip", gzip.compress(PAGE)[:-12], "cannot be decompressed"),
        ("br", PAGE, "compressed with br"),
    ]:
        assert cause in fetch(body, encoding)["error"]["message"]


def test_a_large_page_is_cut_alike_with_gzip_and_without(fetch):
    text = ordinary_text(6 << 20)
    plain, packed = fetch(text, "identity"), fetch(gzip.compress(text, 1))
    assert packed["output"] == plain["output"]
    assert packed["messages"][-1] == "Only the first 5242880 bytes were downloaded."


def test_gzip_does_not_get_around_the_transfer_limit(fetch, home):
    home.config.write_text("plugins: { fetch: { limits: { transfer: 1MiB } } }")
    assert fetch(gzip.compress(ordinary_text(1 << 20)))["ok"]
    refusal = fetch(gzip.compress(ordinary_text(1200 << 10)))["error"]["message"]
    assert "expands past the `transfer` limit of 1048576 bytes" in refusal
