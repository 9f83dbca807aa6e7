"""Windows: how much of a long history a model is shown."""

from __future__ import annotations

from dataclasses import astuple, dataclass
from typing import Any

from batonpass.history.items import Item
from batonpass.history.turns import turn_starts

_ITEM_TOKENS = 4
_MEDIA_TOKENS = 1000
_MEDIA = (
    "input_image",
    "input_file",
    "input_audio",
    "computer_screenshot",
    "image_generation_call",
)
_NOT_TEXT = {"id", "call_id", "type", "role", "status", "encrypted_content", "provider_data"}


def estimate_tokens(item: Item) -> int:
    """A count that needs no tokenizer: four ASCII characters, or any other one, make a token."""
    return _ITEM_TOKENS + _tokens(item)


def _tokens(value: Any) -> int:
    if isinstance(value, str):
        ascii_count = len(value.encode("ascii", "ignore"))
        return (ascii_count + 3) // 4 + len(value) - ascii_count
    if isinstance(value, list):
        return sum(map(_tokens, value))
    if not isinstance(value, dict):
        return 0
    if value.get("type") in _MEDIA:
        return _MEDIA_TOKENS
    return sum(_tokens(part) for key, part in value.items() if key not in _NOT_TEXT)


@dataclass(frozen=True)
class Window:
    """The newest items that stay within every bound that is set."""

    limit: int | None = None
    max_turns: int | None = None
    max_tokens: int | None = None

    def __bool__(self) -> bool:
        return not (self.limit is self.max_turns is self.max_tokens is None)

    def narrowed(self) -> Window:
        """This window with a quarter of each bound left free."""
        return Window(*(bound and bound - bound // 4 for bound in astuple(self)))

    def start(self, items: list[Item]) -> int:
        """The index of the first item inside. The cut may need `pairing.repair`."""
        start = 0 if self.limit is None else max(len(items) - self.limit, 0)
        if self.max_turns is None and self.max_tokens is None:
            return start
        turns = turn_starts(items)
        if self.max_turns is not None and self.max_turns < len(turns):
            start = max(start, turns[-self.max_turns] if self.max_turns else len(items))
        if self.max_tokens is not None and (fits := _fitting(items, self.max_tokens)) > start:
            # Only the newest turn is ever cut short: part of it is worth more than nothing.
            start = next((turn for turn in turns if turn >= fits), fits)
        return start


def _fitting(items: list[Item], tokens: int) -> int:
    for index in reversed(range(len(items))):
        tokens -= estimate_tokens(items[index])
        if tokens < 0:
            return index + 1
    return 0
