"""Sessions by the URL of their database, for programs that are told where to look."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any, TypeAlias

from batonpass.base.errors import UserError
from batonpass.sessions.backend import Listing
from batonpass.sessions.ledger_session import StoredSession, store_of
from batonpass.sessions.sqlite import SQLiteSession

Opener: TypeAlias = Callable[[str], StoredSession[Any]]

_REDIS = ("redis", "rediss", "unix")
_POSTGRES = ("postgres", "postgresql")
_FORMS = "Give a SQLite file, redis://host:port/0 or postgresql://user@host:port/name."


def sqlite_path(url: str) -> str | None:
    """The file that `url` names, as a path or a `sqlite:///` URL; None if it names a server."""
    scheme, separator, rest = url.partition("://")
    if not separator:
        return url
    return rest.removeprefix("/") if scheme.partition("+")[0] == "sqlite" else None


@asynccontextmanager
async def open_database(url: str, *, create_tables: bool = True) -> AsyncIterator[Opener]:
    """Yields a function from an id to its session. Connections are closed at the end."""
    scheme = url.partition("://")[0]
    async with AsyncExitStack() as stack:
        try:
            if (path := sqlite_path(url)) is not None:
                opener = _sqlite(path, stack)
            elif scheme in _REDIS:
                opener = _redis(url, stack)
            elif scheme.partition("+")[0] in _POSTGRES:
                opener = _postgres(url, stack, create_tables)
            else:
                raise UserError(f"No store goes by {scheme}://. {_FORMS}")
        except ValueError:  # its text may quote the password
            raise UserError(f"The database URL is malformed. {_FORMS}") from None
        yield opener


def _sqlite(path: str, stack: AsyncExitStack) -> Opener:
    def opener(session_id: str) -> SQLiteSession:
        session = SQLiteSession(session_id, path)
        stack.callback(session.close)
        return session

    return opener


def _redis(url: str, stack: AsyncExitStack) -> Opener:
    from batonpass.sessions.redis import RedisSession

    owner = RedisSession.from_url("", url=url)
    stack.push_async_callback(owner.close)
    return lambda session_id: RedisSession(session_id, redis_client=owner.redis_client)


def _postgres(url: str, stack: AsyncExitStack, create: bool) -> Opener:
    from batonpass.sessions.sqlalchemy import SQLAlchemySession

    engine = SQLAlchemySession.from_url("", url=url).engine
    stack.push_async_callback(engine.dispose)
    return lambda session_id: SQLAlchemySession(session_id, engine=engine, create_tables=create)


async def list_sessions(opener: Opener) -> list[Listing]:
    """The database's sessions, most recently changed first."""
    store = store_of(opener("*"))
    assert store is not None
    found = sorted(await store.list_sessions(), key=lambda each: each.session_id)
    return sorted(found, key=lambda each: -each.updated.timestamp() if each.updated else 0)
