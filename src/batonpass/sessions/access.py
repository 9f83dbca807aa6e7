"""All that the run loop does with a session, whoever wrote the session's class."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from batonpass.base import jsonio
from batonpass.base.errors import UserError
from batonpass.history.items import Item, text_of
from batonpass.history.pairing import is_result, repair
from batonpass.sessions.backend import AGENT, CHAIN, HIDDEN, SUMMARY
from batonpass.sessions.encrypted import cipher_of
from batonpass.sessions.ledger import Annotation
from batonpass.sessions.protocol import Session
from batonpass.sessions.reading import Page, Row, read_back, read_newest
from batonpass.sessions.settings import SessionSettings
from batonpass.sessions.summary import Ask, Summaries, summary_message
from batonpass.sessions.view import SessionView

if TYPE_CHECKING:
    from batonpass.agent.context import RunContextWrapper

__all__ = ["Ask", "Batch", "Chain", "Recalled", "SessionAccess", "cipher_of", "open_session"]


@dataclass(frozen=True)
class Chain:
    """The provider `scope` holds the first `held` items of the model's history."""

    response_id: str
    scope: str
    held: int
    digest: str


@dataclass
class Batch:
    """One write."""

    key: str
    """Unique to this write, and the same when it is repeated after a crash."""

    agent: str
    items: list[Item]
    blocked: list[Item] = field(default_factory=list)
    """Input that a guardrail blocked. Only the audit shows it."""

    hidden_tools: list[str] = field(default_factory=list)
    """Tools that ran, but whose calls a handoff filter kept out of `items`."""

    answered_by: str | None = None
    chain: Chain | None = None
    calls_not_run: list[str] = field(default_factory=list)
    """The ids of calls that got a result without their tool being started."""


@dataclass
class Recalled:
    items: list[Item]
    """Windowed and well paired, after the summary if there is one."""

    last_agent: str | None
    chain: Chain | None


@asynccontextmanager
async def open_session(
    session: Session, settings: SessionSettings | None, context: RunContextWrapper[Any] | None
) -> AsyncIterator[SessionAccess]:
    """Waits for the session's other runs, and holds it until the block ends."""
    view = SessionView(session, settings, context)
    if view.settings.summary_model is not None and not view.settings.window:
        raise UserError(
            "SessionSettings.summary_model summarises what falls outside the window, and there is "
            "no window. Set limit, max_turns or max_tokens as well."
        )
    async with view.hold() as holder:
        yield SessionAccess(view, holder)


class SessionAccess:
    def __init__(self, view: SessionView, holder: str | None) -> None:
        self._view, self._holder = view, holder
        self._marks: dict[str, Row] = {}

    async def recall(self, ask: Ask) -> Recalled:
        """The history to show the model, and the latest marks that have not been undone."""
        if self._view.settings.summary_model is None:
            items = await self._windowed()
        else:
            items = await self._summarised(ask)
        agent, chain = self._marks.get(AGENT), self._marks.get(CHAIN)
        return Recalled(items, agent and agent.item.get("name"), _to_chain(chain and chain.item))

    async def _fetch(self, count: int | None) -> Page:
        page, marks = await self._view.read(count, {AGENT: 1, CHAIN: 1, SUMMARY: 1})
        # Marks outlive their rows if something other than batonpass clears the session.
        cleared = page.whole and not page.rows
        self._marks = {topic: rows[-1] for topic, rows in marks.items() if rows and not cleared}
        return page

    def _first_count(self) -> int | None:
        """How many rows the window is likely to need."""
        window = self._view.settings.window
        if not window or window.limit is not None:
            return window.limit
        return 64 if window.max_turns is None else 4 * window.max_turns + 4

    async def _windowed(self) -> list[Item]:
        window = self._view.settings.window

        def enough(page: Page) -> bool:
            items = page.items
            start = window.start(items)
            # Whether an item has lost its reasoning shows only from the start of its response.
            in_sight = start == len(items) or any(map(_precedes_response, items[: start + 1]))
            return (start > 0 or len(items) == window.limit) and in_sight

        items = (await read_back(self._fetch, self._first_count(), enough)).items
        return _cut(items, window.start(items))

    async def _summarised(self, ask: Ask) -> list[Item]:
        window, summaries = self._view.settings.window, Summaries(self._view, self._holder)
        page = await read_back(
            self._fetch,
            None if summaries.needs_whole_history else self._first_count(),
            lambda page: summaries.latest(self._marks.get(SUMMARY), page)[0] is not None,
        )
        summary, start = summaries.latest(self._marks.get(SUMMARY), page)
        items = page.items
        if (needed := window.start(items)) > start:
            # Making room for a few more turns spares a model call on each of them.
            end = window.narrowed().start(items)
            summary, done = await summaries.extend(summary, page.rows, start, end, ask)
            start = end if done else needed
        recent = _cut(items, start)
        return [summary_message(summary), *recent] if summary else recent

    async def chain_of(self, response_id: str) -> Chain | None:
        """The chain that was recorded with this id, even if it has since been undone."""
        ledger = self._view.ledger
        return _to_chain(await ledger.fact(f"chain {response_id}")) if ledger else None

    async def write(self, batch: Batch, *, unconfirmed: bool = False) -> None:
        """Stores `batch`. An `unconfirmed` one may be there already, and is then left alone."""
        ledger = self._view.ledger
        if unconfirmed and await (
            ledger.has_written(batch.key) if ledger else self.ends_with(batch.items)
        ):
            return
        about: Item = {"agent": batch.agent}
        marks: dict[str, Item] = {}
        facts: dict[str, Item] = {}
        if batch.blocked:
            about["blocked"] = batch.blocked
        if batch.hidden_tools or batch.calls_not_run:
            marks[HIDDEN] = {"tools": batch.hidden_tools, "not_run": batch.calls_not_run}
        if batch.answered_by is not None:
            marks[AGENT] = {"name": batch.answered_by}
        if batch.chain:
            marks[CHAIN] = facts[f"chain {batch.chain.response_id}"] = vars(batch.chain)
        if batch.items or batch.blocked or marks:
            annotation = Annotation(batch.key, self._holder, about, marks, facts)
            await self._view.append(batch.items, annotation)

    async def was_undone(self, key: str) -> bool:
        """Whether the batch with this key was taken back. Only our stores can tell."""
        ledger = self._view.ledger
        return ledger is not None and await ledger.was_undone(key)

    async def ends_with(self, items: list[Item]) -> bool:
        rows = await read_newest(self._view.fetch, len(items))
        return [_essence(row.item) for row in rows] == [*map(_essence, jsonio.copy(items))]


def _essence(item: Item) -> object:
    """What identifies an item in a store that gives out ids and adds fields of its own."""
    if "call_id" in item:
        return item.get("type"), item["call_id"], item.get("arguments"), item.get("output")
    return (item["role"], text_of(item)) if "role" in item else item.get("type")


def _precedes_response(item: Item) -> bool:
    return item.get("role", "assistant") != "assistant" or is_result(item)


def _cut(items: list[Item], start: int) -> list[Item]:
    return repair(items[start:], items) if start else repair(items)


def _to_chain(fields: Item | None) -> Chain | None:
    return Chain(**fields) if fields and "response_id" in fields else None
