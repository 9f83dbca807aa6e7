from agents._fallback import add_fallback
from batonpass.tracing import gen_span_id, gen_trace_id

__all__ = ["gen_span_id", "gen_trace_id"]

add_fallback(__name__)
