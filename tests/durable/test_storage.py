"""What a durable run stores: how much, in which format, and for how long."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

from batonpass import (
    Agent,
    Conversation,
    EncryptedSession,
    ModelInputData,
    RunConfig,
    RunContextWrapper,
    RunHooks,
    Runner,
    RunState,
    RunStore,
    SessionSettings,
    SQLiteSession,
    UserError,
    function_tool,
    handoff,
    remove_all_tools,
)
from batonpass.testing import ModelStep, ScriptedModel, assistant_message
from tests.durable.sample_desk import QUESTION, desk, options
from tests.support.conversations import ListSession, exchanges, texts, user
from tests.support.counter import Counter
from tests.support.runs import call, script

SAMPLES = Path(__file__).parent / "samples"


def stored_bytes(path):
    query = "SELECT record FROM batonpass_entries UNION ALL SELECT item FROM batonpass_history"
    with closing(sqlite3.connect(path)) as connection:
        return sum(len(text.encode()) for (text,) in connection.execute(query))


def last_six(data):
    return ModelInputData(data.model_data.input[-6:], None)


def shouting(data):
    return ModelInputData([user(text.upper()) for text in texts(data.model_data.input)], None)


CONVERSATIONS = {
    "plain": ({}, SQLiteSession),
    "a session of one's own": ({}, ListSession),
    "encrypted": ({}, lambda name: EncryptedSession(name, SQLiteSession(name), "key")),
    "window": ({"session_settings": SessionSettings(max_turns=2)}, SQLiteSession),
    "callback": ({"session_input_callback": lambda history, new: history + new}, SQLiteSession),
    "filter": ({"call_model_input_filter": last_six}, SQLiteSession),
    "rewriting filter": ({"call_model_input_filter": shouting}, SQLiteSession),
    "handoff filter": ({"handoff_input_filter": remove_all_tools}, SQLiteSession),
}


@pytest.mark.parametrize("kind", CONVERSATIONS)
async def test_ten_times_the_messages_take_about_ten_times_the_space(tmp_path, kind):
    (config, make_session), sizes = CONVERSATIONS[kind], []
    model = ScriptedModel(
        [ModelStep.respond(lambda _: [assistant_message("The same again.")])] * 99
    )
    agent, session = Agent("A", model=model), make_session("s")
    if kind == "handoff filter":
        agent = Agent("T", model=script(*[call("transfer_to_a", "h")] * 99), handoffs=[agent])
    with RunStore(path := tmp_path / "runs.db") as store:
        for number in range(1, 91):
            run = {"run_id": str(number), "store": store, "run_config": RunConfig(**config)}
            await Runner.run(agent, "Once more, please.", session=session, **run)
            sizes += [stored_bytes(path)] if number in (9, 90) else []
    assert sizes[1] <= 12 * sizes[0]


async def test_a_filter_that_cuts_every_turn_stores_as_much_for_each(tmp_path):
    counter, session, sizes = Counter(), SQLiteSession("s"), [0]
    to_counter = handoff(counter.agent, input_filter=remove_all_tools)
    agent = Agent(
        "T", model=script(*[call("transfer_to_counter", "h")] * 60), handoffs=[to_counter]
    )
    with RunStore(path := tmp_path / "runs.db") as store:
        for number in range(10, 70):
            await Runner.run(
                agent, f"look {number}", session=session, run_id=str(number), store=store
            )
            sizes.append(stored_bytes(path))
        assert (await store.get("69")).final_output == "re: look 69"
    assert sizes[60] - sizes[59] < sizes[10] - sizes[9] + 100


@pytest.mark.parametrize("how", ["undo", "clear"])
async def test_pruning_leaves_nothing_that_only_the_pruned_runs_had(store, how):
    counter, session = Counter(), SQLiteSession("s")
    for text in ("hello", "card 4111", "bye"):
        await counter.say(text, session, run_id=text, store=store)
    for _ in range(2):
        await getattr(Conversation(session), how)()
    await counter.say("hello", session, run_id="again", store=store)
    await counter.say("refund 1", session, run_id="waits", store=store)
    assert await store.prune(timedelta(0)) == 4
    rows = await store._database.read(lambda execute: execute("SELECT * FROM batonpass_history"))
    assert "4111" not in str(rows) and (await store.get("waits")).status == "paused"


FILTERS = {
    "keep all": {"input_filter": lambda data: data},
    "remove tools": {"input_filter": remove_all_tools},
    "drop the oldest": {
        "input_filter": lambda d: d.clone(pre_handoff_items=d.pre_handoff_items[1:])
    },
    "nest": {"nest_handoff_history": True},
}


@pytest.mark.parametrize("kind", FILTERS)
async def test_ten_times_the_filtered_handoffs_take_about_ten_times_the_space(tmp_path, kind):
    sizes = []
    for count in (12, 120):
        steps = [[f"Step {n}: 好的。", call("transfer_to_a", f"h{n}")] for n in range(count)]
        agent = Agent("A", model=script(*steps, "done"))
        agent.handoffs.append(handoff(agent, **FILTERS[kind]))
        with RunStore(path := tmp_path / f"{count}.db") as store:
            first, again = [
                await Runner.run(agent, "Q", max_turns=None, run_id="r", store=store) for _ in "12"
            ]
        # A database may give a state's keys back in another order.
        saved = json.dumps(first.to_state().to_json(), sort_keys=True)
        text = saved.replace(', "run_id": "r"', "")  # so that the state is read, and not the store
        restored = await Runner.run(agent, await RunState.from_string(agent, text))
        for mode in ("normalized", "preserve_all"):
            lists = [each.to_input_list(mode=mode) for each in (first, again, restored)]
            assert lists[0] == lists[1] == lists[2]
        sizes.append((stored_bytes(path), len(saved)))
    assert all(large <= 12 * small for small, large in zip(*sizes, strict=True))


async def test_a_recalled_history_outlasts_undo_and_pruning_and_goes_with_its_last_run(store):
    def rows_left():
        return store._database.read(lambda execute: execute("SELECT * FROM batonpass_history"))

    counter, session = Counter(), SQLiteSession("s")
    await session.add_items(exchanges(2))
    await counter.say("hi", session, run_id="1", store=store)
    finished = await counter.say("look 2", session, run_id="2", store=store)
    await Conversation(session).undo(), await Conversation(session).undo()
    again = await counter.say("look 2", session, run_id="2", store=store)
    assert again.to_input_list() == finished.to_input_list()

    [request] = (await counter.say("refund 3", session, run_id="3", store=store)).interruptions
    assert await store.prune(timedelta(0)) == 2
    await store.approve("3", request)
    await counter.say("refund 3", session, run_id="3", store=store)
    assert counter.seen == [*texts(exchanges(2)), "refund 3", "refund", "paid 3"]
    assert await rows_left()
    await store.delete_session("s")
    assert await rows_left() == []


async def test_an_encrypted_sessions_history_is_encrypted_and_a_lost_item_is_noticed(tmp_path):
    session, counter = EncryptedSession("s", SQLiteSession("s"), "key"), Counter()
    await counter.say("Elm Street", session)
    with RunStore(path := tmp_path / "runs.db", encryption_key="key") as store:
        await counter.say("hi", session, run_id="r", store=store)
        assert b"Elm" not in b"".join(file.read_bytes() for file in tmp_path.iterdir())
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute("DELETE FROM batonpass_history WHERE position = 1")
        with pytest.raises(UserError, match=r"damaged.*history"):
            await store.get("r")


def looped():
    members = {"name": "ring"}
    members["self"] = members
    return members


def deep():
    value = "core"
    for _ in range(600):
        value = [value]
    return value


@pytest.mark.parametrize("make", [looped, deep])
async def test_a_result_that_json_cannot_hold_is_stored_as_the_model_read_it(store, make):
    effects = []

    @function_tool
    def odd():
        effects.append("ran")
        return make()

    agent = Agent("A", model=script(call("odd", "c1"), "done"), tools=[odd])
    first = await Runner.run(agent, "Q", run_id="r", store=store)
    state = await RunState.from_string(agent, first.to_state().to_string())
    for input in ("Q", state):
        again = await Runner.run(agent, input, run_id="r", store=store)
        assert (again.new_items[1].output, effects) == (str(make()), ["ran"])


async def test_only_declared_fields_are_stored(store):
    class Tagging(RunHooks):
        async def on_llm_end(self, context, agent, response):
            response.latency = response.usage.note = object()

    def tag(data):
        data.new_items[0].seen = object()
        return data

    model = script(call("transfer_to_b", "h1"), "done")
    agent = Agent("A", model=model, handoffs=[handoff(Agent("B", model=model), input_filter=tag)])
    await Runner.run(agent, "Q", hooks=Tagging(), run_id="r", store=store)
    assert (await store.get("r")).final_output == "done"


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        (lambda record: record | {"type": "unheard_of"}, "damaged at entry 2.*type"),
        (lambda record: record | {"surprise": 1}, "damaged at entry 2.*surprise"),
        (lambda record: record | {"items": "text"}, "damaged at entry 2.*items"),
        (lambda record: record | {"v": 3}, "format 3.*Upgrade"),
    ],
)
async def test_a_record_is_validated_when_it_is_read(edit, complaint):
    agent = Agent("A", model=script("done"))
    saved = (await Runner.run(agent, "Q")).to_state().to_json()
    saved["journal"][2] = edit(saved["journal"][2])
    with pytest.raises(UserError, match=complaint):
        await RunState.from_json(agent, saved)


@pytest.mark.parametrize("source", ["store", "state"])
@pytest.mark.parametrize("version", [1, 2])
async def test_a_conversation_that_was_paused_in_each_format_goes_on(tmp_path, version, source):
    path = shutil.copy(SAMPLES / f"conversation-{version}.db", tmp_path)
    agent, store, given = desk(), RunStore(path), options(path)
    if source == "state":
        text = (SAMPLES / f"conversation-{version}.json").read_text("utf-8")
        input = await RunState.from_string(agent, text)
        input.approve(input.get_interruptions()[0])
    else:
        input = QUESTION
        await store.approve("paused", (await store.get("paused")).interruptions[0])
    for _ in range(2):
        result = await Runner.run(agent, input, run_id="paused", store=store, **given)
        assert (result.final_output, result.path) == ("退款 30", ["Triage", "Refunds"])
    assert result.context_wrapper.context == {"refunds": [30]}
    assert texts(result.input) == ["Hello", "Hi.", QUESTION]
    assert [
        (turn.question, turn.answer) for turn in await Conversation(given["session"]).turns()
    ] == [
        ("Hello", "Hi."),
        (QUESTION, "退款 30"),
        ("Hello again", "Hi."),
    ]
    events = [event async for event in store.events("paused")]
    assert [event.position for event in events] == list(range(1, len(events) + 1))
    assert [event async for event in store.events("earlier")][-1].final_output == "Hi."


async def test_input_added_to_a_durable_runs_state_is_used_once(store):
    counter = Counter()
    state = await counter.pause("refund 1", None, run_id="r", store=store)
    state.add_input("also refund 2")
    for _ in range(2):
        [request] = (await counter.say(state, None)).interruptions
    await store.approve("r", request)
    await counter.say(state, None)
    assert (counter.seen.count("also refund 2"), counter.effects) == (1, ["1", "2"])


async def test_nothing_more_runs_once_the_context_cannot_be_stored(store):
    effects = []

    @function_tool
    def spoil(ctx: RunContextWrapper) -> str:
        effects.append(ctx.context.setdefault("handle", object()))
        return "done"

    agent = Agent(
        "A", model=script(call("spoil", "c1"), call("spoil", "c2"), "done"), tools=[spoil]
    )
    with pytest.raises(UserError, match="handle"):
        await Runner.run(agent, "Q", context={}, run_id="r", store=store)
    assert len(effects) == 1
