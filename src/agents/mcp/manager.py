from agents._fallback import add_fallback
from batonpass.mcp.manager import MCPServerManager

__all__ = ["MCPServerManager"]

add_fallback(__name__)
