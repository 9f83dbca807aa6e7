"""Runs on one session take turns: here within a process, and through a `Lease` beyond it.

A run started inside the holder goes ahead under its hold, taking turns with its own siblings.
"""

from __future__ import annotations

import asyncio
import os
import threading
import time
from collections.abc import AsyncIterator, Hashable, Sequence
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass

from batonpass.base.errors import SessionError
from batonpass.sessions.backend import SessionBackend
from batonpass.sessions.lease import Lease
from batonpass.sessions.settings import SessionSettings

_WAIT_SECONDS = 300.0
_LEASE_SECONDS = 15.0

blocked_loops: ContextVar[tuple[asyncio.AbstractEventLoop, ...]] = ContextVar(
    "batonpass_blocked_loops", default=()
)
"""Event loops that stand still until this run ends, since `run_sync` was called on them."""


@dataclass(eq=False, slots=True)
class _Ticket:
    """A place in a session's queue. The first in each queue holds the session."""

    session: Hashable
    inside: tuple[_Ticket, ...]
    """The tickets of the runs around this one, on any session."""

    loop: asyncio.AbstractEventLoop
    host: _Ticket | None = None
    """The enclosing run that holds the same session."""

    running: bool = True
    guests: int = 0
    lease: Lease | None = None
    called: asyncio.Future[None] | None = None

    @property
    def queue(self) -> Hashable:
        return self.host or self.session


# Threads with event loops of their own share sessions, so asyncio's locks would not do.
_guard = threading.RLock()
_queues: dict[Hashable, list[_Ticket]] = {}
_held: ContextVar[tuple[_Ticket, ...]] = ContextVar("batonpass_held_sessions", default=())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_queues.clear)


@asynccontextmanager
async def hold(
    identities: Sequence[Hashable],
    name: str,
    store: SessionBackend | None,
    settings: SessionSettings,
) -> AsyncIterator[str | None]:
    """Waits for the session and holds it. Yields the holder of its lease, if it has one.

    The session goes by the last of its `identities`, unless it is in use under an earlier one.
    """
    patience = _WAIT_SECONDS if settings.wait_seconds is None else settings.wait_seconds
    deadline = time.monotonic() + patience
    around = _held.get()
    with _guard:
        identity = next((each for each in identities if each in _queues), identities[-1])
        ticket = _Ticket(identity, around, asyncio.get_running_loop())
        _join(ticket, name)
    try:
        try:
            if ticket.called:
                await asyncio.wait_for(ticket.called, patience)
            if ticket.host:
                ticket.lease = ticket.host.lease
            elif store and store.address:
                ticket.lease = Lease(store, settings.lease_seconds or _LEASE_SECONDS)
                enclosing = {each.lease.holder for each in around if each.running and each.lease}
                await ticket.lease.acquire(deadline, enclosing)
        except TimeoutError as holder:
            raise SessionError(
                f"Session {name!r} is still held by a run in {str(holder) or 'this process'} after "
                f"{patience:g} seconds. Try again, or raise SessionSettings(wait_seconds=...)."
            ) from None
        _held.set((*around, ticket))
        yield ticket.lease.holder if ticket.lease else None
    finally:
        _held.set(around)
        await _finish(ticket)


def _join(ticket: _Ticket, name: str) -> None:
    hosts = [each for each in ticket.inside if each.running and each.session == ticket.session]
    ticket.host = hosts[-1] if hosts else None
    if queue := _queues.get(ticket.queue):
        if reason := _why_endless(ticket, queue[0]):
            raise SessionError(f"Session {name!r} would never become free: {reason}")
        ticket.called = ticket.loop.create_future()
    _queues.setdefault(ticket.queue, []).append(ticket)
    if ticket.host:
        ticket.host.guests += 1


def _why_endless(ticket: _Ticket, holder: _Ticket) -> str | None:
    if holder.loop.is_closed():
        return "its holder's event loop was closed in mid-run. Finish or cancel runs first."
    if holder.loop in blocked_loops.get():
        return "run_sync blocks the event loop that its holder needs. Use `await Runner.run`."
    if not ticket.inside:
        return None
    # A holder waits for whatever the runs inside it wait for.
    waits = [(waiter, queue[0]) for queue in _queues.values() for waiter in queue[1:]]
    awaited = [holder]
    for each in awaited:
        if each.running and each in ticket.inside:
            return (
                "its holder is waiting for a session that this run holds. "
                "Have nested runs use their sessions in one order."
            )
        if each.running:
            awaited += {first for waiter, first in waits if each in waiter.inside} - {*awaited}
    return None


async def _finish(ticket: _Ticket) -> None:
    """Gives up `ticket`, unless a run that it started in the background still relies on it."""
    with _guard:
        ticket.running = False
        while ticket.host and not (ticket.running or ticket.guests):
            _leave(ticket)
            ticket = ticket.host
            ticket.guests -= 1
        if ticket.running or ticket.guests:
            return
    try:
        if ticket.lease:
            await ticket.lease.release()
    finally:
        with _guard:
            _leave(ticket)


def _leave(ticket: _Ticket) -> None:
    queue = _queues[ticket.queue]
    queue.remove(ticket)
    if not queue:
        del _queues[ticket.queue]
    elif called := queue[0].called:
        with suppress(RuntimeError):  # its loop is closed
            queue[0].loop.call_soon_threadsafe(_wake, called)


def _wake(called: asyncio.Future[None]) -> None:
    if not called.done():
        called.set_result(None)
