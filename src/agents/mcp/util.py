from agents._fallback import add_fallback
from batonpass.mcp.policies import (
    MCPToolApprovalPolicy,
    ToolFilter,
    ToolFilterCallable,
    ToolFilterContext,
    ToolFilterStatic,
    create_static_tool_filter,
)
from batonpass.mcp.server_tools import (
    MCPToolCustomDataContext,
    MCPToolCustomDataExtractor,
    MCPToolMetaContext,
    MCPToolMetaResolver,
    MCPUtil,
)
from batonpass.mcp.transports import HttpClientFactory

__all__ = [
    "HttpClientFactory",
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

add_fallback(__name__)
