"""A session's items, and what we note beside them, in any `SessionBackend`.

Every change leaves a note in the log, from which the audit is made. Marks are tied to an item,
and go when it goes. There is a topic for each kind:

- `AGENT`: who has the conversation. `CHAIN`: what the provider holds. `SUMMARY`: older turns.
- `HIDDEN`: what the items do not show about which tools ran.
- `TURN`: that the rows from here on continue an earlier turn, or how a run stands.
"""

from __future__ import annotations

import hashlib
import secrets
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from batonpass.base import jsonio
from batonpass.base.log import logger
from batonpass.history.items import Item
from batonpass.sessions.backend import (
    LOG,
    MARKS,
    SUMMARY,
    TURN,
    Change,
    Note,
    Query,
    QueryResult,
    SessionBackend,
    StoredText,
)
from batonpass.sessions.cipher import Cipher
from batonpass.sessions.reading import Page, Row

FORMAT = 2
"""The version of our notes; 2 added `TURN` marks and moved rows.

 The rows are the OpenAI Agents SDK's, and have none."""


class EarlierWrites(NamedTuple):
    """The keys of two changes by the same run, which place its next one in the right turn."""

    question: str
    """The one that stored the turn's question."""
    latest: str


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
    earlier: EarlierWrites | None = None


ChooseRows: TypeAlias = Callable[[Page, list[Row]], list[Row]]
"""Picks from the newest rows, given their `TURN` marks. With none picked, it is shown more."""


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
        if not (since := await self._log_since(key)) or since[0][1].get("apart"):
            return False
        position = since[0][0]
        for _, note in since[1:]:
            if position in note.get("moved", ()):
                return False
            if note.get("removed") and note["removed"][0][0] <= position:
                return True
        return False

    async def _log_since(self, key: str) -> list[tuple[int, dict[str, Any]]]:
        """The log from the change with this key on; empty if there is no such change."""
        name = _fact_name(key)
        for count in (8, None):  # usually, little has happened since
            notes = []
            for entry in reversed((await self.store.read(Query(notes={LOG: count}))).notes[LOG]):
                notes.append((entry[0], note := self.parse_note(entry)))
                if note.get("key") == name:
                    return notes[::-1]
        return []

    async def append(self, texts: Sequence[str], annotation: Annotation) -> None:
        """Adds rows. If others have written since their run did, marks the turn they continue."""
        marks = [Note(topic, self._text(mark)) for topic, mark in annotation.marks.items()]
        change = Change(texts, notes=[self._log_note(annotation, added=len(texts)), *marks])
        earlier = annotation.earlier

        def if_in_sequence(now: QueryResult) -> Change | None:
            last = self.parse_note(now.notes[LOG][0]) if earlier and now.notes[LOG] else {}
            follows = not earlier or last.get("key") == _fact_name(earlier.latest)
            return change if follows and not last.get("apart") else None

        if await self._commit(annotation, 0, if_in_sequence):
            return
        if earlier and (since := await self._log_since(earlier.question)) and since[0][0]:
            question = since[0][0]
            if texts:
                continues = Note(TURN, self._text({"continues": question}), -len(texts))
                change.notes = [continues, *change.notes]
            else:  # the last row is another turn's
                log = self._log_note(annotation, added=0, apart=True)
                change.notes = [log, *(mark._replace(position=question) for mark in marks)]
        await self._commit(annotation, 0, lambda _: change)

    async def mark(self, topic: str, mark: Row, holder: str | None) -> None:
        """Ties `mark` to the item at its position."""
        note = Note(topic, self._text(mark.item, mark.written), mark.position)
        await self._commit(Annotation(holder=holder), 0, lambda _: Change(notes=[note]))

    async def remove(self, choose: ChooseRows, annotation: Annotation) -> list[Row]:
        """Moves the rows that `choose` picks among the newest to the log, and returns them."""
        count = 16
        while True:
            found = await self.store.read(Query(count, {TURN: 4 * count}))
            page = self.to_page(found.rows, count)
            if page.whole and not page.rows:
                return []
            if not page.rows or not (rows := choose(page, self._open_marks(found.notes[TURN]))):
                count *= 4
                continue
            tail = [entry for entry in found.rows if entry[0] >= rows[0].position]
            kept = {row.position for row in page.rows} - {row.position for row in rows}
            if await self._remove(tail, kept, annotation):
                return rows

    async def _remove(self, tail: list[StoredText], kept: set[int], annotation: Annotation) -> bool:
        """False if `tail` is no longer the newest rows.

        A store can only cut its end off, so the `kept` rows are added again, with their marks.
        """
        moved = [entry for entry in tail if entry[0] in kept]
        what: dict[str, Any] = {"removed": [list(entry) for entry in tail if entry[0] not in kept]}
        marks = []
        if moved:
            what["moved"] = [position for position, _ in moved]
            from_end = {position: at - len(moved) for at, (position, _) in enumerate(moved)}
            # A summary that reaches a moved row also covers the removed ones before it.
            topics = dict.fromkeys(topic for topic in MARKS if topic != SUMMARY)
            for topic, notes in (await self.store.read(Query(notes=topics))).notes.items():
                marks += [Note(topic, text, from_end[at]) for at, text in notes if at in from_end]
        notes_made = [self._log_note(annotation, **what), *marks]
        change = Change([text for _, text in moved], tail[0][0], notes_made)
        return await self._commit(
            annotation, len(tail), lambda now: change if now.rows == tail else None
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
                f"up to {FORMAT}. Upgrade batonpass."
            )
        return note

    def _warn_damaged(self, what: str, position: int) -> None:
        logger.warning("%s", self.store.failure(f"skipped {what} {position}, which is damaged."))
