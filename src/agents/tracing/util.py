from agents._fallback import add_fallback
from batonpass.tracing.create import gen_span_id, gen_trace_id
from batonpass.tracing.spans import time_iso

__all__ = ["gen_span_id", "gen_trace_id", "time_iso"]

add_fallback(__name__)
