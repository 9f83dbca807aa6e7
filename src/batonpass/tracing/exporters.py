"""Sending traces elsewhere in batches, and OpenAI's dashboard as one such place."""

from __future__ import annotations

import os
import time
from abc import ABC, abstractmethod
from typing import Any

from batonpass.base import jsonio
from batonpass.base.log import logger
from batonpass.tracing.backlog import EXIT_SECONDS, Backlog
from batonpass.tracing.processors import TracingProcessor
from batonpass.tracing.redaction import plain
from batonpass.tracing.spans import Span
from batonpass.tracing.traces import Trace

_REQUEST_TIMEOUT = 10.0


class TracingExporter(ABC):
    """Delivers the batches of a `BatchTraceProcessor`. It may block."""

    @abstractmethod
    def export(self, items: list[Trace | Span[Any]]) -> None:
        """Delivers traces that have begun and spans that have ended."""


class BatchTraceProcessor(TracingProcessor):
    """Queues traces and spans, and passes them to `exporter` on a background thread."""

    def __init__(
        self,
        exporter: TracingExporter,
        max_queue_size: int = 8192,
        max_batch_size: int = 128,
        schedule_delay: float = 5.0,
        export_trigger_ratio: float = 0.7,
    ) -> None:
        self._exporter = exporter
        self._backlog = Backlog(
            self._export,
            capacity=max_queue_size,
            batch_size=max_batch_size,
            hurry_at=max(int(max_queue_size * export_trigger_ratio) - 1, 0),
            delay=schedule_delay,
        )
        self.dropped = 0
        """How many traces and spans found the queue full."""

    def on_trace_start(self, trace: Trace) -> None:
        self._put(trace)

    def on_trace_end(self, trace: Trace) -> None:
        pass

    def on_span_start(self, span: Span[Any]) -> None:
        pass

    def on_span_end(self, span: Span[Any]) -> None:
        self._put(span)

    def shutdown(self, timeout: float | None = None) -> None:
        """Exports what is queued, beginning no batch after `timeout` seconds (5 by default)."""
        self._backlog.flush(EXIT_SECONDS if timeout is None else timeout)

    def force_flush(self) -> None:
        self._backlog.flush()

    def _put(self, item: Trace | Span[Any]) -> None:
        if not self._backlog.put(item):
            if not self.dropped:
                logger.warning("Traces are made faster than they are exported; some are dropped.")
            self.dropped += 1

    def _export(self, items: list[Trace | Span[Any]]) -> None:
        try:
            self._exporter.export(items)
        except Exception:
            logger.exception("The trace exporter %s failed.", type(self._exporter).__name__)


class ConsoleSpanExporter(TracingExporter):
    """Prints a line for each trace and span, with no content."""

    def export(self, items: list[Trace | Span[Any]]) -> None:
        for item in items:
            what = (
                "trace" if isinstance(item, Trace) else f"{item.span_data.type} {item.span_id} in"
            )
            print(what, item.trace_id)


class BackendSpanExporter(TracingExporter):
    """Uploads to OpenAI's traces dashboard. `max_retries` counts all attempts at a batch."""

    def __init__(
        self,
        api_key: str | None = None,
        organization: str | None = None,
        project: str | None = None,
        endpoint: str = "https://api.openai.com/v1/traces/ingest",
        max_retries: int = 3,
        base_delay: float = 1.0,
        max_delay: float = 30.0,
    ) -> None:
        self._api_key = api_key
        self.organization = organization or os.environ.get("OPENAI_ORG_ID")
        self.project = project or os.environ.get("OPENAI_PROJECT_ID")
        self.endpoint = endpoint
        self.max_retries, self.base_delay, self.max_delay = max_retries, base_delay, max_delay

    @property
    def api_key(self) -> str | None:
        return self._api_key or os.environ.get("OPENAI_API_KEY")

    def set_api_key(self, api_key: str) -> None:
        self._api_key = api_key

    def export(self, items: list[Trace | Span[Any]]) -> None:
        by_key: dict[str | None, list[dict[str, Any]]] = {}
        for item in items:
            if exported := item.export():
                by_key.setdefault(item.tracing_api_key or self.api_key, []).append(exported)
        for key, batch in by_key.items():
            if not key:
                logger.warning("Traces were not uploaded: call set_tracing_export_api_key(key).")
            elif failure := self._upload(key, [_for_ingest(each) for each in batch]):
                logger.warning("Traces were not uploaded to %s: %s.", self.endpoint, failure)

    def close(self) -> None:
        """Does nothing: no connection is kept between batches."""

    def _upload(self, key: str, batch: list[Any]) -> str | None:
        """Returns why it failed, if it did. A server's own words may quote the key."""
        # Not aiohttp: the last batch leaves at exit, when asyncio can no longer resolve a name.
        from urllib.error import HTTPError
        from urllib.request import Request, urlopen

        headers = {
            "Authorization": f"Bearer {key.strip()}",
            "Content-Type": "application/json",
            "OpenAI-Beta": "traces=v1",
            "OpenAI-Organization": self.organization,
            "OpenAI-Project": self.project,
        }
        request = Request(self.endpoint, jsonio.encode({"data": batch}))
        for name, value in headers.items():
            if value:
                request.add_unredirected_header(name, value)
        failure = None
        for attempt in range(max(self.max_retries, 1)):
            if attempt:
                time.sleep(min(self.base_delay * 2 ** (attempt - 1), self.max_delay))
            try:
                with urlopen(request, timeout=_REQUEST_TIMEOUT):
                    return None
            except HTTPError as error:
                failure = f"status {error.code}"
                if error.code < 500 and error.code != 429:
                    break
            except OSError as error:
                failure = str(error)
            except ValueError:
                return "the key, organization or project cannot be sent in a header"
        return failure


def _for_ingest(exported: dict[str, Any]) -> Any:
    """The endpoint refuses a batch whose usage holds counts such as `total_tokens`."""
    result = plain(exported)
    data = result.get("span_data", {})
    usage = data.pop("usage", None)
    if usage and data.get("type") == "generation":
        data["usage"] = {name: usage.get(name, 0) for name in ("input_tokens", "output_tokens")}
    return result
