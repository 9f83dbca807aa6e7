from agents._fallback import add_fallback
from batonpass.tracing.spans import NoOpSpan, Span, SpanError, SpanImpl, TSpanData

__all__ = ["NoOpSpan", "Span", "SpanError", "SpanImpl", "TSpanData"]

add_fallback(__name__)
