from agents._fallback import add_fallback
from batonpass.tracing.exporters import TracingExporter
from batonpass.tracing.processors import TracingProcessor

__all__ = ["TracingExporter", "TracingProcessor"]

add_fallback(__name__)
