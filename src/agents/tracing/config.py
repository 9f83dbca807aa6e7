from agents._fallback import add_fallback
from batonpass.tracing.traces import TracingConfig

__all__ = ["TracingConfig"]

add_fallback(__name__)
