from agents._fallback import add_fallback
from batonpass.base.usage import RequestUsage, Usage

__all__ = ["RequestUsage", "Usage"]

add_fallback(__name__)
