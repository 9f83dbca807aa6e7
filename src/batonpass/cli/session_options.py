"""How `batonpass chat` and `batonpass sessions` are told where sessions are."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import click

from batonpass.base.errors import UserError
from batonpass.cli.terminal import printable
from batonpass.history.turns import Turn
from batonpass.sessions.cipher import is_envelope
from batonpass.sessions.conversation import Conversation
from batonpass.sessions.database import Opener, open_database, sqlite_path
from batonpass.sessions.encrypted import EncryptedSession
from batonpass.tracing.local.trace_file import default_path

db_option = click.option(
    "--db",
    metavar="URL",
    envvar="BATONPASS_SESSIONS_DB",
    show_envvar=True,
    help="A SQLite file, redis://... or postgresql://...  [default: sessions.db beside the traces]",
)
key_option = click.option(
    "--key-env",
    metavar="NAME",
    help="The environment variable that holds the key of an encrypted session.",
)


@dataclass
class SessionDatabase:
    url: str
    opener: Opener
    key: str | None

    async def conversation(self, session_id: str) -> Conversation:
        session = self.opener(session_id)
        if self.key:
            return Conversation(EncryptedSession(session_id, session, self.key, ttl=None))
        if any(is_envelope(dict(item)) for item in await session.get_items(1)):
            raise UserError(
                f"Session {session_id!r} is encrypted. Put its key in an environment variable, "
                "and name that with --key-env."
            )
        return Conversation(session)


def read_key(key_env: str | None) -> str | None:
    key = os.environ.get(key_env) if key_env else None
    if key_env and not key:
        # Its value is left out: it may be the key itself, given here by mistake.
        raise UserError("The environment variable that --key-env names is not set.")
    return key


@asynccontextmanager
async def connect(
    url: str | None, key_env: str | None = None, *, create: bool = False
) -> AsyncIterator[SessionDatabase]:
    key = read_key(key_env)
    if url is None:
        url = str(default_path().with_name("sessions.db"))
        Path(url).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    elif not create and (path := sqlite_path(url)) is not None and not Path(path).is_file():
        raise UserError(f"There is no SQLite file {path!r}. Check --db.")
    async with open_database(url, create_tables=create) as opener:
        yield SessionDatabase(url, opener, key)


def describe_undone(turn: Turn | None) -> str:
    if turn is None:
        return "There is nothing to undo."
    lines = [f"Undid: {turn.question or turn.answer}"]
    if turn.tools_run:
        lines.append(f"What these tools did is not undone: {', '.join(turn.tools_run)}")
    return printable("\n".join(lines))
