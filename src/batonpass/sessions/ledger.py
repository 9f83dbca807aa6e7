"""A session's items, and what we note beside them, in any `SessionBackend`.

Every change leaves a note in the log, from which the audit is made. Marks (the agent that
answered, the server chain, a summary, and what the items hide about which tools ran) are tied to
an item, and go when it goes.
"""

from __future__ import annotations

import hashlib
import math
import secrets
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from batonpass.base import jsonio
from batonpass.base.log import logger
from batonpass.history.items import Item
from batonpass.sessions.backend import (
    LOG,
    Change,
    Note,
    Query,
    QueryResult,
    SessionBackend,
    StoredText,
)
from batonpass.sessions.cipher import Cipher
from batonpass.sessions.reading import Page, Row

FORMAT = 1
"""The version of our notes. The rows are the OpenAI Agents SDK's, and have none."""


@dataclass(slots=True)
class Annotation:
    """What is recorded with a change, in the same transaction."""

    key: str = field(default_factory=lambda: secrets.token_hex(16))
    """A second change with this key is not made."""

    holder: str | None = None
    """The change is refused unless this is who holds the session."""

    about: Item | None = None
    marks: Mapping[str, Item] = field(default_factory=dict)
    facts: Mapping[str, Item] = field(default_factory=dict)


def _fact_name(name: str) -> str:
    # Hashed, since a name may be of any length and a response id is a way to its content.
    return hashlib.blake2b(jsonio.encode(name), digest_size=16).hexdigest()


def parse_item(text: str) -> Item | None:
    """None if `text` is not a JSON object."""
    try:
        item = jsonio.decode(text)
    except (ValueError, TypeError):
        return None
    return item if isinstance(item, dict) else None


class Ledger:
    """With a `cipher`, rows are read through it and notes are sealed by it."""

    def __init__(self, store: SessionBackend, cipher: Cipher | None = None) -> None:
        self.store, self.cipher = store, cipher

    async def read(
        self, rows: int | None, notes: Mapping[str, int | None] | None = None
    ) -> tuple[Page, dict[str, list[Row]]]:
        """The newest `rows` items, and as many of the newest marks as `notes` asks for."""
        found = await self.store.read(Query(rows, notes or {}))
        marks = {topic: self._open_marks(entries) for topic, entries in found.notes.items()}
        return self.to_page(found.rows, rows), marks

    async def fetch(self, count: int | None) -> Page:
        return (await self.read(count))[0]

    def to_page(self, entries: list[StoredText], asked: int | None = None) -> Page:
        rows = []
        for position, text in entries:
            if (item := parse_item(text)) is not None:
                rows.append(Row(position, item))
            else:
                self._warn_damaged("row", position)
        page = Page(rows, asked is None or len(entries) < asked)
        return self.cipher.unseal_page(page) if self.cipher else page

    async def fact(self, name: str) -> Item | None:
        """What `Annotation.facts` recorded under `name`. It never expires and is never undone."""
        text = (await self.store.read(Query(fact=_fact_name(name)))).fact
        value = self.parse_note((0, text)).get("value") if text else None
        return self.cipher.unseal(value) if value and self.cipher else value

    async def has_written(self, key: str) -> bool:
        return (await self.store.read(Query(fact=_fact_name(key)))).fact is not None

    async def was_undone(self, key: str) -> bool:
        """Whether the last row of the change with this key has since been removed."""
        name = _fact_name(key)
        for count in (1, None):  # usually, nothing has happened since
            removed_from = math.inf
            for entry in reversed((await self.store.read(Query(notes={LOG: count}))).notes[LOG]):
                note = self.parse_note(entry)
                if note.get("key") == name:
                    return removed_from <= entry[0]
                if removed := note.get("removed"):
                    removed_from = min(removed_from, removed[0][0])
        return False

    async def append(self, texts: Sequence[str], annotation: Annotation) -> None:
        log = self._log_note(annotation, added=len(texts))
        notes = [log, *(Note(topic, self._text(mark)) for topic, mark in annotation.marks.items())]
        await self._commit(annotation, 0, lambda _: Change(add=texts, notes=notes))

    async def mark(self, topic: str, mark: Row, holder: str | None) -> None:
        """Ties `mark` to the item at its position."""
        note = Note(topic, self._text(mark.item, mark.written), mark.position)
        await self._commit(Annotation(holder=holder), 0, lambda _: Change(notes=[note]))

    async def remove_last(
        self, find_start: Callable[[Page], int | None], annotation: Annotation
    ) -> list[Row]:
        """Moves the newest rows to the log, from the index that `find_start` picks among them.

        `find_start` returns None to be shown more, and must pick if it is shown them all.
        """
        count = 16
        while True:
            entries = (await self.store.read(Query(count))).rows
            page = self.to_page(entries, count)
            if page.whole and not page.rows:
                return []
            if not page.rows or (start := find_start(page)) is None:
                count *= 4
                continue
            rows = page.rows[start:]
            if await self._remove([e for e in entries if e[0] >= rows[0].position], annotation):
                return rows

    async def _remove(self, entries: list[StoredText], annotation: Annotation) -> bool:
        """False if `entries` are no longer the newest rows."""
        log = self._log_note(annotation, removed=[list(entry) for entry in entries])
        change = Change(remove_from=entries[0][0], notes=[log])
        return await self._commit(
            annotation, len(entries), lambda now: change if now.rows == entries else None
        )

    async def _commit(
        self, annotation: Annotation, rows: int, decide: Callable[[QueryResult], Change | None]
    ) -> bool:
        """Whether the change is in the store, be it from an earlier attempt."""
        written = _fact_name(annotation.key)
        facts = {_fact_name(name): self._text(fact) for name, fact in annotation.facts.items()}
        made = False

        def guarded(now: QueryResult) -> Change | None:
            nonlocal made
            for entry in now.notes[LOG]:
                self.parse_note(entry)  # never add to what a newer version wrote
            if annotation.holder and (not now.claim or now.claim.holder != annotation.holder):
                raise self.store.failure(
                    "this run stalled for longer than its lease, and another took the session, "
                    "so this write was refused. Run it again, or raise "
                    "SessionSettings(lease_seconds=...)."
                )
            change = decide(now) if now.fact is None else None
            made = change is not None or now.fact is not None
            if change:
                change.facts = {written: "", **facts}
            return change

        await self.store.update(Query(rows, {LOG: 1}, written, bool(annotation.holder)), guarded)
        return made

    def _log_note(self, annotation: Annotation, **what: Any) -> Note:
        about = annotation.about and self._seal(annotation.about)
        key = _fact_name(annotation.key)
        note = {"v": FORMAT, "at": round(time.time(), 3), "key": key, **what, "about": about}
        return Note(LOG, jsonio.encode_text(note))

    def _seal(self, value: Item, written: int | None = None) -> Item:
        return self.cipher.seal(value, written) if self.cipher else value

    def unseal(self, value: Item | None) -> Item | None:
        """None if `value` has expired or is not ours to read."""
        if value is None or self.cipher is None:
            return value
        return None if self.cipher.has_expired(value) else self.cipher.unseal(value)

    def _text(self, value: Item, written: int | None = None) -> str:
        return jsonio.encode_text({"v": FORMAT, "value": self._seal(value, written)})

    def _open_marks(self, entries: Iterable[StoredText]) -> list[Row]:
        sealed = [(entry[0], self.parse_note(entry).get("value")) for entry in entries]
        return [
            Row(position, mark, self.cipher.written(value) if self.cipher else None)
            for position, value in sealed
            if value and (mark := self.unseal(value))
        ]

    def parse_note(self, entry: StoredText) -> dict[str, Any]:
        """Empty if the note is damaged."""
        note = parse_item(entry[1])
        if note is None or not isinstance(note.get("v"), int):
            self._warn_damaged("note on row", entry[0])
            return {}
        if note["v"] > FORMAT:
            raise self.store.failure(
                f"it was written in format {note['v']}, and this version of batonpass reads "
                f"format {FORMAT}. Upgrade batonpass."
            )
        return note

    def _warn_damaged(self, what: str, position: int) -> None:
        logger.warning("%s", self.store.failure(f"skipped {what} {position}, which is damaged."))
