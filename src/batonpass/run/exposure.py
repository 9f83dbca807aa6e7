"""Which of a context's values reached a model, and through which channels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from typing import TYPE_CHECKING, Any

from batonpass.agent.private import leaves
from batonpass.history.items import Item, text_of
from batonpass.run.boundary import spellings, text_form
from batonpass.run.entries import Entry, Nested, Responded
from batonpass.run.journal import Journal

if TYPE_CHECKING:
    from batonpass.run.request import Draft

Piece = tuple[str, str]
"""A channel, and a text that went through it."""
Values = Iterable[tuple[str, Any]]
Exposure = dict[str, list[str]]

_MAX_TRACED_VALUES = 200
_CHANNELS = {"user": "input", "session": "input", "model": None, "handoff": None}


def _pieces(items: Iterable[Item], origins: Iterable[str]) -> Iterator[Piece]:
    for item, origin in zip(items, origins, strict=False):
        if channel := _CHANNELS.get(origin, origin):
            yield channel, item.get("arguments") or text_of(item)


def _joined(pieces: Iterable[Piece]) -> dict[str, str]:
    by_channel: dict[str, list[str]] = defaultdict(list)
    for channel, text in pieces:
        by_channel[channel].append(text)
    return {channel: "\0".join(each) for channel, each in by_channel.items()}


def _match(
    values: Values, texts: dict[str, str], spell: Callable[[str], tuple[str, ...]]
) -> Exposure:
    wanted: dict[str, list[str]] = defaultdict(list)
    for path, value in values:
        forms = wanted[path]
        with suppress(Exception):  # an object that cannot be made text is in no prompt
            forms += spell(text_form(value))
    return {
        path: [channel for channel, text in texts.items() if any(each in text for each in forms)]
        for path, forms in wanted.items()
        if path
    }


class RequestScanner:
    """Searches one run's requests, and reads only the items that each adds to the last."""

    def __init__(self) -> None:
        self._last: tuple[list[Item], list[str], dict[str, str]] = [], [], {}
        self._spell = cache(spellings)

    def deferred(self, context: Any, draft: Draft, nested_names: bool) -> Callable[[], Exposure]:
        """The search for the values that `context` has now, which a tool may soon change."""
        values = []
        with suppress(Exception):  # a trace is not worth a run
            for path, value in islice(leaves(context), _MAX_TRACED_VALUES):
                values.append((path if nested_names else path.partition(".")[0], value))
        return partial(self._search, values, draft.instructions or "", draft.items, draft.origins)

    def _search(
        self, values: Values, instructions: str, items: list[Item], origins: list[str]
    ) -> Exposure:
        old_items, old_origins, texts = self._last
        known = len(old_items)
        if items[:known] != old_items or origins[:known] != old_origins:
            known, texts = 0, {}
        texts = _joined([*texts.items(), *_pieces(items[known:], origins[known:])])
        self._last = items, origins, texts
        return _match(values, {"instructions": instructions, **texts}, self._spell)


def run_exposure(context: Any, finished: Journal) -> Exposure:
    return _match(leaves(context), _joined(_sent(finished)), spellings)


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
