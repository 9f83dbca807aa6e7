from agents._fallback import add_fallback
from batonpass.tracing.processors import SynchronousMultiTracingProcessor
from batonpass.tracing.trace_provider import DefaultTraceProvider, TraceProvider

__all__ = ["DefaultTraceProvider", "SynchronousMultiTracingProcessor", "TraceProvider"]

add_fallback(__name__)
