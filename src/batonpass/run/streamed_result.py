"""The result of a run that is still going on."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Literal

from batonpass.base.callbacks import cancel
from batonpass.run.lifetime import execute
from batonpass.run.result import RunResultBase, shared_fields
from batonpass.run.run_spans import own_trace
from batonpass.run.sinks.live_feed import EventStream
from batonpass.run.stream_events import (
    AgentUpdatedStreamEvent,
    RawResponsesStreamEvent,
    RunItemStreamEvent,
    StreamEvent,
)

if TYPE_CHECKING:
    from batonpass.agent.agent import Agent
    from batonpass.history.run_items import ToolApprovalItem
    from batonpass.run.run import Run
    from batonpass.tracing import Trace

_TEXT_DELTA = "response.output_text.delta"

# The event loop keeps only weak references to tasks, and a caller may drop the result.
_running: set[asyncio.Task[None]] = set()


class RunResultStreaming(RunResultBase):
    """The run begins at once. Its fields fill in as it goes, and are whole when a stream ends."""

    def __init__(self, run: Run, stream: EventStream) -> None:
        super().__init__(*shared_fields(run))
        self._run, self._stream = run, stream
        run.stream = stream
        self.max_turns = run.max_turns
        self.interruptions: list[ToolApprovalItem] = []
        run.trace = own_trace(run)
        self._cancelled = False
        self.run_loop_task = asyncio.get_running_loop().create_task(self._drive(run))
        _running.add(self.run_loop_task)
        self.run_loop_task.add_done_callback(lambda task: _ended(task, stream))

    async def _drive(self, run: Run) -> None:
        try:
            await execute(run)
            self.interruptions = run.approvals.pending()
        finally:
            for field, value in zip(fields(RunResultBase), shared_fields(run), strict=False):
                setattr(self, field.name, value)

    @property
    def trace(self) -> Trace | None:
        """The run's trace, known from the start; None if the run joined the current one."""
        return self._run.trace if self._run else None

    @property
    def current_agent(self) -> Agent[Any]:
        return self.last_agent

    @property
    def current_turn(self) -> int:
        return max(len(self.raw_responses), self._run.turn_number if self._run else 0)

    @property
    def is_complete(self) -> bool:
        return self._cancelled or self.run_loop_task.done()

    @property
    def run_loop_exception(self) -> BaseException | None:
        """Why the run failed, for a caller that does not read the stream to its end."""
        task = self.run_loop_task
        return task.exception() if task.done() and not task.cancelled() else None

    def cancel(self, mode: Literal["immediate", "after_turn"] = "immediate") -> None:
        """Stops the run now, or once the turn's tools have run and it is saved."""
        if mode == "after_turn" and self._run:
            self._run.stop_after_turn = True
            return
        self._cancelled = True
        self._stream.pending.clear()
        self._stream.close()
        if not self.run_loop_task.cancelling():
            self.run_loop_task.cancel()

    def stream_events(self) -> AsyncIterator[StreamEvent]:
        """The run's events. If it fails, its error is raised after those that came before."""
        return self._read(_as_event)

    def stream_text(self) -> AsyncIterator[str]:
        """Only the text that the models write, piece by piece. It does not import `openai`."""
        return self._read(_as_text)

    async def _read(self, view: Callable[[Any], Any]) -> AsyncIterator[Any]:
        stream, task = self._stream, self.run_loop_task
        pending = stream.pending
        try:
            while await stream.wait():
                while pending:
                    if seen := view(pending.popleft()):
                        yield seen
            await asyncio.wait([task])
        except asyncio.CancelledError:
            self.cancel()
            await cancel(task)
            raise
        finally:
            stream.leave()
        if not (self._cancelled and task.cancelled()):
            task.result()

    def __str__(self) -> str:
        return self._summary(
            f'- Current agent: Agent(name="{self.current_agent.name}", ...)',
            f"- Current turn: {self.current_turn}",
            f"- Max turns: {self.max_turns}",
            f"- Is complete: {self.is_complete}",
        )


def _ended(task: asyncio.Task[None], stream: EventStream) -> None:
    _running.discard(task)
    stream.close()


def _as_event(event: Any) -> StreamEvent:
    if isinstance(event, (RunItemStreamEvent, AgentUpdatedStreamEvent)):
        return event
    return RawResponsesStreamEvent(event)


def _as_text(event: Any) -> Any:
    if type(event) is dict:
        return event.get("delta") if event.get("type") == _TEXT_DELTA else None
    return event.delta if getattr(event, "type", None) == _TEXT_DELTA else None
