"""An agent that uses an MCP server's tool. The server is this same file, as a child process.

Needs the `mcp` extra. With no API key: BATONPASS_MODEL=local python examples/mcp_tools.py
"""

import asyncio
import sys

from batonpass import Agent, ModelSettings, Runner, ToolCallOutputItem
from batonpass.mcp import MCPServerStdio

STOCK = {"teapot": 5, "kettle": 0}


def serve() -> None:
    from mcp.server.mcpserver import MCPServer

    server = MCPServer("shop", log_level="WARNING")

    @server.tool()
    def list_stock() -> str:
        """Lists the products, and how many of each are left."""
        return ", ".join(f"{item}: {count}" for item, count in STOCK.items())

    server.run()


async def main() -> None:
    shop = MCPServerStdio(
        {"command": sys.executable, "args": [__file__, "serve"]},
        cache_tools_list=True,
        client_session_timeout_seconds=60,
    )
    clerk = Agent(
        "Clerk",
        instructions="Answer questions about stock in one sentence.",
        mcp_servers=[shop],
        model_settings=ModelSettings(tool_choice="required"),
    )
    async with shop:
        result = await Runner.run(clerk, "How many teapots are left?")
    for item in result.new_items:
        if isinstance(item, ToolCallOutputItem):
            print("Server:", item.output)
    print("Clerk:", result.final_output)


if __name__ == "__main__":
    if sys.argv[1:] == ["serve"]:
        serve()
    else:
        asyncio.run(main())
