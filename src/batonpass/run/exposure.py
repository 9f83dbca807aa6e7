"""Which of a context's values reached a model, and through which channels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from batonpass.agent.private import leaves
from batonpass.history.items import Item, text_of
from batonpass.run.boundary import spellings, text_form
from batonpass.run.entries import Entry, Nested, Responded
from batonpass.run.journal import Journal

Piece = tuple[str, str]
"""A channel, and a text that went through it."""

_MAX_TRACED_VALUES = 200
_CHANNELS = {"user": "input", "session": "input", "model": None, "handoff": None}


def _pieces(items: Iterable[Item], origins: Iterable[str]) -> Iterator[Piece]:
    for item, origin in zip(items, origins, strict=False):
        if channel := _CHANNELS.get(origin, origin):
            yield channel, item.get("arguments") or text_of(item)


def _match(values: Iterable[tuple[str, Any]], pieces: Iterable[Piece]) -> dict[str, list[str]]:
    by_channel: dict[str, list[str]] = defaultdict(list)
    for channel, text in pieces:
        by_channel[channel].append(text)
    texts = {channel: "\0".join(each) for channel, each in by_channel.items()}
    wanted: dict[str, list[str]] = defaultdict(list)
    for path, value in values:
        wanted[path] += spellings(text_form(value))
    return {
        path: [channel for channel, text in texts.items() if any(each in text for each in forms)]
        for path, forms in wanted.items()
        if path
    }


def request_exposure(
    context: Any, instructions: str | None, items: list[Item], origins: list[str]
) -> dict[str, list[str]]:
    values = islice(leaves(context), _MAX_TRACED_VALUES)
    return _match(values, [("instructions", instructions or ""), *_pieces(items, origins)])


def run_exposure(context: Any, finished: Journal) -> dict[str, list[str]]:
    return _match(leaves(context), _sent(finished))


def _sent(finished: Journal) -> Iterator[Piece]:
    """Replays the run, looking at the history as it stood at each model call."""
    root = Journal(finished.starting_agent, "")
    seen: set[int] = set()
    kept_alive = []  # so that no id in `seen` is used again
    for entry in finished.entries:
        journal, inner = _innermost(root, entry)
        if journal and isinstance(inner, Responded):
            fixed = journal.agent.instructions
            if inner.instructions is not None:
                yield "instructions", inner.instructions
            elif isinstance(fixed, str):
                yield "instructions", fixed
            unseen = set(inner.unseen)
            for at, item in enumerate(journal.history):
                if at not in unseen and id(item) not in seen:
                    seen.add(id(item))
                    kept_alive.append(item)
                    yield from _pieces([item], [journal.origins[at]])
            yield from _pieces(inner.injected, ["filter"] * len(inner.injected))
        root.append(entry)


def _innermost(root: Journal, entry: Entry) -> tuple[Journal | None, Entry]:
    journal: Journal | None = root
    while journal and isinstance(entry, Nested):
        journal, entry = journal.open_turn.calls[entry.call_id].nested, entry.entry
    return journal, entry
