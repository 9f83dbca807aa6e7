"""Runs in a SQLite file, through the standard library."""

from __future__ import annotations

import sqlite3
import threading
import time
import weakref
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from batonpass.base.errors import UserError
from batonpass.base.sqlite_connection import disconnect_before_forks, open_sqlite, use_wal
from batonpass.durable.run_database import PATIENCE_SECONDS, RunDatabase, TableRow, Work
from batonpass.sessions.settings import SessionSettings
from batonpass.sessions.sqlite import SQLiteSession

if TYPE_CHECKING:
    from sqlalchemy import Engine

    from batonpass.sessions.protocol import Session

T = TypeVar("T")


@lru_cache
def _in_dialect(statement: str) -> str:
    # A writer locks the whole file, so there are no rows to lock.
    return statement.format(serial="INTEGER PRIMARY KEY AUTOINCREMENT", now="now()", lock="")


class SQLiteDatabase(RunDatabase):
    connections = 1
    format_table_query = "SELECT 1 FROM sqlite_master WHERE name = 'batonpass_format'"

    def __init__(self, path: str, lease_seconds: float) -> None:
        if path in ("", ":memory:"):
            raise UserError("A run store must outlive its process. Give a file, such as runs.db.")
        self._path = Path(path).expanduser().absolute()
        self._connection: sqlite3.Connection | None = None
        self.lock = threading.Lock()
        super().__init__(str(self._path), lease_seconds)
        disconnect_before_forks(self)

    def _connect(self) -> sqlite3.Connection:
        pragmas = "synchronous = FULL", "foreign_keys = ON"
        connection = open_sqlite(self._path, PATIENCE_SECONDS, *pragmas)
        self._finalize = weakref.finalize(self, connection.close)
        connection.row_factory = sqlite3.Row
        connection.create_function("now", 0, time.time)
        use_wal(connection, PATIENCE_SECONDS)
        return connection

    def _transact(self, work: Work[T], writes: bool) -> T:
        def execute(statement: str, /, **values: Any) -> list[TableRow]:
            return list(map(dict, connection.execute(_in_dialect(statement), values)))

        try:
            with self.lock:
                connection = self._connection = self._connection or self._connect()
                with connection:
                    connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                    return work(execute)
        except (sqlite3.Error, OSError) as error:
            raise self.failure(error) from error

    def scrub(self) -> None:
        with self.lock:
            if self._connection:
                self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def sqlalchemy_url(self) -> str:
        return f"sqlite:///{self._path}"

    def create_engine(self, connections: int) -> Engine:
        import sqlalchemy

        waits = {"timeout": PATIENCE_SECONDS}
        return sqlalchemy.create_engine(
            self.sqlalchemy_url(), pool_size=connections, connect_args=waits
        )

    def sessions(self) -> Callable[[str], Session]:
        settings = SessionSettings(lease_seconds=self.lease_seconds)
        return partial(SQLiteSession, db_path=self._path, session_settings=settings)

    def close(self) -> None:
        with self.lock:
            self.disconnect()

    def disconnect(self) -> None:
        if self._connection:
            self._connection = None
            self._finalize()
