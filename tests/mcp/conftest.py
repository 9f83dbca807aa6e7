import subprocess
import sys
from pathlib import Path

import pytest

from batonpass.mcp import MCPServerSse, MCPServerStdio, MCPServerStreamableHttp
from tests.mcp.old_server import OldServer

SHOP = str(Path(__file__).with_name("shop_server.py"))


@pytest.fixture(scope="session")
def shop():
    """Makes a client of shop_server.py over a transport, starting each HTTP server once."""
    processes, ports = [], {}

    def connect_to(transport="http", params=None, **options):
        options.setdefault("client_session_timeout_seconds", 120)
        if transport == "stdio":
            command = {"command": sys.executable, "args": [SHOP, "stdio"]}
            return MCPServerStdio(command | (params or {}), **options)
        if transport not in ports:
            processes.append(
                subprocess.Popen([sys.executable, SHOP, transport], stdout=subprocess.PIPE)
            )
            ports[transport] = int(processes[-1].stdout.readline())
        kind, path = (
            (MCPServerSse, "sse") if transport == "sse" else (MCPServerStreamableHttp, "mcp")
        )
        address = {"url": f"http://127.0.0.1:{ports[transport]}/{path}", "timeout": 120}
        return kind(address | (params or {}), **options)

    yield connect_to
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
async def old():
    async with OldServer() as server:
        yield server
