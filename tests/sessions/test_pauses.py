"""A turn owns its items, whatever happens while its run is stopped."""

import asyncio
import itertools
import sqlite3
import stat
import time
from contextlib import closing

import pytest

from batonpass import (
    Agent,
    Conversation,
    EncryptedSession,
    GuardrailFunctionOutput,
    RunConfig,
    RunConflictError,
    RunHooks,
    Runner,
    RunState,
    RunStore,
    SessionError,
    SessionSettings,
    SQLAlchemySession,
    SQLiteSession,
    UserError,
    function_tool,
    output_guardrail,
)
from tests.support.conversations import ListSession, result, texts, user
from tests.support.counter import Counter
from tests.support.runs import WAITING, call, input_check, script

PARCEL = ["parcel?", "re: parcel?"]
REFUND = ["refund 250", "refund", "paid 250", "re: refund 250"]


class Overriding(SQLiteSession):
    async def get_items(self, limit=None):
        return await super().get_items(limit)


@pytest.fixture(params=[SQLiteSession, ListSession, Overriding])
def session(request):
    return request.param("s")


@pytest.fixture
def store(tmp_path):
    with RunStore(tmp_path / "runs.db") as store:
        yield store


async def story(session):
    return [texts(turn.items) for turn in await Conversation(session).turns()]


async def answer_late(counter, session):
    state = await counter.pause("refund 250", session)
    await counter.say("parcel?", session)
    await counter.say(state, session)


async def check_a_late_answer(session):
    counter, conversation = Counter(), Conversation(session)
    await answer_late(counter, session)
    assert await story(session) == [REFUND, PARCEL]
    assert [turn.tools_run for turn in await conversation.turns()] == [["refund"], []]
    await counter.say("thanks", session)
    assert counter.seen == [*REFUND, *PARCEL, "thanks"]
    await conversation.undo()
    assert texts((await conversation.undo()).items) == PARCEL
    assert await story(session) == [REFUND]
    undone = await conversation.undo()
    assert (texts(undone.items), undone.tools_run) == (REFUND, ["refund"])
    assert await session.get_items() == []


async def test_a_late_answer_stays_with_its_question_in_our_stores(make):
    await check_a_late_answer(make())
    audit = await Conversation(make()).audit()
    assert {entry.status for entry in audit} == {"undone"}
    assert texts([entry.item for entry in audit])[:5] == [*REFUND[:2], *PARCEL, "refund"]


async def test_a_late_answer_stays_with_its_question_in_any_session(session):
    await check_a_late_answer(session)


async def test_a_fork_and_an_export_are_in_turn_order(session, tmp_path):
    await answer_late(Counter(), session)
    await Conversation(session).fork(first := SQLiteSession("first"), turns=1)
    assert texts(await first.get_items()) == REFUND
    await Conversation(session).export_jsonl(tmp_path / "s.jsonl")
    await Conversation(copy := SQLiteSession("copy")).import_jsonl(tmp_path / "s.jsonl")
    assert texts(await copy.get_items()) == REFUND + PARCEL


async def test_a_window_keeps_a_late_answer_whose_question_has_left_it():
    counter, session = Counter(), SQLiteSession("s")
    await answer_late(counter, session)
    recent = RunConfig(session_settings=SessionSettings(max_turns=1))
    await counter.say("thanks", session, run_config=recent)
    assert counter.seen == [*REFUND[1:], *PARCEL, "thanks"]


def with_unstored_calls():
    """Its calls stay out of the session until the output guardrail has seen their results."""
    passes = output_guardrail(lambda *_: GuardrailFunctionOutput(None, False))
    return Counter(output_guardrails=[passes], tool_use_behavior={"stop_at_tool_names": ["none"]})


async def test_a_pause_that_stored_no_call_is_shown_and_keeps_its_answer(make):
    counter = with_unstored_calls()
    state = await counter.pause("refund 250", make())
    await counter.say("parcel?", make())
    assert counter.seen == ["refund 250", "refund", WAITING, "parcel?"]
    await counter.say(state, make())
    assert await story(make()) == [REFUND, PARCEL]


async def test_without_marks_or_a_call_to_go_by_the_question_is_stored_again():
    counter, session = with_unstored_calls(), ListSession()
    await answer_late(counter, session)
    assert await story(session) == [["refund 250"], PARCEL, REFUND]


async def test_a_run_inside_a_tool_does_not_take_the_outer_answer():
    session = SQLiteSession("s")

    @function_tool
    async def consult() -> str:
        await Runner.run(Agent("Inner", model=script("inner")), "psst", session=session)
        return "ok"

    agent = Agent("Outer", model=script(call("consult", "c1"), "outer"), tools=[consult])
    await Runner.run(agent, "hi", session=session)
    assert await story(session) == [["hi", "consult", "ok", "outer"], ["psst", "inner"]]


async def test_the_model_sees_a_waiting_call(session):
    counter = Counter()
    await counter.pause("refund 250", session)
    await counter.say("parcel?", session)
    assert counter.seen[:2] == REFUND[:2] and "waiting for a person" in counter.seen[2]
    assert "waiting" not in str(await session.get_items())


async def test_a_turn_lists_its_waiting_calls_until_they_have_run():
    counter, session = Counter(), SQLiteSession("s")
    state = await counter.pause("refund 250", session)
    assert texts((await Conversation(session).turns())[0].waiting_calls) == ["refund"]
    await counter.say(state, session)
    assert (await Conversation(session).turns())[0].waiting_calls == ()


async def test_a_popped_result_is_not_shown_as_waiting():
    counter, session = Counter(), SQLiteSession("s")
    await counter.say("look 1", session)
    await session.pop_item(), await session.pop_item()
    await counter.say("well?", session)
    assert counter.seen == ["look 1", "well?"]


async def test_a_cancelled_run_no_longer_waits(store):
    counter, session = Counter(), SQLiteSession("s")
    await counter.say("refund 250", session, run_id="1", store=store)
    await store.cancel("1")
    await counter.say("parcel?", session, run_id="2", store=store)
    assert counter.seen == ["refund 250", "parcel?"]


async def test_a_call_that_was_cut_off_is_shown_as_in_doubt(store):
    counter, session = Counter(), SQLiteSession("s")
    state = await counter.pause("refund 250", session, run_id="1", store=store)
    counter.go_on.clear()
    task = asyncio.create_task(counter.say(state, session))
    await counter.started.wait()
    task.cancel()
    await asyncio.wait([task])
    await counter.say("parcel?", session)
    assert "whether it took effect" in counter.seen[2]
    assert (await Conversation(session).turns())[0].tools_run == ["refund"]


@pytest.mark.parametrize("ending", ["pauses", "fails"])
async def test_a_new_message_goes_to_the_specialist_who_has_not_answered_yet(ending):
    counter, session = Counter(), SQLiteSession("s")
    triage = Agent("Triage", model=script(call("transfer_to_counter", "h1")))
    triage.handoffs.append(counter.agent)
    stay = {"session": session, "run_config": RunConfig(resume_last_agent=True)}
    first = Runner.run(triage, "refund 250" if ending == "pauses" else "fail", **stay)
    await asyncio.gather(first, return_exceptions=True)
    assert (await Runner.run(triage, "parcel?", **stay)).path == ["Counter"]


async def test_a_pause_is_stored_once_no_guardrail_ahead_can_block_its_message():
    counter, session = Counter(input_guardrails=[input_check(False)]), SQLiteSession("s")
    model = script(call("transfer_to_counter", "h1"))
    config = RunConfig(run_handoff_input_guardrails=True)
    triage = Agent("Triage", model=model, handoffs=[counter.agent])
    await Runner.run(triage, "refund 250", session=session, run_config=config)
    assert texts((await Conversation(session).turns())[0].waiting_calls) == ["refund"]


@pytest.mark.parametrize("how", ["undo", "clear", "clear and go on"])
async def test_a_withdrawn_turn_cannot_be_resumed(session, how):
    counter = Counter()
    await counter.say("hello", session)
    saved = (await counter.pause("refund 250", session)).to_string()
    await (Conversation(session).undo() if how == "undo" else session.clear_session())
    if how == "clear and go on":
        await counter.say("hello", session)
    before = list(await session.get_items())
    with pytest.raises(UserError, match=r"undone|cleared"):
        await counter.say(await RunState.from_string(counter.agent, saved), session)
    assert (counter.effects, await session.get_items()) == ([], before)


async def test_erasure_is_known_from_another_object(make):
    counter = Counter()
    state = await counter.pause("refund 250", make())
    await make().clear_session()
    with pytest.raises(UserError, match="cleared"):
        await counter.say(state, make())
    assert (counter.effects, await make().get_items()) == ([], [])


async def test_a_run_goes_on_in_a_session_that_was_trimmed_or_is_another(caplog):
    counter, trimmed = Counter(), ListSession()
    await counter.say("hello", trimmed)
    state = await counter.pause("refund 1", trimmed)
    await counter.say("parcel?", trimmed)
    del trimmed.items[:-2]
    await counter.say(state, trimmed)
    assert "whether it was trimmed or undone" in caplog.text
    for number, other in ((2, SQLiteSession("s")), (3, ListSession("fork"))):
        await counter.say(await counter.pause(f"refund {number}", SQLiteSession("s")), other)
    assert counter.effects == ["1", "2", "3"]


@pytest.mark.parametrize("how", ["undo", "clear"])
async def test_a_withdrawn_durable_run_is_cancelled(store, how):
    counter, session, durable = Counter(), SQLiteSession("s"), {"run_id": "r", "store": store}
    [request] = (await counter.say("refund 250", session, **durable)).interruptions
    assert (await Conversation(session).turns())[0].paused_run_ids == ("r",)
    await getattr(Conversation(session), how)()
    await store.approve("r", request)
    with pytest.raises(UserError, match="cannot go on"):
        await counter.say("refund 250", session, **durable)
    run = await store.get("r")
    assert (run.status, run.interruptions, counter.effects) == ("cancelled", [], [])
    assert [event async for event in store.events("r")][-1].status == "cancelled"
    with pytest.raises(RunConflictError, match="was cancelled"):
        await counter.say("refund 250", session, **durable)


async def test_erasure_after_a_crash_in_the_first_model_call_is_noticed(tmp_path, store):
    class Crashing(RunHooks):
        async def on_llm_start(self, *_):
            with closing(sqlite3.connect(tmp_path / "runs.db")) as runs:
                runs.execute("VACUUM INTO ?", [str(tmp_path / "crashed.db")])
            with closing(sqlite3.connect(tmp_path / "crashed.db")) as copy, copy:
                copy.execute("UPDATE batonpass_runs SET holder = NULL")

    counter, session = Counter(), SQLiteSession("s")
    await counter.say("my secret", session, hooks=Crashing(), run_id="r", store=store)
    await session.clear_session()
    with RunStore(tmp_path / "crashed.db") as crashed, pytest.raises(UserError, match="cleared"):
        await counter.say("my secret", session, run_id="r", store=crashed)
    assert await session.get_items() == []


async def test_a_paused_run_that_cannot_get_its_session_stays_paused(store):
    counter, session, durable = Counter(), SQLiteSession("s"), {"run_id": "r", "store": store}
    await counter.say("refund 1", session, **durable)
    counter.go_on.clear()
    holder = asyncio.create_task(counter.say(await counter.pause("refund 2", session), session))
    await counter.started.wait()
    at_once = RunConfig(session_settings=SessionSettings(wait_seconds=0))
    with pytest.raises(SessionError):
        await counter.say("refund 1", session, run_config=at_once, **durable)
    counter.go_on.set()
    await holder
    assert (await store.get("r")).status == "paused"


async def test_a_finished_runs_result_does_not_bring_back_an_erased_history(store):
    counter, session, durable = Counter(), SQLiteSession("s"), {"run_id": "r", "store": store}
    await counter.say("my secret", session)
    assert "secret" in str((await counter.say("hi", session, **durable)).to_input_list())
    await session.clear_session()
    again = await counter.say("hi", session, **durable)
    assert (texts(again.to_input_list()), await session.get_items()) == (["hi", "re: hi"], [])


async def test_a_message_that_waits_for_its_session_is_already_stored(store):
    counter, session = Counter(), SQLiteSession("s")
    counter.go_on.clear()
    holder = asyncio.create_task(counter.say(await counter.pause("refund 1", session), session))
    await counter.started.wait()
    durable = {"run_id": "r", "store": store, "context": {"user": "李雷"}}
    waiter = asyncio.create_task(counter.say("parcel?", session, **durable))
    while not await store.list():
        await asyncio.sleep(0.01)
    waiter.cancel()
    await asyncio.wait([waiter])
    counter.go_on.set()
    await holder
    run = await store.get("r")
    assert (run.status, run.input, run.context) == ("interrupted", "parcel?", {"user": "李雷"})
    await counter.say(run.input, session, **durable)
    assert counter.seen == ["refund 1", "refund", "paid 1", "re: refund 1", "parcel?"]


async def test_a_durable_runs_input_callback_may_run_an_agent(store):
    async def rewrite(history, new):
        await Runner.run(Agent("Editor", model=script("fine")), "check this")
        return history + new

    counter, config = Counter(), RunConfig(session_input_callback=rewrite)
    for _ in range(2):
        done = await counter.say(
            "hi", SQLiteSession("s"), run_config=config, run_id="r", store=store
        )
        assert list(done.usage_by_agent) == ["Editor", "Counter"]
    assert (await store.get("r")).final_output == "re: hi"


async def test_a_tool_result_as_input_reads_the_session_with_its_context():
    class PerTenant(ListSession):
        async def get_items(self, limit=None, *, wrapper=None):
            assert wrapper.context == "tenant"
            return await super().get_items(limit)

        async def add_items(self, items, *, wrapper=None):
            await super().add_items(items)

        async def pop_item(self, *, wrapper=None): ...

        async def clear_session(self, *, wrapper=None): ...

    counter, session = Counter(), PerTenant()
    await counter.say("refund 250", session, context="tenant")
    await counter.say([result("by hand", "c1")], session, context="tenant")
    assert counter.seen == ["refund 250", "refund", "by hand"]


async def test_one_state_serves_one_run_at_a_time():
    counter = Counter()
    state = await counter.pause("refund 250", None, context={"user": "first"})
    counter.go_on.clear()
    early = Runner.run_streamed(counter.agent, state), Runner.run_streamed(counter.agent, state)
    await counter.started.wait()
    with pytest.raises(UserError, match="in use by another run"):
        await counter.say(state, None, context={"user": "second"})
    counter.go_on.set()
    await asyncio.wait([each.run_loop_task for each in early])
    assert (early[0].final_output, early[0].interruptions) == ("re: refund 250", [])
    assert "in use by another run" in str(early[1].run_loop_exception)
    assert (counter.effects, state.context) == (["250"], {"user": "first"})


async def fail_twice_then_work(counter, text, session, **options):
    for _ in range(2):
        with pytest.raises(OSError):
            await counter.say(text, session, **options)
    counter.is_down = False
    await counter.say(text, session, **options)


@pytest.mark.parametrize("callback", [None, lambda history, new: history[-2:] + new])
async def test_a_retried_message_reaches_the_model_once(session, callback):
    counter, config = Counter(), RunConfig(session_input_callback=callback)
    await counter.say("parcel?", session)
    await fail_twice_then_work(counter, "fail", session, run_config=config)
    assert counter.seen == [*PARCEL, "fail"]
    await counter.say("fail", session)  # now it is a new message
    assert await story(session) == [PARCEL, ["fail", "re: fail"], ["fail", "re: fail"]]


async def test_a_retry_goes_on_from_the_tools_that_ran(make):
    await fail_twice_then_work(counter := Counter(), "fail look 7", make())
    assert counter.effects == ["looked 7"]
    assert await story(make()) == [["fail look 7", "look", "found 7", "re: fail look 7"]]


@pytest.mark.parametrize("limit", [None, 2])
async def test_a_retry_after_a_tool_works_in_any_session_and_window(session, limit):
    counter, config = Counter(), RunConfig(session_settings=SessionSettings(limit))
    await fail_twice_then_work(counter, "fail look 7", session, run_config=config)
    assert await story(session) == [["fail look 7", "look", "found 7", "re: fail look 7"]]


async def test_a_retried_message_that_a_callback_rewrites_is_rewritten_once():
    def sign(history, new):
        return [*history, user(f"Ada: {new[0]['content']}")]

    counter, config = Counter(), RunConfig(session_input_callback=sign)
    await fail_twice_then_work(counter, "fail", SQLiteSession("s"), run_config=config)
    assert counter.seen == ["Ada: fail"]


class MessagesOnly(ListSession):
    async def add_items(self, items):
        await super().add_items([item for item in items if "role" in item])


async def test_a_session_that_keeps_no_calls_or_has_expired_has_not_withdrawn_the_turn(monkeypatch):
    counter, session = Counter(), MessagesOnly()
    await counter.say("parcel?", session)
    await counter.say(await counter.pause("refund 1", session), session)
    assert await story(session) == [PARCEL, ["refund 1", "re: refund 1"]]
    state = await counter.pause("refund 2", session := EncryptedSession("s", ListSession(), "key"))
    later = time.time() + 700
    monkeypatch.setattr(time, "time", lambda: later)
    await counter.say(state, session)
    assert counter.effects == ["1", "2"]


async def test_a_late_answer_whose_turn_was_trimmed_away_brings_its_question():
    counter, session = Counter(), ListSession()
    state = await counter.pause("refund 250", session)
    await counter.say("parcel?", session)
    del session.items[:-2]
    await counter.say(state, session)
    assert await story(session) == [PARCEL, REFUND]


async def test_a_call_id_that_a_later_turn_uses_again_misplaces_nothing(session):
    counter = Counter()
    counter._ids = itertools.repeat(1)
    state = await counter.pause("refund 250", session)
    await counter.say("look 3", session)
    await counter.say(state, session)
    assert await story(session) == [REFUND, ["look 3", "look", "found 3", "re: look 3"]]
    state = await counter.pause("refund 4", session)
    await Conversation(session).undo()
    with pytest.raises(UserError, match="undone"):
        await counter.say(state, session)


async def test_undoing_a_later_turn_leaves_an_earlier_run_able_to_go_on(session):
    counter = Counter()
    state = await counter.pause("fail refund 250", session)
    await counter.say("parcel?", session)
    with pytest.raises(OSError):
        await counter.say(state, session)
    await Conversation(session).undo()
    counter.is_down = False
    await counter.say(state, session)
    assert await story(session) == [["fail refund 250", *REFUND[1:3], "re: fail refund 250"]]


async def test_a_turn_that_ended_on_a_tool_is_not_taken_for_a_failed_one(session):
    counter = Counter(tool_use_behavior="stop_on_first_tool")
    for _ in range(2):
        await counter.say("look 7", session)
    assert counter.effects == ["looked 7"] * 2


@pytest.mark.parametrize("kind", ["sqlite", "sqlalchemy"])
async def test_a_new_file_is_its_owners_alone_whoever_makes_it(tmp_path, kind):
    path = tmp_path / "all.db"
    if kind == "sqlite":
        session = SQLiteSession("s", path)
    else:
        session = SQLAlchemySession.from_url("s", url=f"sqlite:///{path}", create_tables=True)
    await session.get_items()
    with RunStore(path) as store:
        await Counter().say("hi", session, run_id="r", store=store)
        assert {stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()} == {0o600}
    if kind == "sqlalchemy":
        await session.engine.dispose()
