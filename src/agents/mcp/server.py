from agents._fallback import add_fallback
from batonpass.mcp.policies import (
    LocalMCPApprovalCallable,
    RequireApprovalObject,
    RequireApprovalSetting,
    RequireApprovalToolList,
    ToolFilter,
)
from batonpass.mcp.server_interface import MCPServer
from batonpass.mcp.server_tools import MCPToolCustomDataExtractor, MCPToolMetaResolver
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
    "MCPServerSse",
    "MCPServerSseParams",
    "MCPServerStdio",
    "MCPServerStdioParams",
    "MCPServerStreamableHttp",
    "MCPServerStreamableHttpParams",
    "MCPToolCustomDataExtractor",
    "MCPToolMetaResolver",
    "RequireApprovalObject",
    "RequireApprovalSetting",
    "RequireApprovalToolList",
    "ToolFilter",
]

add_fallback(__name__)
