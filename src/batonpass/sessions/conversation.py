"""Looking at a session's conversation, and editing it, turn by turn."""

from __future__ import annotations

import asyncio
import io
import os
from collections import defaultdict
from contextlib import AbstractContextManager, nullcontext
from itertools import starmap
from typing import IO, Any, TypeAlias

from batonpass.base.callbacks import uninterrupted
from batonpass.base.errors import UserError
from batonpass.history.items import Item, is_user_message
from batonpass.history.turns import Turn
from batonpass.sessions.audit import AuditEntry, read_audit
from batonpass.sessions.backend import AGENT, HIDDEN, TURN
from batonpass.sessions.jsonl import from_jsonl, to_jsonl
from batonpass.sessions.ledger import Annotation
from batonpass.sessions.protocol import Session
from batonpass.sessions.reading import Page, Row, read_newest
from batonpass.sessions.turn_order import TurnOrder, TurnRows
from batonpass.sessions.view import SessionView

File: TypeAlias = str | os.PathLike[str] | IO[bytes]


class Conversation:
    """The turns of any session. An edit waits until no run is using the session."""

    def __init__(self, session: Session) -> None:
        self.session = session
        self._view = SessionView(session)

    async def turns(self) -> list[Turn]:
        """Every turn, oldest first, whatever window the session has."""
        order, marks = await self._read(HIDDEN)
        return _to_turns(order, marks)

    async def _read(self, topic: str | None = None) -> tuple[TurnOrder, list[Row]]:
        """All turns, and the marks of `topic`."""
        if not self._view.ledger_for("get_items"):  # marks do not fit the rows of an override
            return TurnOrder((await self._view.fetch(None)).rows, []), []
        page, marks = await self._view.read(None, {TURN: None, topic or TURN: None})
        return TurnOrder(page.rows, marks[TURN]), marks[topic] if topic else []

    async def undo(self) -> Turn | None:
        """Removes the last turn and returns it; None if there is none.

        What its `tools_run` did is not undone. In our stores this is one transaction, which also
        takes back any summary, remembered agent and server chain that covered the turn.
        """
        async with self._view.hold() as holder:
            return await uninterrupted(self._undo(holder))

    async def _undo(self, holder: str | None) -> Turn | None:
        ledger = self._view.ledger_for("get_items", "pop_item")
        if ledger is None:
            return await self._pop_turn()
        hidden, chosen = await self._hidden_tools(), []

        def last_turn(page: Page, marks: list[Row]) -> list[Row]:
            if not _shows_last_turn(page):
                return []
            order = TurnOrder(page.rows, marks)
            chosen.append(_to_turns(order, hidden)[-1])
            return order.turns[-1].rows

        return chosen[-1] if await ledger.remove(last_turn, Annotation(holder=holder)) else None

    async def _hidden_tools(self) -> list[Row]:
        ledger = self._view.ledger
        return (await ledger.read(0, {HIDDEN: None}))[1][HIDDEN] if ledger else []

    async def _pop_turn(self) -> Turn | None:
        """Pops back to the last question, and puts back what belonged to earlier turns."""
        order, _ = await self._read()
        hidden, methods, popped = await self._hidden_tools(), self._view.methods, []
        while (item := await methods.pop()) is not None:
            popped.append(item)
            if is_user_message(item):
                break
        items = TurnOrder(list(starmap(Row, enumerate(popped[::-1]))), []).items
        if len(order.turns) > 1:
            *earlier, last = order.turns
            asked_at = last.rows[0].position
            if late := [row.item for t in earlier for row in t.rows if row.position > asked_at]:
                await methods.add(late)
                items = last.items
        # The marks that went with the turn are the ones that were about it.
        gone = hidden[len(await self._hidden_tools()) :] if hidden else []
        return _to_turn(TurnRows(items=items), gone) if items else None

    async def fork(self, into: Session, turns: int | None = None) -> Conversation:
        """Copies the first `turns` turns, or all, into an empty session.

        A negative count leaves out that many at the end. Between our stores, the copy also
        remembers which agent answered last.
        """
        async with self._view.hold():
            order, agents = await self._read(AGENT)
            last_agent = await self.last_agent()
        kept = order.turns[:turns]
        if len(kept) < len(order.turns):
            ids = set(map(id, kept))
            names = [m.item.get("name") for m in agents if id(order.turn_at(m.position)) in ids]
            last_agent = names[-1] if names else None
        copy, items = Conversation(into), [item for turn in kept for item in turn.items]
        await copy._fill(items, {AGENT: {"name": last_agent}} if last_agent else {})
        return copy

    async def export_jsonl(self, file: File) -> int:
        """Writes each item as a line of JSON, to a path or a binary file. Returns their number."""
        items = (await self._read())[0].items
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
        """The name of the agent that the conversation is with. Only our stores remember it."""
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


def _shows_last_turn(page: Page) -> bool:
    return page.whole or any(map(is_user_message, page.items))


def _to_turn(turn: TurnRows, hidden: list[Row]) -> Turn:
    def gathered(marks: list[Item], field: str) -> tuple[Any, ...]:
        return tuple(each for mark in marks for each in mark.get(field, ()))

    notes, pauses = [mark.item for mark in hidden], turn.pauses
    return Turn(
        turn.items,
        gathered(notes + pauses, "tools"),
        gathered(notes, "not_run"),
        gathered(pauses, "waiting"),
        tuple(pause["run_id"] for pause in pauses if pause.get("run_id")),
    )


def _to_turns(order: TurnOrder, hidden: list[Row]) -> list[Turn]:
    by_turn: dict[int, list[Row]] = defaultdict(list)
    for mark in hidden:
        by_turn[id(order.turn_at(mark.position))].append(mark)
    return [_to_turn(turn, by_turn[id(turn)]) for turn in order.turns]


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
