from agents._fallback import add_fallback
from batonpass.mcp import *  # noqa: F403
from batonpass.mcp import __all__ as __all__

add_fallback(__name__)
