import asyncio
import io
from datetime import UTC, datetime

import pytest

from batonpass.base.errors import UserError
from batonpass.sessions.access import Batch, Chain, open_session
from batonpass.sessions.conversation import Conversation
from batonpass.sessions.settings import SessionSettings
from batonpass.sessions.sqlite import SQLiteSession
from tests.support.conversations import ListSession, call, exchanges, result, said, texts, user


async def write(session, key, items, agent="Triage", **fields):
    async with open_session(session, None, None) as access:
        await access.write(Batch(key, agent, items, **fields))


async def recall(session):
    async with open_session(session, None, None) as access:
        return await access.recall(None)


def chain(number):
    return Chain(f"resp_{number}", "openai", 2 * number, f"digest{number}")


async def test_turns_ignore_the_window(make):
    session = make(settings=SessionSettings(limit=1))
    await session.add_items([said("Welcome"), *exchanges(2)])
    turns = await Conversation(session).turns()
    assert [(t.question, t.answer) for t in turns] == [("", "Welcome"), ("q0", "a0"), ("q1", "a1")]


async def test_undo_takes_back_the_turn_and_its_marks(make):
    await write(make(), "1", exchanges(1), answered_by="Orders", chain=chain(1))
    await write(make(), "2", [user("Refund it")])
    await write(make(), "3", [], hidden_tools=["log_contact"])
    last = [call("refund"), result("done"), said("Refunded")]
    await write(make(), "4", last, answered_by="Refunds", chain=chain(2))
    conversation = Conversation(make())
    assert [t.tools_run for t in await conversation.turns()] == [[], ["refund", "log_contact"]]

    undone = await conversation.undo()

    assert undone.items == [user("Refund it"), *last]
    assert undone.tools_run == ["refund", "log_contact"]
    recalled = await recall(make())
    assert (recalled.items, recalled.last_agent, recalled.chain) == (
        exchanges(1),
        "Orders",
        chain(1),
    )
    async with open_session(make(), None, None) as access:
        assert await access.chain_of("resp_2") == chain(2)
        assert await access.chain_of("resp_3") is None
    assert (await conversation.undo()).tools_run == []
    assert await conversation.undo() is None
    await make().add_items(exchanges(5))
    assert await conversation.last_agent() is None


async def test_a_pop_takes_back_the_marks_of_its_item(make):
    await write(make(), "1", exchanges(1), answered_by="Orders", chain=chain(1))
    await make().pop_item()
    await make().add_items([said("Another answer")])
    recalled = await recall(make())
    assert (recalled.last_agent, recalled.chain) == (None, None)


async def test_undo_of_a_long_turn(make):
    turn = [user("Go"), *(i for n in range(50) for i in (call("t", f"c{n}"), result("", f"c{n}")))]
    await make().add_items([*exchanges(1), *turn])
    assert (await Conversation(make()).undo()).items == turn
    assert await make().get_items() == exchanges(1)


async def test_concurrent_pops_each_get_their_own_item(open_id):
    await open_id("s").add_items(exchanges(4))
    popped = await asyncio.gather(*(open_id("s").pop_item() for _ in range(8)))
    assert sorted(texts(popped)) == sorted(texts(exchanges(4)))


async def test_the_audit_shows_what_was_undone_and_blocked(make):
    began = datetime.now(UTC).replace(microsecond=0)
    await write(make(), "1", exchanges(1))
    await write(make(), "2", [], blocked=[user("rude"), user("ruder")])
    await write(make(), "3", exchanges(1, 1), agent="退款")
    await Conversation(make()).undo()
    await make().add_items(exchanges(1, 2))
    await make().pop_item()

    audit = await Conversation(make()).audit()

    assert [(entry.item["content"], entry.status, entry.agent) for entry in audit] == [
        ("q0", "kept", "Triage"),
        ("a0", "kept", "Triage"),
        ("rude", "blocked", "Triage"),
        ("ruder", "blocked", "Triage"),
        ("q1", "undone", "退款"),
        ("a1", "undone", "退款"),
        ("q2", "kept", None),
        ("a2", "undone", None),
    ]
    assert all(began <= entry.time <= (entry.undone_at or entry.time) for entry in audit)
    assert texts(await make().get_items()) == ["q0", "a0", "q2"]


async def test_clearing_erases_the_audit_and_the_marks(make):
    await write(make(), "1", exchanges(2), blocked=[user("x")], answered_by="A", chain=chain(1))
    await Conversation(make()).undo()
    await make().clear_session()
    assert await Conversation(make()).audit() == []
    async with open_session(make(), None, None) as access:
        assert await access.chain_of("resp_1") is None


async def test_a_write_repeated_after_a_crash_happens_once(make):
    batch = Batch("run-1/0", "Triage", exchanges(1))
    async with open_session(make(), None, None) as access:
        await access.write(batch)
        await access.write(Batch("run-2/0", "Triage", exchanges(1)), unconfirmed=True)
        await access.write(batch, unconfirmed=True)
        await access.write(batch)
    assert await make().get_items() == exchanges(1) * 2


async def test_a_write_that_was_undone_is_told_from_one_that_was_followed(make):
    for key in ("earlier", "paused", "later"):
        await write(make(), key, [user("yes")])
    async with open_session(make(), None, None) as access:
        for undone in (False, False, True):
            assert await access.was_undone("paused") is undone
            await Conversation(make()).undo()
        await access.write(Batch("again", "A", [user("yes")] * 2))
        assert await access.was_undone("paused")
        assert not await access.was_undone("again")
        assert not await access.was_undone("never written")


async def test_a_call_that_was_refused_in_any_words_is_not_among_the_tools_run(make):
    turn = [user("Go"), call("log", "c1"), call("pay", "c2"), result("", "c1"), result("No", "c2")]
    await write(make(), "1", turn, calls_not_run=["c2"])
    conversation = Conversation(make())
    assert [each.tools_run for each in await conversation.turns()] == [["log"]]
    assert (await conversation.undo()).tools_run == ["log"]


async def test_a_repeated_write_to_any_session_compares_the_tail():
    session = ListSession()
    async with open_session(session, None, None) as access:
        for items in (exchanges(1), exchanges(1), exchanges(1, 1)):
            await access.write(Batch("key", "Triage", items), unconfirmed=True)
    assert session.items == exchanges(2)


@pytest.mark.parametrize(("turns", "kept"), [(None, 3), (2, 2), (-1, 2), (0, 0), (9, 3), (-9, 0)])
async def test_fork(turns, kept):
    session = SQLiteSession("s")
    for n in range(3):
        await write(session, str(n), exchanges(1, n), answered_by=f"agent {n}")
    fork = await Conversation(session).fork(SQLiteSession("fork"), turns)
    assert await fork.session.get_items() == exchanges(kept)
    assert await fork.last_agent() == (f"agent {kept - 1}" if kept else None)
    assert await session.get_items() == exchanges(3)


async def test_a_fork_goes_its_own_way(make):
    await write(make(), "1", exchanges(2), answered_by="Orders")
    fork = await Conversation(make()).fork(make("fork"))
    assert await fork.last_agent() == "Orders"
    await fork.undo()
    assert await make().get_items() == exchanges(2)
    for taken in ("fork", "s"):
        with pytest.raises(UserError, match=f"'{taken}' already holds a conversation"):
            await Conversation(make()).fork(make(taken))


async def test_export_and_import(make, tmp_path):
    items = [user("退款\u2028🙂\0\x85\n"), call("refund"), result("done"), said("好")]
    await make().add_items(items)
    path = tmp_path / "s.jsonl"
    assert await Conversation(make()).export_jsonl(path) == 4
    assert "退款" in path.read_text(encoding="utf-8")
    assert await Conversation(make("copy")).import_jsonl(path) == 4
    assert await make("copy").get_items() == items


async def test_import_of_a_file_saved_on_windows():
    session = ListSession()
    data = '\ufeff{"role": "user", "content": "你好"}\r\n\r\n{"role": "assistant", "content": "a"}'
    await Conversation(session).import_jsonl(io.BytesIO(data.encode()))
    assert session.items == [user("你好"), said("a")]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"role": "user", "conte', "not JSON"),
        (b"[]", "not a JSON object"),
        (b'{"messages": []}', '"role" must be'),
        (b'{"role": "tool", "content": "x"}', '"role" must be'),
        (b'{"role": "user", "content": 7}', '"content" must be'),
        (b'{"role": "user", "content": ["x"]}', '"content" must be'),
        (b'{"role": "assistant", "content": "", "tool_calls": [{}]}', "Chat Completions"),
        (b'{"type": "function_call", "name": "f", "arguments": "{}"}', 'needs "call_id"'),
        (b'{"type": "function_call_output", "call_id": "c"}', '"output" must be'),
        (b'{"type": "function_call", "call_id": "c", "name": ""}', 'needs "name"'),
        (b'{"type": "function_call", "call_id": "c", "name": "f", "arguments": {}}', "arguments"),
        (b'{"type": []}', '"type" must be'),
        ('{"role": "user", "content": "退款"}'.encode("gbk"), "not UTF-8"),
    ],
)
async def test_a_bad_line_is_named_and_nothing_is_imported(line, cause):
    session = ListSession()
    with pytest.raises(UserError, match=f"line 2: .*{cause}"):
        await Conversation(session).import_jsonl(
            io.BytesIO(b'{"role": "user", "content": "fine"}\n' + line)
        )
    assert session.items == []


@pytest.mark.parametrize(("data", "cause"), [(b"\n", "is empty"), (b"[\n{}\n]", "JSON array")])
async def test_a_file_that_is_no_export(data, cause):
    with pytest.raises(UserError, match=cause):
        await Conversation(ListSession()).import_jsonl(io.BytesIO(data))


async def test_any_four_method_session_has_turns_but_no_audit():
    session = ListSession(items=[*exchanges(1), user("Go"), call("refund"), result("done")])
    conversation = Conversation(session)
    assert len(await conversation.turns()) == 2
    assert (await conversation.undo()).tools_run == ["refund"]
    assert session.items == exchanges(1)
    with pytest.raises(UserError, match="ListSession keeps no audit"):
        await conversation.audit()


async def test_a_file_open_as_text_is_refused_with_the_remedy():
    conversation = Conversation(ListSession())
    with pytest.raises(UserError, match="open it with 'wb'"):
        await conversation.export_jsonl(io.StringIO())
    with pytest.raises(UserError, match="open it with 'rb'"):
        await conversation.import_jsonl(io.StringIO('{"role": "user", "content": "Hi"}'))
