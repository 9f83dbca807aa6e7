"""The processor that keeps traces on this machine. It is on unless it is replaced."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from batonpass.base.errors import UserError
from batonpass.base.log import logger
from batonpass.base.privacy import current_privacy
from batonpass.tracing.backlog import EXIT_SECONDS, Backlog
from batonpass.tracing.local.trace_format import SpanEntry
from batonpass.tracing.local.write_queue import (
    QueuedEvent,
    Recorded,
    SpanBegan,
    TraceEdge,
    ended_entry,
)
from batonpass.tracing.processors import RecordProcessor
from batonpass.tracing.records import TraceRecord
from batonpass.tracing.redaction import plain
from batonpass.tracing.spans import Span
from batonpass.tracing.traces import Trace, TraceImpl

if TYPE_CHECKING:
    from batonpass.tracing.local.writer import Writer

DEFAULT_MAX_AGE_DAYS = 30.0
DEFAULT_MAX_MB = 500.0


class LocalTraceProcessor(RecordProcessor):
    """Writes traces to a SQLite file, in batches, on a background thread.

    `path` defaults to `traces.db` in BATONPASS_HOME, and the limits to BATONPASS_TRACE_MAX_DAYS
    and BATONPASS_TRACE_MAX_MB. Trouble with the store never fails a run: it is logged once,
    and the spans that it cost are counted in `dropped`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        max_age_days: float | None = None,
        max_mb: float | None = None,
        max_queue_size: int = 65_536,
    ) -> None:
        self.dropped = 0
        self._path = Path(path).expanduser().absolute() if path else None
        self._max_age_days, self._max_mb = max_age_days, max_mb
        self._writer: Writer | None = None
        self._dropped_and_stored = 0
        self._warned = False
        self._backlog = Backlog(
            self._write,
            capacity=max_queue_size,
            batch_size=4096,
            hurry_at=1024,
            delay=0.25,
            release=self._close,
        )

    def on_trace_start(self, trace: Trace) -> None:
        self._put((trace.trace_id, _edge(trace, running=True)))

    def on_trace_end(self, trace: Trace) -> None:
        self._put((trace.trace_id, _edge(trace, running=False)))

    def on_span_start(self, span: Span[Any]) -> None:
        self._put((span.trace_id, SpanBegan(span, current_privacy.get())))

    def on_span_end(self, span: Span[Any]) -> None:
        self._put((span.trace_id, ended_entry(span)))

    def on_record(self, record: TraceRecord, trace: Trace, span: Span[Any] | None) -> None:
        span_id = span.span_id if span else None
        self._put((trace.trace_id, Recorded(record, span_id, current_privacy.get())))

    def force_flush(self) -> None:
        self._backlog.flush()

    def shutdown(self) -> None:
        with self._backlog.handling:
            self._backlog.flush(EXIT_SECONDS)
            self._close()

    def _put(self, event: QueuedEvent) -> None:
        if not self._backlog.put(event):
            self._drop([event], "they are made faster than they can be written")

    def _write(self, events: list[QueuedEvent]) -> None:
        dropped = self.dropped
        try:
            writer = self._current_writer()
            writer.write(events, dropped - self._dropped_and_stored)
        except Exception as error:
            self._drop(events, error)
            return
        self._dropped_and_stored = dropped
        try:
            writer.prune(*limits(self._max_age_days, self._max_mb))
        except Exception as error:
            self._warn(f"Old traces could not be deleted from {writer.path}: {error}")

    def _current_writer(self) -> Writer:
        # Imported here to keep sqlite3 and hashlib out of the program's start.
        from batonpass.tracing.local.trace_file import default_path
        from batonpass.tracing.local.writer import Writer

        path = self._path or default_path()
        if not self._writer or self._writer.path != path:
            self._close()
            self._writer = Writer(path, self._drop)
        return self._writer

    def _close(self) -> None:
        if self._writer:
            self._writer.close()

    def _drop(self, events: list[QueuedEvent], reason: str | Exception) -> None:
        self.dropped += sum(type(event) is SpanEntry for _, event in events)
        where = self._writer.path if self._writer else "the local store"
        self._warn(
            f"Traces are being dropped instead of written to {where} ({reason}). Runs go on. "
            "BATONPASS_HOME chooses the folder, and OPENAI_AGENTS_DISABLE_TRACING=1 turns "
            "tracing off."
        )

    def _warn(self, message: str) -> None:
        if not self._warned:
            self._warned = True
            logger.warning("%s", message)


def _edge(trace: Trace, running: bool) -> TraceEdge:
    group_id = None if trace.group_id is None else str(trace.group_id)
    metadata = trace.metadata and plain(trace.metadata)
    secrets = trace._secrets if isinstance(trace, TraceImpl) else None
    return TraceEdge(running, time.time(), str(trace.name), group_id, metadata, secrets)


def limits(max_age_days: float | None = None, max_mb: float | None = None) -> tuple[float, float]:
    """The store's limits: those given, or else the environment's, or else the defaults."""
    return (
        _limit(max_age_days, "BATONPASS_TRACE_MAX_DAYS", DEFAULT_MAX_AGE_DAYS),
        _limit(max_mb, "BATONPASS_TRACE_MAX_MB", DEFAULT_MAX_MB),
    )


def _limit(given: float | None, variable: str, default: float) -> float:
    value = (os.environ.get(variable) or default) if given is None else given
    with suppress(ValueError):
        if float(value) > 0:
            return float(value)
    raise UserError(f"{variable} must be a number above 0, or inf for no limit, not {value!r}.")


@cache
def default_processor() -> LocalTraceProcessor:
    """The processor that a program starts with, for use with `set_trace_processors`."""
    return LocalTraceProcessor()
