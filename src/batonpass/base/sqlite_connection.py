"""Opens SQLite files so that only their owner can read them, and processes can share them."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
from contextlib import ExitStack, suppress
from typing import Protocol
from weakref import WeakSet


def create_private_file(path: str | os.PathLike[str]) -> None:
    """Makes a new database readable by its owner only. SQLite gives its side files the same mode.

    An existing file is not opened: closing it would drop the locks of this process's connections.
    """
    with suppress(OSError):  # connecting reports a file that cannot be made
        os.close(os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))


def open_sqlite(
    path: str | os.PathLike[str] | None,
    patience: float,
    *pragmas: str,
    cached_statements: int = 128,
) -> sqlite3.Connection:
    """A connection for any thread, with no implicit transactions. With no path, it is in memory.

    A statement waits `patience` seconds for a lock. Deleted rows are overwritten.
    """
    if path:
        create_private_file(path)
    connection = sqlite3.connect(
        path or ":memory:",
        timeout=patience,
        isolation_level=None,
        check_same_thread=False,
        cached_statements=cached_statements,
    )
    try:
        for pragma in ("secure_delete = ON", *pragmas):
            connection.execute(f"PRAGMA {pragma}")
    except BaseException:
        connection.close()
        raise
    return connection


def use_wal(connection: sqlite3.Connection, patience: float) -> None:
    # This statement does not wait for a lock, and many processes may open a new file at once.
    deadline = time.monotonic() + patience
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            primary_code = error.sqlite_errorcode & 0xFF  # there are several ways to be busy
            if primary_code != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


class Connected(Protocol):
    lock: threading.Lock
    """Held while the connection is being opened or used."""

    def disconnect(self) -> None:
        """Closes the connection, if it is open. The next use opens another."""


_owners: WeakSet[Connected] = WeakSet()
_guard = threading.Lock()
_held = ExitStack()


def disconnect_before_forks(owner: Connected) -> None:
    """SQLite counts a process's file locks in memory. A child that inherits a connection believes
    that it holds them, even on new connections, and loses its writes once its parent closes."""
    with _guard:
        _owners.add(owner)


def _disconnect_all() -> None:
    _guard.acquire()
    for owner in list(_owners):
        _held.enter_context(owner.lock)
        owner.disconnect()


def _go_on() -> None:
    _held.close()
    _guard.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_disconnect_all, after_in_parent=_go_on, after_in_child=_go_on)
