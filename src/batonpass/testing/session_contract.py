"""What batonpass relies on in a session, as checks to run against your own."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from typing import Any, TypeAlias

from batonpass.base.callbacks import MaybeAwaitable, resolved
from batonpass.history.items import Item, assistant_message, call_output, text_of, user_message
from batonpass.sessions.conversation import Conversation
from batonpass.sessions.protocol import Session

_ContractCheck: TypeAlias = Callable[[Any, Any], Awaitable[None]]
_CHECKS: list[_ContractCheck] = []


async def check_session_contract(make_session: Callable[[str], MaybeAwaitable[Session]]) -> None:
    """Raises AssertionError, listing every rule that the sessions from `make_session` break.

    `make_session(session_id)` may be async. Each id is new, and each session is cleared after use.
    """
    broken = []
    for check in _CHECKS:
        pair = [await resolved(make_session(f"contract-{secrets.token_hex(6)}")) for _ in range(2)]
        try:
            try:
                await check(*pair)
            finally:
                for session in pair:
                    await session.clear_session()
        except Exception as error:
            rule = check.__name__.replace("_", " ").strip()
            broken.append(f"- {rule}: {type(error).__name__}: {error}")
    if broken:
        raise AssertionError("The session breaks these rules:\n" + "\n".join(broken))


def _rule(check: _ContractCheck) -> _ContractCheck:
    _CHECKS.append(check)
    return check


def _messages(*texts: object) -> list[Item]:
    return [user_message(str(text)) for text in texts]


def _keeps(found: Item, given: Item) -> bool:
    """A store may give out ids, add fields, and spell a text as a list of parts."""
    if isinstance(given.get("content"), str) and text_of(found) == given["content"]:
        found = {**found, "content": given["content"]}
    return all(found.get(key) == value for key, value in given.items() if key != "id")


def _expect(found: Any, wanted: list[Item] | Item | None) -> None:
    if isinstance(wanted, list) and isinstance(found, list) and len(found) == len(wanted):
        for one_found, one_wanted in zip(found, wanted, strict=True):
            _expect(one_found, one_wanted)
    elif found != wanted and not (
        isinstance(found, dict) and isinstance(wanted, dict) and _keeps(found, wanted)
    ):
        raise AssertionError(f"expected {wanted!r:.200}, got {found!r:.200}")


def _tool_turn() -> list[Item]:
    call = {"type": "function_call", "call_id": "c1", "name": "look_up", "arguments": '{"n": 1}'}
    return [
        user_message("Where is it?"),
        call,
        call_output("c1", "Oslo"),
        assistant_message("Oslo"),
    ]


@_rule
async def _a_new_session_is_empty(session: Any, _: Any) -> None:
    _expect(await session.get_items(), [])
    _expect(await session.pop_item(), None)


@_rule
async def _items_come_back_in_order(session: Any, _: Any) -> None:
    many = _messages(*range(120))
    for batch in (_tool_turn(), [], many):
        await session.add_items(batch)
    _expect(await session.get_items(), [*_tool_turn(), *many])


@_rule
async def _equal_items_are_all_kept(session: Any, _: Any) -> None:
    await session.add_items(_messages("yes", "yes"))
    await session.add_items(_messages("yes"))
    _expect(await session.get_items(), _messages("yes", "yes", "yes"))


@_rule
async def _a_limit_gives_the_newest_items_oldest_first(session: Any, _: Any) -> None:
    await session.add_items(_messages(1, 2, 3))
    for limit, wanted in {0: (), 1: (3,), 2: (2, 3), 3: (1, 2, 3), 9: (1, 2, 3)}.items():
        _expect(await session.get_items(limit=limit), _messages(*wanted))


@_rule
async def _pop_removes_exactly_the_newest_item(session: Any, _: Any) -> None:
    items = _tool_turn()
    await session.add_items(_tool_turn())
    while items:
        _expect(await session.pop_item(), items.pop())
        _expect(await session.get_items(), items)
    _expect(await session.pop_item(), None)


@_rule
async def _a_cleared_session_is_empty_and_usable(session: Any, _: Any) -> None:
    await session.add_items(_messages("old"))
    await session.clear_session()
    _expect(await session.get_items(), [])
    await session.add_items(_messages("new"))
    _expect(await session.get_items(), _messages("new"))


@_rule
async def _sessions_do_not_touch_each_other(session: Any, other: Any) -> None:
    await session.add_items(_messages("mine"))
    await other.add_items(_messages("a", "b"))
    _expect(await session.pop_item(), user_message("mine"))
    await session.clear_session()
    _expect(await other.get_items(), _messages("a", "b"))


@_rule
async def _any_text_is_kept_unchanged(session: Any, _: Any) -> None:
    texts = "我要退款 🙂", "a\0b", "'; DROP TABLE x; --", ' \\"\r\n\u2028 ', "", "长" * 100_000
    await session.add_items(_messages(*texts))
    _expect(await session.get_items(), _messages(*texts))


@_rule
async def _changing_a_returned_list_changes_nothing_stored(session: Any, _: Any) -> None:
    await session.add_items(_messages("kept"))
    (await session.get_items()).clear()
    _expect(await session.get_items(), _messages("kept"))


@_rule
async def _concurrent_batches_are_all_kept_and_not_mingled(session: Any, _: Any) -> None:
    await asyncio.gather(*(session.add_items(_messages(f"{n}?", f"{n}!")) for n in range(8)))
    found = await session.get_items()
    batches = [found[n : n + 2] for n in range(0, len(found), 2)]
    batches.sort(key=lambda batch: text_of(batch[0]))
    wanted = [item for n in range(8) for item in _messages(f"{n}?", f"{n}!")]
    _expect([item for batch in batches for item in batch], wanted)


@_rule
async def _a_turn_can_be_undone_and_forked(session: Any, other: Any) -> None:
    await session.add_items([*_messages("Hello"), *_tool_turn()])
    await Conversation(session).fork(other)
    undone = await Conversation(session).undo()
    _expect(undone and undone.items, _tool_turn())
    _expect(await session.get_items(), _messages("Hello"))
    _expect(await other.get_items(), [*_messages("Hello"), *_tool_turn()])
