"""Sessions as `Runner` uses them."""

import asyncio

import pytest

from batonpass import (
    Agent,
    Conversation,
    GuardrailFunctionOutput,
    InputGuardrailTripwireTriggered,
    ItemHelpers,
    OpenAIProvider,
    RunConfig,
    Runner,
    RunState,
    SessionError,
    SessionSettings,
    SQLiteSession,
    UserError,
    function_tool,
    handoff,
    input_guardrail,
    output_guardrail,
)
from batonpass.agent.handoff_filters import remove_all_tools
from batonpass.history.pairing import repair
from batonpass.testing import ModelStep, ScriptedModel, assistant_message, function_call
from tests.support.conversations import ListSession, exchanges, texts
from tests.support.mock_server import Answer, MockServer
from tests.support.runs import WAITING

RESUME = RunConfig(resume_last_agent=True)
AT_ONCE = RunConfig(session_settings=SessionSettings(wait_seconds=0))


def script(*steps):
    """A step is the text to say, or the name of the tool to call followed by "()"."""
    return ScriptedModel(
        [
            [function_call(step[:-2], "{}", call_id=f"{step}{n}")]
            if step.endswith("()")
            else [assistant_message(step)]
            for n, step in enumerate(steps)
        ]
    )


def saying(*steps, name="A", **fields):
    return Agent(name, model=script(*steps), **fields)


@input_guardrail
def no_insults(context, agent, input):
    return GuardrailFunctionOutput(None, "idiot" in ItemHelpers.last_user_text(input))


@function_tool
def log_contact() -> str:
    return "logged"


@function_tool(needs_approval=True)
def refund() -> str:
    return "refunded"


async def test_the_specialist_keeps_the_conversation_until_it_is_undone(make):
    def desk(triage_says, refunds_says):
        refunds = saying(*refunds_says, name="退款")
        to_refunds = handoff(refunds, tool_name_override="to_refunds")
        return saying(*triage_says, name="T", handoffs=[to_refunds], input_guardrails=[no_insults])

    async def run(agent, text, config=RESUME):
        return (await Runner.run(agent, text, session=make(), run_config=config)).last_agent.name

    assert await run(desk(["to_refunds()"], ["Which order?"]), "A refund") == "退款"
    assert await run(desk([], ["Done"]), "Order 7") == "退款"
    with pytest.raises(InputGuardrailTripwireTriggered):
        await run(desk([], ["Sorry"]), "You idiot")
    assert await run(desk(["Hello"], []), "Hi", RunConfig()) == "T"
    await Conversation(make()).undo()
    assert await run(desk([], ["Yes"]), "Sure?") == "退款"
    assert await run(saying("Hi", name="New desk"), "Anyone?") == "New desk"

    audit = await Conversation(make()).audit()
    assert [texts([e.item]) for e in audit if e.status == "blocked"] == [["You idiot"]]
    assert [e.agent for e in audit if texts([e.item]) == ["Done"]] == ["退款"]
    assert "You idiot" not in texts(await make().get_items())


async def test_undo_names_a_tool_that_a_filter_hid(make):
    to_b = handoff(saying("Done", name="B"), input_filter=remove_all_tools)
    calls = [function_call(name, "{}", call_id=name) for name in ("log_contact", "transfer_to_b")]
    triage = Agent("T", model=ScriptedModel([calls]), tools=[log_contact], handoffs=[to_b])
    await Runner.run(triage, "Help", session=make())
    assert texts(await make().get_items()) == ["Help", "Done"]
    assert (await Conversation(make()).undo()).tools_run == ["log_contact"]


async def test_a_summary_is_made_by_the_model_given_and_counted(make):
    await make().add_items(exchanges(3))
    agent, summariser = saying("Yes"), script("They talked.")
    config = RunConfig(session_settings=SessionSettings(max_turns=1, summary_model=summariser))
    result = await Runner.run(agent, "Still there?", session=make(), run_config=config)
    summary, *recent = texts(agent.model.last_call.input)
    assert summary.endswith("They talked.")
    assert recent == ["q2", "a2", "Still there?"]
    assert "q0" in str(summariser.last_call.input)
    assert texts(await make().get_items()) == [*texts(exchanges(3)), "Still there?", "Yes"]
    assert result.total_usage.requests == 2


async def test_a_slow_and_a_fast_run_keep_each_question_beside_its_answer(open_id):
    async def slowly(call):
        await asyncio.sleep(0.05)
        return [assistant_message("slow answer")]

    slow, fast = Agent("A", model=ScriptedModel([ModelStep.respond(slowly)])), saying("fast answer")
    await asyncio.gather(
        Runner.run(slow, "slow", session=open_id("s")),
        Runner.run(fast, "fast", session=open_id("s")),
    )
    assert texts(await open_id("s").get_items()) == ["slow", "slow answer", "fast", "fast answer"]


@pytest.mark.parametrize("interject", [False, True])
async def test_an_approval_holds_nobody_up_and_can_be_resumed_later(make, interject):
    agent = saying("refund()", "Refunded", tools=[refund])
    paused = await Runner.run(agent, "Refund", session=make())
    saved = paused.to_state().to_string()
    if interject:
        other = saying("Not yet")
        await Runner.run(other, "Well?", session=make(), run_config=AT_ONCE)
        assert texts(other.model.last_call.input) == ["Refund", "refund", WAITING, "Well?"]

    state = await RunState.from_string(agent, saved)
    state.approve(state.get_interruptions()[0])
    await Runner.run(agent, state, session=make())

    between = ["Well?", "Not yet"] if interject else []
    history = repair(await make().get_items())
    assert texts(history) == ["Refund", *between, "refund", "refunded", "Refunded"]
    assert [name for turn in await Conversation(make()).turns() for name in turn.tools_run] == [
        "refund"
    ]


async def test_a_paused_turn_that_was_undone_cannot_be_resumed(make):
    agent = saying("refund()", "Refunded", tools=[refund])
    state = (await Runner.run(agent, "Refund", session=make())).to_state()
    await Conversation(make()).undo()
    state.approve(state.get_interruptions()[0])
    with pytest.raises(UserError, match="undone"):
        await Runner.run(agent, state, session=make())
    assert len(agent.model.calls) == 1
    assert await make().get_items() == []


@pytest.fixture
def wordy():
    """An agent whose answer has more events than a stream's queue holds."""
    with MockServer("word " * 6000) as server:
        yield Agent("A", model=OpenAIProvider(api_key="test", base_url=server.url).get_model("m"))


@pytest.mark.parametrize("how", ["break", "keep", "unread", "inside"])
async def test_an_abandoned_stream_frees_the_session(open_id, how, wordy):
    stream = Runner.run_streamed(wordy, "Go", session=open_id("s"))

    async def another():
        config = RunConfig(session_settings=SessionSettings(wait_seconds=60))
        await Runner.run(saying("Here"), "Hello?", session=open_id("s"), run_config=config)

    if how == "break":
        async for _ in stream.stream_events():
            break
    elif how == "unread":
        await asyncio.sleep(0)
    else:
        events = stream.stream_events()
        while (await anext(events)).type != "raw_response_event":
            pass
    await another()
    if how == "inside":
        assert [event async for event in events]
    stream.cancel()
    assert texts(await open_id("s").get_items(2)) == ["Hello?", "Here"]


async def test_a_nested_run_on_the_same_session(open_id):
    @function_tool
    async def ask_colleague() -> str:
        return (await Runner.run(saying("inner"), "Psst", session=open_id("s"))).final_output

    @function_tool
    def ask_in_a_thread() -> str:
        return Runner.run_sync(saying("threaded"), "Psst", session=memory).final_output

    memory = SQLiteSession("s")
    for tool, session in ((ask_colleague, open_id("s")), (ask_in_a_thread, memory)):
        agent = saying(f"{tool.name}()", "outer", tools=[tool])
        assert (await Runner.run(agent, "Hi", session=session)).final_output == "outer"
        items = await session.get_items()
        assert len(items) == 6 and repair(items) == items


async def test_run_sync_that_blocks_the_holder_is_refused_at_once():
    session, holding = SQLiteSession("s"), asyncio.Event()

    async def never(call):
        holding.set()
        await asyncio.Event().wait()

    stuck = Agent("A", model=ScriptedModel([ModelStep.respond(never)]))
    holder = asyncio.create_task(Runner.run(stuck, "Hi", session=session))
    await holding.wait()
    config = RunConfig(session_settings=SessionSettings(wait_seconds=5))
    with pytest.raises(SessionError, match="would never become free: run_sync"):
        Runner.run_sync(saying("Hi"), "Hi", session=session, run_config=config)
    holder.cancel()
    await asyncio.gather(holder, return_exceptions=True)


async def test_a_subclass_sees_its_methods_called_and_keeps_our_features():
    seen = []

    class Redacting(SQLiteSession):
        async def get_items(self, limit=None):
            seen.append("get")
            return await super().get_items(limit)

        async def add_items(self, items):
            for item in items:
                if item.get("role") == "user":
                    item["content"] = item["content"].replace("4242", "****")
                await super().add_items([item])

        async def pop_item(self):
            seen.append("pop")
            return await super().pop_item()

    session, agent = Redacting("s"), saying("log_contact()", "Noted", tools=[log_contact])
    await Runner.run(agent, "Card 4242", session=session)
    assert seen == ["get"]
    assert texts(agent.model.last_call.input)[0] == "Card 4242"
    conversation = Conversation(session)
    assert await conversation.last_agent() == "A"
    assert (await conversation.undo()).question == "Card ****"
    assert seen.count("pop") == 4
    assert await conversation.last_agent() is None
    audit = await conversation.audit()
    assert "4242" not in str([entry.item for entry in audit])
    assert [(entry.status, entry.agent) for entry in audit] == [("undone", "A")] * 4


async def test_a_session_that_asks_for_the_context_gets_it():
    class PerTenant:
        session_id = "s"

        def __init__(self):
            self.tenants = {"a": ListSession(), "b": ListSession()}

        async def get_items(self, limit=None, *, wrapper=None):
            return await self.tenants[wrapper.context].get_items(limit)

        async def add_items(self, items, *, wrapper=None):
            await self.tenants[wrapper.context].add_items(items)

        async def pop_item(self, *, wrapper=None): ...

        async def clear_session(self, *, wrapper=None): ...

    session = PerTenant()
    await Runner.run(saying("Hello"), "Hi", session=session, context="b")
    assert [texts(each.items) for each in session.tenants.values()] == [[], ["Hi", "Hello"]]


async def test_an_id_in_place_of_a_session():
    with pytest.raises(UserError, match=r"str is not a session.*SQLiteSession"):
        await Runner.run(saying("Hello"), "Hi", session="user-1")


async def test_an_undone_pause_is_known_even_if_its_message_was_said_before(make):
    passes = output_guardrail(lambda *_: GuardrailFunctionOutput(None, False))
    agent = saying("Sure?", "refund()", "Refunded", tools=[refund], output_guardrails=[passes])
    agent.tool_use_behavior = "stop_on_first_tool"  # so that only the message is stored
    await Runner.run(agent, "yes", session=make())
    state = (await Runner.run(agent, "yes", session=make())).to_state()
    await Conversation(make()).undo()
    state.approve(state.get_interruptions()[0])
    with pytest.raises(UserError, match="undone"):
        await Runner.run(agent, state, session=make())


async def test_a_call_rejected_in_ones_own_words_did_not_run(make):
    agent = saying("refund()", "Sorry", tools=[refund])
    state = (await Runner.run(agent, "Refund", session=make())).to_state()
    state.reject(state.get_interruptions()[0], rejection_message="Too late for that.")
    await Runner.run(agent, state, session=make())
    assert (await Conversation(make()).undo()).tools_run == []


async def test_a_summary_that_was_cut_short_is_not_kept(open_id, caplog):
    with MockServer(Answer("The user wa", cut_short=True)) as server:
        model = OpenAIProvider(api_key="test", base_url=server.url).get_model("m")
        config = RunConfig(session_settings=SessionSettings(max_turns=1, summary_model=model))
        agent = saying("a0", "a1", "a2")
        for text in ("q0", "q1", "q2"):
            result = await Runner.run(agent, text, session=open_id("s"), run_config=config)
    assert texts(result.input) == ["q1", "a1", "q2"]
    assert "cut short" in caplog.text
