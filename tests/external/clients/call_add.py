"""Prints what `add` gives at this MCP address in both eras, with the token in `TOKEN`."""

import os
import sys

import anyio
import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client


async def main(url):
    headers = {"Authorization": f"Bearer {os.environ['TOKEN']}"}
    for mode in ("legacy", "auto"):
        async with (
            httpx2.AsyncClient(headers=headers, timeout=60) as http,
            Client(streamable_http_client(url, http_client=http), mode=mode) as client,
        ):
            result = await client.call_tool("add", {"a": 2, "b": 3})
            print(result.content[0].text)


anyio.run(main, sys.argv[1])
