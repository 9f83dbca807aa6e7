"""Which of a context's values reached a model, and through which channels."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import islice
from typing import TYPE_CHECKING, Any

from batonpass.agent.boundary import spellings, text_form
from batonpass.agent.private import leaves
from batonpass.history.items import Item, text_of

if TYPE_CHECKING:
    from batonpass.run.steps.request import Draft

Piece = tuple[str, str]
"""A channel, and a text that went through it."""
Values = Iterable[tuple[str, Any]]
Exposure = dict[str, list[str]]

_MAX_TRACED_VALUES = 200
_CHANNELS = {"user": "input", "session": "input", "model": None, "handoff": None}


def pieces_of(items: Iterable[Item], origins: Iterable[str]) -> Iterator[Piece]:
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
        texts = _joined([*texts.items(), *pieces_of(items[known:], origins[known:])])
        self._last = items, origins, texts
        return _match(values, {"instructions": instructions, **texts}, self._spell)


def run_exposure(context: Any, sent: Iterable[Piece]) -> Exposure:
    return _match(leaves(context), _joined(sent), spellings)
