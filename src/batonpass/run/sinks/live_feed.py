"""The queue between a streamed run and whoever reads it."""

from __future__ import annotations

import asyncio
from collections import deque
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from batonpass.run.stream_events import EVENT_NAMES, AgentUpdatedStreamEvent, RunItemStreamEvent

if TYPE_CHECKING:
    from batonpass.agent.agent import Agent
    from batonpass.history.run_items import RunItem

_MAX_PENDING = 4096
_STALL_SECONDS = 2.0


class EventStream:
    """Holds our events, and the model's as they came, since most are never looked at.

    A slow reader slows the model call down. One that has left, or has stalled, does not:
    the run then finishes by itself, so that it cannot hold its session for ever.
    """

    def __init__(self, max_pending: int | None = _MAX_PENDING) -> None:
        self.pending: deque[Any] = deque()
        self.closed = False
        self._max_pending = max_pending or float("inf")
        self._is_read = False
        self._arrived, self._drained = asyncio.Event(), asyncio.Event()

    async def send(self, event: Any) -> None:
        self._put(event)
        while self._is_read and (before := len(self.pending)) > self._max_pending:
            self._drained.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._drained.wait(), _STALL_SECONDS)
            if len(self.pending) >= before:
                self._is_read = False

    def item_reported(self, item: RunItem) -> None:
        if name := EVENT_NAMES.get(item.type):
            self._put(RunItemStreamEvent(name, item))

    def agent_updated(self, agent: Agent[Any]) -> None:
        self._put(AgentUpdatedStreamEvent(agent))

    def _put(self, event: Any) -> None:
        if not self.closed:
            if not self.pending:
                self._arrived.set()
            self.pending.append(event)

    def close(self) -> None:
        self.closed = True
        self._arrived.set()

    async def wait(self) -> bool:
        """Waits until events are pending. False if there will be no more."""
        self._is_read = True
        while not self.pending and not self.closed:
            self._drained.set()
            self._arrived.clear()
            await self._arrived.wait()
        return bool(self.pending)

    def leave(self) -> None:
        self._is_read = False
        self._drained.set()
