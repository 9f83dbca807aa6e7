from agents._fallback import add_fallback
from batonpass.tracing.scope import Scope

__all__ = ["Scope"]

add_fallback(__name__)
