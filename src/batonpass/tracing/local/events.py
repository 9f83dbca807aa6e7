"""What the traced code queues for the writer. Making one costs a microsecond or two."""

from __future__ import annotations

from datetime import datetime
from typing import Any, TypeAlias

from msgspec import Struct

from batonpass.base.privacy import Privacy
from batonpass.tracing.local.entries import Json, SpanEntry
from batonpass.tracing.records import Record
from batonpass.tracing.redaction import plain
from batonpass.tracing.span_data import GenerationSpanData, HandoffSpanData, SpanData, TurnSpanData
from batonpass.tracing.spans import Span


class TraceEdge(Struct):
    """A trace began or ended."""

    running: bool
    at: float
    name: str
    group_id: str | None
    metadata: Any


class SpanBegan(Struct):
    span: Span[Any]
    privacy: Privacy | None


class Recorded(Struct):
    record: Record
    span_id: str | None
    privacy: Privacy | None


Event: TypeAlias = tuple[str, TraceEdge | SpanBegan | SpanEntry | Recorded]
"""A trace's id, and what happened in it."""


def begun_entry(span: Span[Any]) -> SpanEntry:
    """The span without its data, which is not masked until it ends."""
    data = span.span_data
    began = _seconds(span.started_at or span.ended_at)
    return SpanEntry(span.span_id, span.parent_id, data.type, _name(data), began)


def ended_entry(span: Span[Any]) -> SpanEntry:
    """A snapshot, as the objects that a span holds may change before they are written."""
    entry = begun_entry(span)
    entry.ended_at = _seconds(span.ended_at)
    entry.data = _data(span)
    if error := plain(span.error):
        entry.error = error if isinstance(error, dict) else {"message": error, "data": None}
    return entry


def _seconds(moment: str | None) -> float:
    return datetime.fromisoformat(moment or "").timestamp()


def _name(data: SpanData) -> str:
    if isinstance(data, TurnSpanData):
        return f"Turn {data.turn}"
    if isinstance(data, HandoffSpanData):
        return f"{data.from_agent} → {data.to_agent or '?'}"
    if isinstance(data, GenerationSpanData):
        return str(data.model or data.type)
    return str(getattr(data, "name", None) or getattr(data, "server", None) or data.type)


def _data(span: Span[Any]) -> Json:
    kind = span.span_data.type
    if kind in ("task", "turn"):
        return {}
    if kind in ("generation", "response") and span.parent_type in ("turn", "agent"):
        return {}  # the loop records this call, and without repeating the history
    exported = {**span.span_data.export(), "call_id": span.call_id}
    return {
        key: value if type(value) is str else plain(value)
        for key, value in exported.items()
        if value is not None and key not in ("type", "name")
    }
