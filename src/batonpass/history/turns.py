"""Turns: a user's message and all that answered it."""

from __future__ import annotations

from dataclasses import dataclass

from batonpass.base import jsonio
from batonpass.history.items import Item, is_user_message, text_of
from batonpass.history.pairing import call_id_of, is_call, is_result

# What a model reads in place of the result of a call that did not run.
REJECTED = "Tool execution was not approved."
IGNORED_HANDOFF = "Multiple handoffs detected, ignoring this one."


@dataclass(frozen=True)
class Turn:
    """A user's message and all that answered it."""

    items: list[Item]
    hidden_tools: tuple[str, ...] = ()
    """Tools that ran, but whose calls a handoff filter kept out of `items`."""

    calls_not_run: tuple[str, ...] = ()
    """The ids of calls that were refused, whatever words their results put that in."""

    waiting_calls: tuple[Item, ...] = ()
    """The calls that a paused run has yet to finish. Only our stores know them."""

    paused_run_ids: tuple[str, ...] = ()
    """The durable runs that those calls belong to."""

    @property
    def question(self) -> str:
        """The user's text; empty if the conversation opens without a user's message."""
        return next((text_of(item) for item in self.items if is_user_message(item)), "")

    @property
    def answer(self) -> str:
        """The text of the last assistant message; empty if there is none."""
        answers = (item for item in reversed(self.items) if item.get("role") == "assistant")
        return next(map(text_of, answers), "")

    @property
    def tools_run(self) -> list[str]:
        """A name for each call that may have had an effect. Handoffs are not tools."""
        results = {call_id_of(item): item for item in self.items if is_result(item)}
        names = []
        for item in self.items:
            kind = item.get("type", "")
            if not kind.endswith("_call") or call_id_of(item) in self.calls_not_run:
                continue
            # A hosted tool has no result item. Any other call has not run until it has one.
            result = results.pop(call_id_of(item), None)
            if not is_call(item) or (result and _shows_a_run(result)):
                names.append(item.get("name") or kind.removesuffix("_call"))
        return [*names, *self.hidden_tools]


def _shows_a_run(result: Item) -> bool:
    output = result.get("output")
    if not isinstance(output, str) or not output.startswith('{"assistant": "'):
        return output not in (REJECTED, IGNORED_HANDOFF)
    try:
        return list(jsonio.decode(output)) != ["assistant"]  # a handoff's acknowledgement
    except ValueError:
        return True


def turn_starts(items: list[Item]) -> list[int]:
    """Where each turn begins. What precedes the first user's message is a turn of its own."""
    return [index for index, item in enumerate(items) if index == 0 or is_user_message(item)]
