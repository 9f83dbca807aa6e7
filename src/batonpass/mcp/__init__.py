"""Tools, prompts and resources from Model Context Protocol servers."""

from batonpass.base.extras import needs_extra

with needs_extra("mcp", "MCP support"):
    from batonpass.mcp.manager import MCPServerManager
    from batonpass.mcp.policies import (
        LocalMCPApprovalCallable,
        MCPToolApprovalPolicy,
        ToolFilter,
        ToolFilterCallable,
        ToolFilterContext,
        ToolFilterStatic,
        create_static_tool_filter,
    )
    from batonpass.mcp.server_interface import MCPServer
    from batonpass.mcp.server_tools import (
        MCPToolCustomDataContext,
        MCPToolCustomDataExtractor,
        MCPToolMetaContext,
        MCPToolMetaResolver,
        MCPUtil,
    )
    from batonpass.mcp.transports import (
        MCPServerSse,
        MCPServerSseParams,
        MCPServerStdio,
        MCPServerStdioParams,
        MCPServerStreamableHttp,
        MCPServerStreamableHttpParams,
    )

__all__ = [
    "LocalMCPApprovalCallable",
    "MCPServer",
    "MCPServerManager",
    "MCPServerSse",
    "MCPServerSseParams",
    "MCPServerStdio",
    "MCPServerStdioParams",
    "MCPServerStreamableHttp",
    "MCPServerStreamableHttpParams",
    "MCPToolApprovalPolicy",
    "MCPToolCustomDataContext",
    "MCPToolCustomDataExtractor",
    "MCPToolMetaContext",
    "MCPToolMetaResolver",
    "MCPUtil",
    "ToolFilter",
    "ToolFilterCallable",
    "ToolFilterContext",
    "ToolFilterStatic",
    "create_static_tool_filter",
]
