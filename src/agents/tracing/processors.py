from agents._fallback import add_fallback
from batonpass.tracing.exporters import (
    BackendSpanExporter,
    BatchTraceProcessor,
    ConsoleSpanExporter,
)
from batonpass.tracing.trace_provider import default_exporter

__all__ = ["BackendSpanExporter", "BatchTraceProcessor", "ConsoleSpanExporter", "default_exporter"]

add_fallback(__name__)
