"""The journal's view for the session: what it has been told, and what it has yet to be."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

from batonpass.history.items import Item, is_user_message

if TYPE_CHECKING:
    from batonpass.journal.entries import Saving


class SessionWrite(Struct):
    agent: str
    items: list[Item] = []
    blocked: list[Item] = []
    hidden_tools: list[str] = []
    calls_not_run: list[str] = []
    handed_to: str | None = None
    finishes: bool = False


class Outbox(Struct, eq=False):
    pending: SessionWrite | None = None
    unconfirmed: tuple[Saving, SessionWrite] | None = None
    """A write that has begun. After a crash, the session may or may not have it."""
    confirmed: Saving | None = None
    """The latest write that the session is known to have."""
    last_items: list[Item] = []
    """Those of the latest confirmed write that had any."""
    question_key: str | None = None
    """The key of the write that stored the current question; failing that, of the first."""

    def next_write(self, agent: str) -> SessionWrite:
        self.pending = self.pending or SessionWrite(agent)
        self.pending.agent = agent
        return self.pending

    def begin(self, saving: Saving, agent: str) -> None:
        write, self.pending = self.pending or SessionWrite(agent), None
        write.items[:0] = saving.repeated
        self.unconfirmed = saving, write

    def confirm(self) -> None:
        assert self.unconfirmed
        (self.confirmed, write), self.unconfirmed = self.unconfirmed, None
        self.last_items = write.items or self.last_items
        if not self.question_key or any(map(is_user_message, write.items)):
            self.question_key = self.confirmed.key
