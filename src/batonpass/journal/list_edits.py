"""Stores a list as edits to an earlier one.

A filter returns the whole history each time, most of it unchanged. Stored whole, a run with `n`
filtered handoffs would take space in proportion to `n` squared.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, TypeAlias

from batonpass.base import jsonio
from batonpass.base.jsonio import Json
from batonpass.journal.entries import Declared

Stretch: TypeAlias = tuple[int, int]
"""Consecutive positions: how far the first is from the end of the last stretch, and how many."""

_LONG = 256


class NewValue(Declared, tag="new"):
    value: Json


class ChangedValue(Declared, tag="changed"):
    """The sorted JSON text of the earlier value `of`, with `text` between its `head` and `tail`."""

    of: int
    head: int
    text: str
    tail: int


Edit: TypeAlias = Stretch | NewValue | ChangedValue


def find_in(earlier: Sequence[Hashable], wanted: Iterable[Hashable]) -> list[int | None]:
    """The position of each of `wanted` in `earlier`, or None.

    No position is given twice, so that repeated messages still give consecutive positions.
    """
    positions: dict[Hashable, deque[int]] = defaultdict(deque)
    for position, value in enumerate(earlier):
        positions[value].append(position)
    found: list[int | None] = []
    following, used = 0, set()
    for value in wanted:
        candidates = positions[value]
        while candidates and candidates[0] in used:
            candidates.popleft()
        if not candidates:
            found.append(None)
            continue
        follows = following < len(earlier) and following not in used and earlier[following] == value
        found.append(position := following if follows else candidates[0])
        used.add(position)
        following = position + 1
    return found


def to_stretches(positions: Iterable[int]) -> list[Stretch]:
    stretches: list[Stretch] = []
    end = 0
    for position in positions:
        _add_position(stretches, position, end)
        end = position + 1
    return stretches


def _add_position(edits: list[Any], position: int, end: int) -> None:
    """Lengthens the last stretch if `position` is its `end`, and otherwise starts another."""
    if edits and position == end and isinstance(last := edits[-1], tuple):
        edits[-1] = last[0], last[1] + 1
    else:
        edits.append((position - end, 1))


def from_stretches(stretches: Iterable[Sequence[int]], end: int = 0) -> list[int]:
    positions: list[int] = []
    for gap, count in stretches:
        if end + gap < 0 or not 0 < count <= 10_000_000:
            raise ValueError(f"the stretch {gap, count} is out of range")
        positions += range(end + gap, end := end + gap + count)
    return positions


def edits_between(earlier: list[Json], values: list[Json]) -> list[Edit]:
    if not values:
        return []
    old, new = list(map(_as_text, earlier)), list(map(_as_text, values))
    matches = find_in(old, new)
    unused = set(range(len(old))).difference(matches)
    longest = max(unused, key=lambda at: len(old[at]), default=None)
    edits: list[Edit] = []
    end = 0
    for value, text, match in zip(values, new, matches, strict=True):
        if match is None:
            changed = None if longest is None else _changed(longest, old[longest], text)
            edits.append(changed or NewValue(value))
        else:
            _add_position(edits, match, end)
            end = match + 1
    return edits


def _as_text(value: Json) -> str:
    # Sorted, since a database that keeps a saved state as JSON may reorder its keys.
    return jsonio.encode_text(jsonio.to_plain(value, order="sorted"))


def _changed(position: int, old: str, new: str) -> ChangedValue | None:
    """For a long value that grows, such as the transcript of `nest_handoff_history`."""
    if len(new) < _LONG:
        return None
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    text = new[head : len(new) - tail]
    return ChangedValue(position, head, text, tail) if 2 * len(text) < len(new) else None


def _shared_start(one: str, other: str) -> int:
    lengths = range(1, min(len(one), len(other)) + 1)
    return bisect_left(lengths, True, key=lambda length: one[:length] != other[:length])


def apply_edits(earlier: list[Json], edits: list[Edit]) -> list[Json]:
    values: list[Json] = []
    end = 0
    for edit in edits:
        if isinstance(edit, NewValue):
            values.append(edit.value)
        elif isinstance(edit, ChangedValue):
            old = _as_text(earlier[edit.of])
            values.append(jsonio.decode(old[: edit.head] + edit.text + old[len(old) - edit.tail :]))
        else:
            values += [earlier[at] for at in from_stretches([edit], end)]
            end += sum(edit)
    return values
