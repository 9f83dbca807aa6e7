from agents._fallback import add_fallback
from batonpass.tracing.traces import NoOpTrace, Trace, TraceImpl

__all__ = ["NoOpTrace", "Trace", "TraceImpl"]

add_fallback(__name__)
