"""Stores each item of a conversation once, though every model call is sent all of them.

Within a run, a call keeps only what it adds to the last. Across runs, which load a session's
history anew, equal stretches are kept once under their digest.
"""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct, structs

from batonpass.base import jsonio
from batonpass.base.jsonio import Json
from batonpass.tracing.local.trace_format import History
from batonpass.tracing.redaction import plain

_BLOCK_ITEMS = 16
_HASH_STEP = 2047  # hashlib gives up the GIL for more, and may wait milliseconds to get it back


def encode(value: Any) -> bytes:
    try:
        return jsonio.encode(value)
    except (TypeError, ValueError, RecursionError):
        return jsonio.encode(_encodable(value))


def _encodable(value: Any) -> Any:
    """Mends what JSON cannot hold, and keeps the shape of entries."""
    if isinstance(value, Struct):
        return type(value)(*map(_encodable, structs.astuple(value)))
    if isinstance(value, list | tuple):
        return [_encodable(each) for each in value]
    return jsonio.copy(plain(value))


def digest_of(body: bytes) -> str:
    hasher = hashlib.sha256()
    for start in range(0, len(body), _HASH_STEP):
        hasher.update(body[start : start + _HASH_STEP])
    return hasher.hexdigest()[:32]


def _common_prefix(old: list[Any], new: list[Any]) -> int:
    if new[: len(old)] == old:  # the usual case, decided by identity
        return len(old)
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (one, other) in pairs if one != other), len(new))


@dataclass(slots=True)
class StoredHistory:
    """The last list of items that was written, or read, for one run."""

    name: str = field(default_factory=lambda: os.urandom(6).hex())
    origins: list[str] = field(default_factory=list)
    items: list[Json] = field(default_factory=list)

    def write(self, origins: list[str], items: list[Json], share: Callable[[Any], str]) -> History:
        """The change to `items`. `share` stores a block and returns its digest."""
        kept = min(_common_prefix(self.items, items), _common_prefix(self.origins, origins))
        rest = len(items) - (len(items) - kept) % _BLOCK_ITEMS
        blocks = [
            share((origins[start : start + _BLOCK_ITEMS], items[start : start + _BLOCK_ITEMS]))
            for start in range(kept, rest, _BLOCK_ITEMS)
        ]
        self.origins, self.items = origins, items
        return History(self.name, kept, blocks, origins[rest:], items[rest:])

    def read(self, history: History, block: Callable[[str], Any]) -> None:
        """Applies a stored change. `block` gives the block that has a digest."""
        # Only a trace that was pruned while it ran has lost the start of a chain.
        lost = max(history.kept - len(self.items), 0)
        self.origins = self.origins[: history.kept] + ["pruned"] * lost
        self.items = self.items[: history.kept] + [{"type": "pruned"}] * lost
        for origins, items in [*map(block, history.blocks), (history.origins, history.items)]:
            self.origins += origins
            self.items += items

    def answer(self, output: list[Json]) -> None:
        """The next call will most likely go on from the model's answer."""
        self.origins = self.origins + ["model"] * len(output)
        self.items = self.items + output
