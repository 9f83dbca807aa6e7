import random
import time

import pytest

from batonpass.base.errors import BudgetExceeded, UserError
from batonpass.history.items import text_of
from batonpass.history.pairing import repair
from batonpass.sessions.access import open_session
from batonpass.sessions.conversation import Conversation
from batonpass.sessions.encrypted import EncryptedSession
from batonpass.sessions.settings import SessionSettings
from batonpass.sessions.sqlite import SQLiteSession
from batonpass.sessions.summary import SummaryFailed, as_transcript
from tests.support.conversations import ListSession, call, exchanges, result, said, texts, user

ANSWER = {"type": "message", **said("Oslo")}
REASONED = [
    user("Where?"),
    {"type": "reasoning", "id": "rs_1", "summary": []},
    call("find", id="fc_1"),
    result("Oslo"),
    {"type": "reasoning", "id": "rs_2", "summary": []},
    {**ANSWER, "id": "msg_1"},
]


async def recall(session, ask=None, **settings):
    async with open_session(session, SessionSettings(**settings), None) as access:
        return (await access.recall(ask)).items


class Summariser:
    def __init__(self):
        self.asked = []

    async def __call__(self, model, instructions, items):
        self.asked.append(text_of(as_transcript(items)[0]))
        return f"summary {len(self.asked)}"


async def summarised(session, ask, max_turns=2):
    items = await recall(session, ask, max_turns=max_turns, summary_model="any")
    return [text.rpartition("\n")[2] for text in texts(items)]


@pytest.mark.parametrize("kind", [SQLiteSession, ListSession])
@pytest.mark.parametrize(
    ("limit", "shown"),
    [
        (1, [ANSWER]),
        (2, REASONED[4:]),
        (3, REASONED[4:]),
        (4, [call("find"), *REASONED[3:]]),
        (5, REASONED[1:]),
        (6, REASONED),
    ],
)
async def test_no_limit_splits_what_belongs_together(kind, limit, shown):
    session = kind("s")
    await session.add_items(REASONED)
    assert await recall(session, limit=limit) == shown
    assert await session.get_items(limit) == REASONED[-limit:]


async def test_reading_from_the_end_gives_what_reading_everything_would():
    choose = random.Random(4)
    for _ in range(150):
        items = []
        for n in range(choose.randrange(30)):
            items.append(user("问" * choose.randrange(40)))
            for step in range(choose.choice([0, 1, 1, 12])):
                name = f"{n}-{step}"
                items += [{"type": "reasoning", "id": f"rs{name}"}] * choose.randrange(2)
                items += [call("t", name, id=f"fc{name}"), result("x", name)]
            items.append({**ANSWER, "id": f"msg{n}"})
        bounds = {"limit": 60, "max_turns": 8, "max_tokens": 900}
        chosen = {name: choose.randrange(most) for name, most in bounds.items()}
        chosen = dict(choose.sample(sorted(chosen.items()), choose.randint(1, 3)))
        start = SessionSettings(**chosen).window.start(items)
        assert await recall(ListSession(items=items), **chosen) == repair(items[start:], items)


@pytest.mark.parametrize("bound", [{"limit": 20}, {"max_turns": 10}, {"max_tokens": 200}])
async def test_a_window_reads_no_more_of_a_long_history(bound):
    class Counting(ListSession):
        read = 0

        async def get_items(self, limit=None):
            self.read += len(items := await super().get_items(limit))
            return items

    short, long = Counting(items=exchanges(50, 4950)), Counting(items=exchanges(5000))
    assert await recall(short, **bound) == await recall(long, **bound)
    assert short.read == long.read


async def test_run_settings_are_laid_over_the_sessions_own(make):
    session = make(settings=SessionSettings(limit=2, max_turns=2))
    await session.add_items(exchanges(5))
    assert await recall(session) == await session.get_items() == exchanges(1, 4)
    assert await recall(session, limit=9) == exchanges(2, 3)


async def test_a_summary_rolls_forward_is_kept_and_is_undone(make):
    ask = Summariser()
    await make().add_items(exchanges(2))
    assert await summarised(make(), ask) == ["q0", "a0", "q1", "a1"]
    await make().add_items(exchanges(1, 2))
    for _ in range(2):
        assert await summarised(make(), ask) == ["summary 1", "q1", "a1", "q2", "a2"]
    await make().add_items(exchanges(1, 3))
    assert await summarised(make(), ask) == ["summary 2", "q2", "a2", "q3", "a3"]
    assert ask.asked[1].endswith("summary 1\nuser: q1\nassistant: a1")
    assert await make().get_items() == exchanges(4)

    for _ in range(3):
        await Conversation(make()).undo()
    await make().add_items(exchanges(1, 7))
    assert await summarised(make(), ask) == ["summary 1", "q7", "a7"]
    await Conversation(make()).undo()
    await Conversation(make()).undo()
    await make().add_items(exchanges(1))
    assert await summarised(make(), ask) == ["q0", "a0"]
    assert len(ask.asked) == 2


async def test_summarising_makes_room_for_several_turns():
    session, ask = SQLiteSession("s"), Summariser()
    for n in range(20):
        await session.add_items(exchanges(1, n))
        assert len(await summarised(session, ask, max_turns=8)) <= 1 + 2 * 8
    assert len(ask.asked) == 4


async def test_a_long_backlog_is_summarised_in_parts():
    session, ask = SQLiteSession("s"), Summariser()
    await session.add_items([user(f"fact{n} " + "x" * 100_000) for n in range(12)])
    await summarised(session, ask, max_turns=1)
    assert all("".join(ask.asked).count(f"fact{n} ") == 1 for n in range(11))
    assert max(map(len, ask.asked)) < 25_000


async def test_any_session_can_be_summarised_and_edited():
    session, ask = ListSession(items=exchanges(3)), Summariser()
    for _ in range(2):
        assert await summarised(session, ask) == ["summary 1", "q1", "a1", "q2", "a2"]
    session.items[0] = user("corrected")
    assert (await summarised(session, ask))[0] == "summary 2"
    assert "summary 1" not in ask.asked[1]


async def test_a_failed_summary_leaves_the_window(caplog):
    session = SQLiteSession("ada")
    await session.add_items(exchanges(3))

    def failing(error):
        async def ask(*_):
            raise error

        return ask

    assert await summarised(session, failing(SummaryFailed("down"))) == ["q1", "a1", "q2", "a2"]
    assert "'ada'" in caplog.text and "down" in caplog.text
    with pytest.raises(BudgetExceeded):
        await summarised(session, failing(BudgetExceeded("requests", 1, 1)))


async def test_a_summary_expires_with_the_oldest_item_in_it(monkeypatch):
    session, ask = EncryptedSession("s", SQLiteSession("s"), "key", ttl=600), Summariser()
    now = time.time()
    for n in range(4):
        monkeypatch.setattr(time, "time", lambda n=n: now + 100 * n)
        await session.add_items(exchanges(1, n))
    assert (await summarised(session, ask))[0] == "summary 1"
    monkeypatch.setattr(time, "time", lambda: now + 650)
    assert (await summarised(session, ask))[0] == "summary 2"
    assert "q0" not in ask.asked[1] and "summary 1" not in ask.asked[1]


@pytest.mark.parametrize(
    "settings",
    [{"max_turns": -1}, {"max_tokens": "9"}, {"lease_seconds": 0}, {"summary_model": "any"}],
)
async def test_settings_that_cannot_work_are_named(settings):
    with pytest.raises(UserError, match=next(iter(settings))):
        await recall(ListSession(), **settings)
