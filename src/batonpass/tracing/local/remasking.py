"""Masks a value in what was stored of a trace before the value was known to be private."""

from __future__ import annotations

import sqlite3
from collections import Counter
from typing import Any

import msgspec

from batonpass.base import jsonio
from batonpass.base.jsonio import Json
from batonpass.base.secret_mask import SecretMask
from batonpass.history.items import text_of
from batonpass.tracing.local.history import digest_of, encode
from batonpass.tracing.local.part import SEARCHED_MESSAGE_CHARS, preview, search_words
from batonpass.tracing.local.retention import release_blocks
from batonpass.tracing.local.trace_format import (
    CallEntry,
    FilterEntry,
    SpanEntry,
    TraceEntry,
)
from batonpass.tracing.redaction import masked
from batonpass.tracing.stored_trace import runs_of

_decode_entries = msgspec.json.Decoder(list[TraceEntry]).decode
_SHORTEST_REMAINDER = 4


def remask(database: sqlite3.Connection, trace: int, mask: SecretMask) -> bool:
    """Rewrites the trace whose row is `trace`, inside a transaction. True if it held a value."""
    return _Remasking(database, trace, mask).run()


class _Remasking:
    def __init__(self, database: sqlite3.Connection, trace: int, mask: SecretMask) -> None:
        self._database, self._trace, self._mask = database, trace, mask
        self._blocks: dict[str, Any] = {}
        """Masked, by their new digests."""
        self._new_digests: dict[str, str] = {}
        self._changes = 0

    def run(self) -> bool:
        query = "SELECT id, blocks, entries FROM parts WHERE trace = ? ORDER BY id"
        parts = self._database.execute(query, (self._trace,)).fetchall()
        self._read_blocks({digest for _, digests, _ in parts for digest in digests.split()})
        entries = [entry for part in parts for entry in self._rewrite_part(*part)]
        self._rewrite_summary(entries)
        return bool(self._changes)

    def _masked(self, value: Any) -> Any:
        result = masked(value, self._mask)
        self._changes += result is not value
        return result

    def _read_blocks(self, digests: set[str]) -> None:
        query = "SELECT digest, body FROM blocks WHERE digest IN (SELECT value FROM json_each(?))"
        for old, body in self._database.execute(query, (jsonio.encode_text(list(digests)),)):
            stored = jsonio.decode(body)
            block = masked(stored, self._mask)
            new = old if block is stored else digest_of(encode(block))
            self._new_digests[old], self._blocks[new] = new, block

    def _digest(self, old: str) -> str:
        new = self._new_digests.get(old, old)
        self._changes += new != old
        return new

    def _rewrite_part(self, part: int, digests: str, body: bytes) -> list[TraceEntry]:
        before, entries = self._changes, _decode_entries(body)
        for entry in entries:
            self._mask_entry(entry)
        old = set(digests.split())
        new = set(map(self._digest, old))
        if self._changes == before:
            return entries
        # Other traces may share a block, so this one moves to a masked copy.
        self._database.executemany(
            "INSERT INTO blocks VALUES (?, 1, ?)"
            " ON CONFLICT (digest) DO UPDATE SET uses = uses + 1",
            [(digest, encode(self._blocks[digest])) for digest in new - old],
        )
        release_blocks(self._database, Counter(old - new))
        self._database.execute(
            "UPDATE parts SET blocks = ?, entries = ? WHERE id = ?",
            (" ".join(new), encode(entries), part),
        )
        return entries

    def _mask_entry(self, entry: TraceEntry) -> None:
        if isinstance(entry, SpanEntry):
            entry.name, entry.data, entry.error = self._masked(
                (entry.name, entry.data, entry.error)
            )
            return
        history = entry.dropped if isinstance(entry, FilterEntry) else entry.input
        history.items = self._masked(history.items)
        history.blocks = list(map(self._digest, history.blocks))
        if isinstance(entry, CallEntry):
            entry.setup = self._digest(entry.setup)
            entry.exposure, entry.output = self._masked((entry.exposure, entry.output))

    def _rewrite_summary(self, entries: list[TraceEntry]) -> None:
        name, group_id, metadata, error, path = self._database.execute(
            "SELECT name, group_id, metadata, error, path FROM traces WHERE id = ?", (self._trace,)
        ).fetchone()
        labels = name, group_id, metadata and jsonio.decode(metadata), error
        name, group_id, metadata, error = self._masked(labels)
        if error and (shorter := self._without_cut_value(error)) != error:
            error, self._changes = shorter, self._changes + 1
        if not self._changes:
            return
        # Previews and search words are made again: they are cut short, perhaps inside a value.
        metadata = encode(metadata).decode() if metadata else None
        runs = runs_of(entries, self._blocks.__getitem__)
        nested = {run.run_key for run in runs if run.parent_key is not None}
        calls = [e for e in entries if isinstance(e, CallEntry) and e.run_key not in nested]
        questions = _last_texts([run.input for run in runs if run.run_key not in nested], "user")
        answers = _last_texts([call.output for call in calls], "assistant")
        spans = [entry for entry in entries if isinstance(entry, SpanEntry)]
        words = [name, group_id, metadata, *dict.fromkeys(run.session_id for run in runs)]
        words += [*jsonio.decode(f"[{path[:-1]}]"), error]
        words += dict.fromkeys(span.name for span in spans if span.kind in ("function", "custom"))
        words += [text[:SEARCHED_MESSAGE_CHARS] for text in questions + answers]
        question = preview(questions[0]) if questions else None
        answer = preview(answers[-1]) if answers else None
        row = name, group_id, metadata, error, question, answer, search_words(words), self._trace
        self._database.execute(
            "UPDATE traces SET name = ?, group_id = ?, metadata = ?, error = ?, input = ?,"
            " output = ?, words = ? WHERE id = ?",
            jsonio.map_text(row, jsonio.well_formed),
        )

    def _without_cut_value(self, text: str) -> str:
        """A preview whose whole text is not stored, less any start of a value at its end."""
        if not text.endswith("…"):
            return text
        for at in range(len(text) - _SHORTEST_REMAINDER):
            if any(secret.spelling.startswith(text[at:-1]) for secret in self._mask.secrets):
                return text[:at] + "…"
        return text


def _last_texts(lists: list[list[Json]], role: str) -> list[str]:
    """From each list of items, the text of its last message in `role`."""
    last = [next((i for i in reversed(items) if i.get("role") == role), None) for items in lists]
    return [text for item in last if item and (text := text_of(item))]
