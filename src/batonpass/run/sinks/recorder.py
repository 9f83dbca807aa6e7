"""A durable run: its journal goes to a store as it grows, and comes back from there."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

from batonpass.base import jsonio
from batonpass.base.callbacks import uninterrupted
from batonpass.base.errors import UserError
from batonpass.history.items import to_items
from batonpass.journal import context_snapshot as context_state
from batonpass.journal.codec import Codec, Record
from batonpass.journal.entries import Snapshot
from batonpass.run.budget import spending

if TYPE_CHECKING:
    from batonpass.agent.boundary import Boundary
    from batonpass.agent.context import RunContextWrapper
    from batonpass.journal.journal import Journal
    from batonpass.journal.open_turn import Call
    from batonpass.sessions.protocol import Session

RunStatus: TypeAlias = Literal["running", "paused", "finished"]


class JournalLog(Protocol):
    """One run's records, held by this process until the block that opened it ends."""

    records: list[Record]
    """Those that were stored when it was opened."""

    async def append(self, position: int, records: list[Record], status: RunStatus) -> None:
        """Stores all of `records` from `position` on, or none, and returns once they are on disk.

        Raises `RunConflictError` if that position is taken or the run is no longer ours.
        `records` may be empty, to set the status alone.
        """


class JournalStore(Protocol):
    def open(self, run_id: str, session: Session | None) -> AbstractAsyncContextManager[JournalLog]:
        """Takes hold of a run, new or not. The block's exception, if any, is why it failed."""


class Recorder:
    """Keeps a store up to date with a journal, nested runs included, and with its context."""

    def __init__(
        self,
        run_id: str,
        log: JournalLog,
        journal: Journal,
        context: RunContextWrapper[Any],
        boundary: Boundary,
    ) -> None:
        self.run_id, self._log, self._journal, self._context = run_id, log, journal, context
        self._codec = Codec(journal.starting_agent, boundary)
        self._boundary = boundary
        self._stored = len(log.records)
        self._status: RunStatus | None = None
        self._writing = asyncio.Lock()
        self._context_turn = asyncio.Lock()
        self._is_half_changed = False

    def load(self, answers: Journal | None) -> None:
        """Continues from the stored records, adding the verdicts given on a copy of the run."""
        journal, context = self._journal, self._context
        if not self._log.records:
            if answers:
                raise UserError(f"The store has no run {self.run_id!r}. Pass the one it began in.")
            context_state.snapshot(context.context)
            return
        given = jsonio.copy(to_items(journal.input))
        self._codec.read(self._log.records, into=journal)
        if answers is None and given != to_items(journal.begun.input):
            raise UserError(
                f"Run {self.run_id!r} was begun with different input. Pass the same input to "
                "continue it, or another run_id to begin a new run."
            )
        if journal.snapshot:
            saved = Snapshot(
                self._boundary.unmasked(journal.snapshot.context), journal.snapshot.private
            )
            context.context = context_state.restore(context.context, saved)
        for _, usage, own in spending(journal.entries):
            if own:
                context.usage.add(usage)
        if answers:
            self._adopt(answers)

    def _adopt(self, answers: Journal) -> None:
        if answers.begun.key != self._journal.begun.key:
            raise UserError(f"This state does not belong to the stored run {self.run_id!r}.")
        given = {(run.path, call.id): call.verdict for run, call, _ in answers.asked_calls()}
        for run, call, _ in list(self._journal.asked_calls()):
            verdict = given.get((run.path, call.id))
            # A verdict on an earlier attempt must not let the call run yet again.
            if verdict and not call.verdict and verdict.attempt == call.attempts:
                run.append(verdict)

    @asynccontextmanager
    async def recording(self, call: Call, takes_context: bool) -> AsyncIterator[None]:
        """Surrounds a call and its `Done`, which are on disk when it ends."""
        if takes_context:
            # One at a time, so that a snapshot never holds an unfinished sibling's changes.
            async with self._context_turn:
                self._is_half_changed = True
                try:
                    yield
                finally:
                    if call.done:
                        self._save_context()
        else:
            yield
        await self.commit()

    def _save_context(self) -> None:
        self._is_half_changed = True  # if it cannot be saved, the entries so far still can
        latest = context_state.snapshot(self._context.context)
        latest.context = self._boundary.masked(latest.context)  # a public field may quote one
        if latest != self._journal.snapshot:
            self._journal.append(latest)
        self._is_half_changed = False

    async def commit(self, status: RunStatus = "running") -> None:
        """Returns once the entries are on disk, with the context as any hooks have left it."""
        if status != "running" or not self._is_half_changed:
            self._save_context()
        await uninterrupted(self._write(status))

    async def _write(self, status: RunStatus) -> None:
        async with self._writing:
            entries = self._journal.entries[self._stored :]
            if entries or status != self._status:
                await self._log.append(self._stored, list(map(self._codec.encode, entries)), status)
                self._stored, self._status = self._stored + len(entries), status
