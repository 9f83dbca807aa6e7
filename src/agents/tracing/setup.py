from agents._fallback import add_fallback
from batonpass.tracing.trace_provider import get_trace_provider, set_trace_provider

__all__ = ["get_trace_provider", "set_trace_provider"]

add_fallback(__name__)
