"""The tables that hold runs, and transactions on them in either SQLite or Postgres."""

from __future__ import annotations

import asyncio
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

from batonpass.base.errors import RunStoreError, UserError

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from batonpass.sessions.protocol import Session

T = TypeVar("T")
TableRow: TypeAlias = dict[str, Any]

FORMAT_VERSION = 2
PATIENCE_SECONDS = 30.0
"""How long a transaction waits for a database that is locked, or that was there and has gone."""

_VERSION_1 = (
    """CREATE TABLE IF NOT EXISTS batonpass_runs (
        number {serial},
        run_id TEXT NOT NULL UNIQUE,
        status TEXT NOT NULL,
        agent TEXT,
        session_id TEXT,
        encrypted BOOLEAN NOT NULL,
        request TEXT,  -- what was submitted to the workers, if it was
        tries INTEGER NOT NULL DEFAULT 0,
        error TEXT,
        holder TEXT,
        expires DOUBLE PRECISION,
        created DOUBLE PRECISION NOT NULL,
        updated DOUBLE PRECISION NOT NULL)""",
    """CREATE INDEX IF NOT EXISTS batonpass_runs_by_session ON batonpass_runs (session_id)
        WHERE session_id IS NOT NULL""",
    """CREATE INDEX IF NOT EXISTS batonpass_runs_submitted ON batonpass_runs (agent, number)
        WHERE status = 'submitted'""",
    """CREATE TABLE IF NOT EXISTS batonpass_entries (
        run BIGINT NOT NULL REFERENCES batonpass_runs ON DELETE CASCADE,
        position INTEGER NOT NULL,
        record TEXT NOT NULL,
        PRIMARY KEY (run, position))""",
    """CREATE TABLE IF NOT EXISTS batonpass_workers (
        worker TEXT PRIMARY KEY,
        expires DOUBLE PRECISION NOT NULL)""",
    "CREATE TABLE IF NOT EXISTS batonpass_format (version INTEGER PRIMARY KEY)",
)
_VERSION_2 = (
    """CREATE TABLE batonpass_history (
        session_id TEXT NOT NULL,
        list TEXT NOT NULL,
        position BIGINT NOT NULL,
        item TEXT NOT NULL,
        PRIMARY KEY (session_id, list, position))""",
    # What the run refers to in batonpass_history, readable without its key: a line of JSON each.
    "ALTER TABLE batonpass_runs ADD COLUMN history_used TEXT",
)
_MIGRATIONS = _VERSION_1, _VERSION_2


class Execute(Protocol):
    def __call__(self, statement: str, /, **values: Any) -> list[TableRow]:
        """In `statement`, `{now}` is the database's clock and `{lock}` locks what is selected."""


Work: TypeAlias = Callable[[Execute], T]


class RunDatabase(ABC):
    """Usable from any thread and event loop, and on both sides of a fork.

    A transaction whose connection breaks is repeated, so its work must be safe to do twice.
    """

    connections: int
    format_table_query: str
    """Gives a row if the tables exist."""

    def __init__(self, name: str, lease_seconds: float) -> None:
        self.name, self.lease_seconds = name, lease_seconds
        self._is_prepared = False
        self._start()

    def _start(self) -> None:
        self._pid = os.getpid()
        # Threads of our own, or slow tools in the loop's pool would hold up the journal.
        self._threads = ThreadPoolExecutor(self.connections, "batonpass-run-store")

    def _after_fork(self) -> None:  # noqa: B027
        """Lets go of the parent's connections."""

    @abstractmethod
    def _transact(self, work: Work[T], writes: bool) -> T: ...

    @abstractmethod
    def sqlalchemy_url(self) -> str: ...

    @abstractmethod
    def create_engine(self, connections: int) -> Engine:
        """For a transaction that DBOS takes part in."""

    @abstractmethod
    def sessions(self) -> Callable[[str], Session]:
        """From an id to its session, kept in this database."""

    @abstractmethod
    def close(self) -> None:
        """Closes the connections. The next transaction opens one again."""

    def _lock_schema(self, execute: Execute) -> None:  # noqa: B027
        """Keeps other processes from creating the tables at the same moment."""

    def lock_history(self, execute: Execute, session_id: str) -> None:  # noqa: B027
        """Keeps others from changing the session's history until the transaction ends."""

    def scrub(self) -> None:  # noqa: B027
        """Removes the copies of deleted rows, as far as a client can."""

    def failure(self, cause: object) -> RunStoreError:
        return RunStoreError(f"The run store {self.name} cannot be used: {cause}")

    def has_tables(self) -> bool:
        return bool(self._transact(lambda execute: execute(self.format_table_query), False))

    def _prepare(self) -> None:
        def version_of(execute: Execute) -> int:
            query = "SELECT max(version) AS version FROM batonpass_format"
            return execute(query)[0]["version"] if execute(self.format_table_query) else 0

        def migrate(execute: Execute) -> None:
            self._lock_schema(execute)
            for done in range(version_of(execute), FORMAT_VERSION):
                for statement in _MIGRATIONS[done]:
                    execute(statement)
                execute("INSERT INTO batonpass_format VALUES (:version)", version=done + 1)

        if (version := self._transact(version_of, False)) < FORMAT_VERSION:
            self._transact(migrate, True)
        elif version > FORMAT_VERSION:
            raise UserError(
                f"The run store {self.name} is in format {version}, and this batonpass reads up "
                f"to {FORMAT_VERSION}. Upgrade batonpass to open it."
            )
        self._is_prepared = True

    def transact(self, work: Work[T], writes: bool = True) -> T:
        """Blocks until `work` is committed."""
        if not self._is_prepared:
            self._prepare()
        return self._transact(work, writes)

    async def write(self, work: Work[T]) -> T:
        return await self.off_loop(self.transact, work)

    async def read(self, work: Work[T]) -> T:
        return await self.off_loop(self.transact, work, False)

    async def off_loop(self, call: Callable[..., T], *arguments: Any) -> T:
        if self._pid != os.getpid():  # neither threads nor connections cross a fork
            self._after_fork()
            self._start()
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, copy_context().run, call, *arguments)
