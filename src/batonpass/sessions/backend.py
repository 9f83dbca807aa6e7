"""The few things that a database must do. `Ledger` and `Lease` build the rest on them.

A store keeps, for one session:

- rows: the items, in the layout of the OpenAI Agents SDK. Each has a position; later is higher.
- notes: lists by topic, each note tied to a position. Removing rows removes the marks tied to them.
- facts: texts that are written once and found by name.
- a claim: who holds the session, and until when.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, TypeAlias

from batonpass.base import jsonio
from batonpass.base.errors import SessionError

LOG = "log"
MARKS = AGENT, CHAIN, SUMMARY, HIDDEN, TURN = "agent", "chain", "summary", "hidden", "turn"

StoredText: TypeAlias = tuple[int, str]
"""A row or a note: its position and its text."""


class Claim(NamedTuple):
    holder: str
    expires: float


class Listing(NamedTuple):
    session_id: str
    items: int
    updated: datetime | None


@dataclass(slots=True)
class Query:
    """What to read. A count means that many of the newest; None means all."""

    rows: int | None = 0
    notes: Mapping[str, int | None] = field(default_factory=dict)
    fact: str | None = None
    claim: bool = False


@dataclass(slots=True)
class QueryResult:
    """The answer to a `Query`. Lists are oldest first."""

    rows: list[StoredText]
    notes: dict[str, list[StoredText]]
    fact: str | None
    claim: Claim | None


class Note(NamedTuple):
    topic: str
    text: str
    position: int = -1
    """A negative number counts rows from the end, once the change is made."""


@dataclass(slots=True)
class Change:
    add: Sequence[str] = ()
    remove_from: int | None = None
    notes: Sequence[Note] = ()
    facts: Mapping[str, str] = field(default_factory=dict)


Decide: TypeAlias = Callable[[QueryResult], Change | None]
Reclaim: TypeAlias = Callable[[Claim | None, float], Claim | None]


class SessionBackend(ABC):
    """One session's part of a database. Every failure is a `SessionError`."""

    def __init__(self, session_id: str, place: str, address: Hashable | None) -> None:
        """`place` names the database in errors. `address` is None if no other object reaches it."""
        self.session_id = jsonio.well_formed(str(session_id))
        self.place = place
        self.address = address
        self.was_erased = False

    def failure(self, cause: object) -> SessionError:
        return SessionError(f"Session {self.session_id!r} in {self.place}: {cause}")

    @abstractmethod
    async def read(self, query: Query) -> QueryResult: ...

    @abstractmethod
    async def update(self, query: Query, decide: Decide) -> None:
        """Reads, then makes the change that `decide` returns, as one atomic step.

        `decide` may be called again if another writer came between.
        """

    @abstractmethod
    async def reclaim(self, decide: Reclaim) -> Claim | None:
        """Atomically replaces the claim with `decide(claim, now)`, and returns the new one."""

    @abstractmethod
    async def erase(self) -> None:
        """Deletes everything but the claim."""

    @abstractmethod
    async def list_sessions(self) -> list[Listing]:
        """Every session in the same database."""
