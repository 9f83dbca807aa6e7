"""Sorts a session's rows into turns.

Rows are stored in the order they happened. When a run goes on after later messages, its rows
therefore lie behind theirs, and must be brought back to the question that they answer.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict, deque
from dataclasses import dataclass, field

from batonpass.history.items import Item, is_user_message
from batonpass.history.pairing import as_repeated, call_id_of, is_call, is_result
from batonpass.sessions.reading import Row


@dataclass(slots=True)
class TurnRows:
    rows: list[Row] = field(default_factory=list)
    items: list[Item] = field(default_factory=list)
    """Those of `rows`, with a call that was stored again beside its late result listed once."""
    open_calls: dict[str | None, Item] = field(default_factory=dict)
    run_states: dict[str, Item] = field(default_factory=dict)
    """By run, the latest `TURN` mark that says how it stands."""

    def add(self, row: Row) -> None:
        self.rows.append(row)
        item, call_id = row.item, call_id_of(row.item)
        if is_result(item):
            self.open_calls.pop(call_id, None)
        elif is_call(item):
            if self.has_open_copy_of(item):
                return
            self.open_calls[call_id] = item
        self.items.append(item)

    def has_open_copy_of(self, call: Item) -> bool:
        earlier = self.open_calls.get(call_id_of(call))
        return earlier is not None and as_repeated(earlier) == call

    def awaits(self, item: Item) -> bool:
        """Whether `item` is the result of one of its open calls, or that call stored again."""
        return (
            call_id_of(item) in self.open_calls if is_result(item) else self.has_open_copy_of(item)
        )

    @property
    def pauses(self) -> list[Item]:
        return [state for state in self.run_states.values() if state.get("waiting")]


class TurnOrder:
    """The turns of `rows`, in the order of their questions.

    In our stores, a mark says which turn late rows continue. Any other session has only the items
    to go by: there, late rows begin with the repeated call, or the result, of an open call.
    """

    def __init__(self, rows: list[Row], marks: list[Row]) -> None:
        self._positions = [row.position for row in rows]
        self._owners: list[TurnRows] = []
        self._earlier = TurnRows()
        """Late rows whose question is older than `rows`."""
        self._turns: list[TurnRows] = []
        self._sort(rows, marks)
        for mark in marks:
            if "run" in mark.item and (turn := self.turn_at(mark.position)):
                turn.run_states[mark.item["run"]] = mark.item

    @property
    def turns(self) -> list[TurnRows]:
        return [self._earlier, *self._turns] if self._earlier.rows else self._turns

    @property
    def items(self) -> list[Item]:
        return [item for turn in self.turns for item in turn.items]

    def turn_at(self, position: int) -> TurnRows | None:
        index = min(bisect_right(self._positions, position), len(self._owners))
        return self._owners[index - 1] if index else None

    def _sort(self, rows: list[Row], marks: list[Row]) -> None:
        late = deque(mark for mark in marks if "continues" in mark.item)
        marked_calls = {call_id_of(call) for mark in marks for call in mark.item.get("waiting", ())}
        turns_of_call: dict[str | None, list[TurnRows]] = defaultdict(list)  # ids may repeat
        turn = None
        for row in rows:
            item, call_id = row.item, call_id_of(row.item)
            while late and late[0].position <= row.position:
                turn = self.turn_at(late.popleft().item["continues"]) or self._earlier
            if turn is None or is_user_message(item):
                self._turns.append(turn := TurnRows())
            elif call_id in turns_of_call and call_id not in marked_calls:
                candidates = [turn, *reversed(turns_of_call[call_id])]
                turn = next((each for each in candidates if each.awaits(item)), turn)
            if is_call(item):
                turns_of_call[call_id].append(turn)
            turn.add(row)
            self._owners.append(turn)
