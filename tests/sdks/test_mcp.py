"""The official MCP clients run tasks, over stdio and over HTTP, in each version of the protocol that they speak."""

import asyncio
import json
import os
import subprocess
from pathlib import Path

import httpx2
import pytest
from conftest import PATIENCE
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

CONFIG = """
daemon.listen = "127.0.0.1:0"
clients.shop = { token = "shop", tasks = "*" }
tools.pay = { command = ["cat"], approval = true }
workflows.greet = { output = "Hello, {{ input.name }}", steps = [{ name = "think", sleep = "1500ms" }] }
workflows.pay.steps = [{ name = "pay", each = "{{ input.orders }}", tool = "pay" }]
"""


@pytest.fixture(params=["stdio", "http"])
def server(request, rienda):
    url = rienda.serve(CONFIG)
    return f"{url}/mcp" if request.param == "http" else os.environ["RIENDA_BIN"]


def check(rienda, seen):
    assert seen["tools"] == ["greet", "pay", "rienda_wait", "rienda_cancel"]
    assert (seen["text"], seen["states"]) == ("Hello, Zoë", ["held", "cancelled"])
    assert rienda.ask("jobs", "--state", "done")["id"] in seen["progress"][0]


@pytest.mark.parametrize(("mode", "version"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
def test_python(rienda, server, mode, version):
    progress = []

    async def note(_progress, _total, message):
        progress.append(message)

    async def run():
        http = httpx2.AsyncClient(headers={"authorization": "Bearer shop"}, timeout=PATIENCE)
        stdio = StdioServerParameters(command=server, args=["mcp"], cwd=rienda.folder)
        transport = streamable_http_client(server, http_client=http) if server.startswith("http") else stdio
        async with http, Client(transport, mode=mode) as client:
            assert client.protocol_version == version
            tools = [tool.name for tool in (await client.list_tools()).tools]
            done = await client.call_tool("greet", {"name": "Zoë"}, progress_callback=note)
            job = {"id": (await client.call_tool("pay", {"orders": [1]})).structured_content["id"]}
            looked = await client.call_tool("rienda_wait", job | {"timeout": 0})
            cancelled = await client.call_tool("rienda_cancel", job)
        states = [result.structured_content["state"] for result in (looked, cancelled)]
        return {"tools": tools, "text": done.content[0].text, "progress": progress, "states": states}

    check(rienda, asyncio.run(run()))


@pytest.mark.parametrize("mode", ["v1", "legacy", "auto"])
def test_typescript(rienda, server, mode):
    command = ["node", Path(__file__).parent / "typescript/client.mjs", mode, server]
    check(rienda, json.loads(subprocess.check_output(command, cwd=rienda.folder, timeout=PATIENCE)))
