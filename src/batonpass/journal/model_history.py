"""The journal's view for the model: the closed turns, always well paired."""

from __future__ import annotations

from typing import TYPE_CHECKING

from batonpass.history.items import Item
from batonpass.history.origins import match_sources
from batonpass.history.pairing import repair

if TYPE_CHECKING:
    from batonpass.history.run_items import RunItem
    from batonpass.journal.entries import ServerCopy


class ModelHistory:
    __slots__ = ("_unfiltered", "carried", "instructions", "items", "origins", "server_copy")

    def __init__(self) -> None:
        self.items: list[Item] = []
        self.origins: list[str] = []
        """For each item, who made it: "session", "user", "model", "tool:<name>" and so on."""
        self.carried: list[RunItem] = []
        """The run's own items among `items`."""
        self.server_copy: ServerCopy | None = None
        self.instructions: str | None = None
        self._unfiltered: list[Item] = []
        """All that `items` ever held, which shows what a filter has cut an item off from."""

    def start_with(self, recalled: list[Item], new: list[Item]) -> None:
        self.items = recalled + new
        self.origins = ["session"] * len(recalled) + ["user"] * len(new)
        self._unfiltered = list(self.items)

    def extend(self, items: list[Item], origins: list[str]) -> None:
        self.items += items
        self.origins += origins
        self._unfiltered += items

    def replace(self, items: list[Item]) -> None:
        """Takes what a filter made of the items. Those that it kept also keep their origins."""
        repaired = repair(items, self._unfiltered)
        matches = match_sources(repaired, self.items)
        self.origins = ["filter" if at is None else self.origins[at] for at in matches]
        self.items = repaired


def without_reasoning_ids(items: list[Item]) -> list[Item]:
    return [
        {key: value for key, value in item.items() if key != "id"}
        if item.get("type") == "reasoning"
        else item
        for item in items
    ]
