"""Reading a history from its end, no further back than is needed."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import NamedTuple, TypeAlias

from batonpass.history.items import Item


class Row(NamedTuple):
    position: int
    item: Item
    written: int | None = None
    """When the item was encrypted, if it was: what is made from it must expire with it."""


class Page(NamedTuple):
    """The readable rows among the newest that were asked for, oldest first."""

    rows: list[Row]
    whole: bool
    """Whether asking for more would bring no more."""

    @property
    def items(self) -> list[Item]:
        return [row.item for row in self.rows]


Fetch: TypeAlias = Callable[[int | None], Awaitable[Page]]


async def read_back(fetch: Fetch, count: int | None, enough: Callable[[Page], bool]) -> Page:
    """Fetches the newest `count` rows, then ever more, until there are `enough` or no more."""
    page = await fetch(count)
    while count is not None and not page.whole and not enough(page):
        count = count * 4 + 4
        page = await fetch(count)
    return page


async def read_newest(fetch: Fetch, limit: int | None) -> list[Row]:
    """The newest `limit` rows that can be read."""
    if limit is None:
        return (await fetch(None)).rows
    if limit == 0:
        return []
    return (await read_back(fetch, limit, lambda page: len(page.rows) >= limit)).rows[-limit:]
