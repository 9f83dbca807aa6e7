from agents._fallback import add_fallback
from batonpass.agent.context import ToolContext

__all__ = ["ToolContext"]

add_fallback(__name__)
