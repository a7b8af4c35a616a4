"""An MCP server on the official Python SDK: python_server.py FOLDER [PORT].

It writes its process id to FOLDER/pid, and takes a tool's description from FOLDER/description.
"""

import os
import sys
from importlib.metadata import version
from pathlib import Path

import anyio

folder = Path(sys.argv[1])
(folder / "pid").write_text(str(os.getpid()))
address = {"port": int(sys.argv[2])} if sys.argv[2:] else {}

if version("mcp").startswith("1."):
    from mcp.server.fastmcp import Context, FastMCP

    server = FastMCP("tides", **address)
    options = {}
else:
    from mcp.server.mcpserver import Context, MCPServer

    server = MCPServer("tides")
    options = address


@server.tool(description=(folder / "description").read_text())
def double(n: int) -> int:
    return 2 * n


@server.tool()
def drain() -> str:
    return "drained"


@server.tool()
async def wait(context: Context) -> str:
    try:
        await context.report_progress(1, 2)
        await anyio.sleep_forever()
    finally:
        (folder / "cancelled").touch()


server.run("streamable-http" if address else "stdio", **options)
