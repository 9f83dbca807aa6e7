"""Looking at a session's conversation, and editing it, turn by turn."""

from __future__ import annotations

import asyncio
import io
import os
from bisect import bisect_left
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise
from typing import IO, Any, TypeAlias

from batonpass.base.callbacks import uninterrupted
from batonpass.base.errors import UserError
from batonpass.history.items import Item, is_user_message
from batonpass.history.turns import Turn, turn_starts
from batonpass.sessions.audit import AuditEntry, read_audit
from batonpass.sessions.backend import AGENT, HIDDEN
from batonpass.sessions.jsonl import from_jsonl, to_jsonl
from batonpass.sessions.ledger import Annotation
from batonpass.sessions.protocol import Session
from batonpass.sessions.reading import Page, Row, read_newest
from batonpass.sessions.view import SessionView

File: TypeAlias = str | os.PathLike[str] | IO[bytes]


class Conversation:
    """The turns of any session. An edit waits until no run is using the session."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._view = SessionView(session)

    async def turns(self) -> list[Turn]:
        """Every turn, oldest first, whatever window the session has."""
        page, marks = await self._view.read(None, {HIDDEN: None})
        return _to_turns(page.rows, marks[HIDDEN] if self._view.ledger_for("get_items") else [])

    async def undo(self) -> Turn | None:
        """Removes the last turn and returns it; None if there is none.

        What its `tools_run` did is not undone. In our stores this is one transaction, which also
        takes back any summary, remembered agent and server chain that covered the turn.
        """
        async with self._view.hold() as holder:
            return await uninterrupted(self._undo(holder))

    async def _undo(self, holder: str | None) -> Turn | None:
        before = await self._hidden_tools()
        if ledger := self._view.ledger_for("get_items", "pop_item"):
            rows = await ledger.remove_last(_last_turn_start, Annotation(holder=holder))
            items = [row.item for row in rows]
        else:
            items = await self._pop_turn()
        # The marks that went with the turn are the ones that were about it.
        hidden = before[len(await self._hidden_tools()) :] if before else []
        return _to_turn(items, hidden) if items else None

    async def _hidden_tools(self) -> list[Row]:
        ledger = self._view.ledger
        return (await ledger.read(0, {HIDDEN: None}))[1][HIDDEN] if ledger else []

    async def _pop_turn(self) -> list[Item]:
        popped = []
        while (item := await self._view.methods.pop()) is not None:
            popped.append(item)
            if is_user_message(item):
                break
        return popped[::-1]

    async def fork(self, into: Session, turns: int | None = None) -> Conversation:
        """Copies the first `turns` turns, or all, into an empty session.

        A negative count leaves out that many at the end. Between our stores, the copy also
        remembers which agent answered last.
        """
        async with self._view.hold():
            page, marks = await self._view.read(None, {AGENT: None})
        starts = [*turn_starts(page.items), len(page.rows)]
        rows = page.rows[: starts[len(starts[:-1][:turns])]]
        answered = marks[AGENT] if len(rows) == len(page.rows) else []
        if rows and self._view.ledger_for("get_items"):
            answered = [mark for mark in marks[AGENT] if mark.position <= rows[-1].position]
        copy = Conversation(into)
        await copy._fill([row.item for row in rows], {AGENT: answered[-1].item} if answered else {})
        return copy

    async def export_jsonl(self, file: File) -> int:
        """Writes each item as a line of JSON, to a path or a binary file. Returns their number."""
        items = (await self._view.fetch(None)).items
        await asyncio.to_thread(_write, file, to_jsonl(items))
        return len(items)

    async def import_jsonl(self, file: File) -> int:
        """Fills this session, which must be empty, from an export. Returns the number of items.

        A file with a bad line is refused whole.
        """
        items = await asyncio.to_thread(_read, file)
        await self._fill(items, {})
        return len(items)

    async def _fill(self, items: list[Item], marks: dict[str, Item]) -> None:
        async with self._view.hold() as holder:
            if await read_newest(self._view.fetch, 1):
                raise UserError(
                    f"Session {self._view.name!r} already holds a conversation. "
                    "Use a new session, or clear this one first."
                )
            if items:
                await self._view.append(items, Annotation(holder=holder, marks=marks))

    async def clear(self) -> None:
        """`clear_session`, once no run is using the session."""
        async with self._view.hold():
            await self._view.methods.clear()

    async def last_agent(self) -> str | None:
        """The name of the agent that answered last. Only our stores remember it."""
        marks = (await self._view.read(1, {AGENT: 1}))[1][AGENT]
        return marks[-1].item.get("name") if marks else None

    async def audit(self) -> list[AuditEntry]:
        """Every item in the order it came, with those that were undone or blocked."""
        if self._view.ledger is None:
            raise UserError(
                f"A {type(self.session).__name__} keeps no audit. "
                "Use SQLiteSession, RedisSession or SQLAlchemySession."
            )
        return await read_audit(self._view.ledger)


def _last_turn_start(page: Page) -> int | None:
    start = turn_starts(page.items)[-1]
    return start if page.whole or is_user_message(page.rows[start].item) else None


def _to_turn(items: list[Item], hidden: list[Row]) -> Turn:
    def gathered(field: str) -> tuple[str, ...]:
        return tuple(each for mark in hidden for each in mark.item.get(field, ()))

    return Turn(items, gathered("tools"), gathered("not_run"))


def _to_turns(rows: list[Row], hidden: list[Row]) -> list[Turn]:
    items = [row.item for row in rows]
    starts = turn_starts(items)
    firsts = [bisect_left(hidden, rows[i].position, key=lambda mark: mark.position) for i in starts]
    return [
        _to_turn(items[start:end], hidden[first:last])
        for (start, end), (first, last) in zip(
            pairwise([*starts, len(items)]), pairwise([*firsts, len(hidden)]), strict=True
        )
    ]


def _opened(file: File, mode: str) -> AbstractContextManager[IO[Any]]:
    if isinstance(file, io.TextIOBase):
        raise UserError(f"The file is open as text. Give its path, or open it with {mode!r}.")
    return open(file, mode) if isinstance(file, str | os.PathLike) else nullcontext(file)


def _write(file: File, data: bytes) -> None:
    with _opened(file, "wb") as output:
        output.write(data)


def _read(file: File) -> list[Item]:
    with _opened(file, "rb") as source:
        return from_jsonl(source.read(), str(getattr(source, "name", "The file")))
