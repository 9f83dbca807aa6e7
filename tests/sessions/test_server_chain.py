"""A session together with `auto_previous_response_id`."""

import random

import pytest

from batonpass import (
    Agent,
    Conversation,
    ModelSettings,
    MultiProvider,
    OpenAIProvider,
    RunConfig,
    Runner,
    SessionSettings,
    SQLiteSession,
    function_tool,
    handoff,
)
from batonpass.agent.handoff_filters import remove_all_tools
from batonpass.history.pairing import repair
from tests.support.conversations import ListSession, texts, user
from tests.support.mock_server import Answer, MockServer, error
from tests.support.wire_formats import render


class Provider(MockServer):
    """Keeps each response as the real one does, and notes all that its model was shown."""

    def __init__(self):
        super().__init__(default=self.respond)
        self.kept, self.shown, self.next_calls = {}, [], []

    def respond(self, request):
        previous = request.body.get("previous_response_id")
        if previous and previous not in self.kept:
            message = f"Previous response with id '{previous}' not found."
            return error(400, message, "previous_response_not_found", "previous_response_id")
        self.shown.append([*self.kept.get(previous, []), *request.body["input"]])
        number = len(self.requests)
        calls = [(self.next_calls.pop(0), {})] if self.next_calls else []
        answer = Answer("" if calls else f"a{number}", calls)
        if request.body.get("store") is not False:
            whole = type(request)(request.path, {}, {}, 0)
            self.kept[f"resp_{number}"] = [
                *self.shown[-1],
                *render(answer, whole, number)["output"],
            ]
        return answer

    def agent(self, name="A", **fields):
        model = OpenAIProvider(api_key="test", base_url=self.url).get_model("m")
        return Agent(name, model=model, **fields)

    @property
    def last(self):
        """The id that the last request continued, and what it carried."""
        return self.bodies[-1].get("previous_response_id"), texts(self.bodies[-1]["input"])


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@function_tool
def look_up() -> str:
    return "found"


async def say(agent, text, session, **options):
    return await Runner.run(agent, text, session=session, auto_previous_response_id=True, **options)


async def test_only_new_items_are_sent_and_our_copy_is_whole(make, provider):
    await say(provider.agent(), "q1", make())
    provider.next_calls = ["look_up"]
    await say(provider.agent(tools=[look_up]), "q2", make())
    assert provider.bodies[1]["input"] == [user("q2")]
    assert provider.last == ("resp_2", ["found"])
    await say(provider.agent(), "q3", make())
    assert provider.last == ("resp_3", ["q3"])
    assert texts(await make().get_items()) == [*texts(provider.shown[-1]), "a4"]


async def test_an_expired_id_starts_a_new_chain(make, provider):
    await say(provider.agent(), "q1", make())
    provider.kept.clear()
    await say(provider.agent(), "q2", make())
    assert provider.last == (None, ["q1", "a1", "q2"])
    await say(provider.agent(), "q3", make())
    assert provider.last == ("resp_3", ["q3"])


async def test_undo_goes_back_to_the_chain_before_the_turn(make, provider):
    await say(provider.agent(), "q1", make())
    await say(provider.agent(), "oops", make())
    await Conversation(make()).undo()
    await say(provider.agent(), "q2", make())
    assert provider.last == ("resp_1", ["q2"])


async def test_the_id_of_an_undone_response_is_not_honoured(make, provider):
    await say(provider.agent(), "q1", make())
    undone = await say(provider.agent(), "oops", make())
    await Conversation(make()).undo()
    stale = undone.last_response_id
    await Runner.run(provider.agent(), "q2", session=make(), previous_response_id=stale)
    assert texts(provider.shown[-1]) == ["q1", "a1", "q2"]


async def test_another_provider_gets_our_copy(open_id, provider):
    with Provider() as other:
        provider.next_calls = ["transfer_to_b"]
        await say(provider.agent(handoffs=[other.agent("B")]), "q1", open_id("s"))
        assert other.last == (None, ["q1", "transfer_to_b", '{"assistant": "B"}'])
        await say(provider.agent(), "q2", open_id("s"))
    assert texts(provider.shown[-1]) == texts(await open_id("s").get_items())[:-1]


async def test_a_model_that_cannot_chain_gets_our_copy(provider):
    session = SQLiteSession("s")
    await say(provider.agent(), "q1", session)
    with MockServer("chat answer") as chat:
        models = MultiProvider(
            openai_api_key="test", openai_base_url=chat.url, openai_use_responses=False
        )
        await say(Agent("C", model="m"), "q2", session, run_config=RunConfig(model_provider=models))
        assert texts(chat.bodies[0]["messages"]) == ["q1", "a1", "q2"]
    await say(provider.agent(), "q3", session)
    assert texts(provider.shown[-1]) == ["q1", "a1", "q2", "chat answer", "q3"]


async def test_with_store_false_no_id_is_ever_sent(provider):
    session, agent = SQLiteSession("s"), provider.agent(model_settings=ModelSettings(store=False))
    for text in ("q1", "q2"):
        await say(agent, text, session)
    assert [body.get("previous_response_id") for body in provider.bodies] == [None, None]
    assert provider.last == (None, ["q1", "a1", "q2"])


async def test_the_chain_holds_between_summaries(provider):
    settings = SessionSettings(max_turns=8, summary_model=provider.agent().model)
    session, chained = SQLiteSession("s", session_settings=settings), []
    for number in range(13):
        await say(provider.agent(), f"q{number}", session)
        chained.append(provider.last[0] is not None)
    assert [number for number in range(13) if not chained[number]] == [0, 9, 12]


async def test_any_other_session_starts_a_chain_in_each_run(provider):
    session = ListSession()
    for text in ("q1", "q2"):
        await say(provider.agent(), text, session)
    assert provider.last == (None, ["q1", "a1", "q2"])


async def test_whatever_happens_the_model_sees_what_it_would_without_the_chain(open_id, provider):
    choose = random.Random(4)
    filtered = handoff(provider.agent("B"), input_filter=remove_all_tools)
    agent = provider.agent(tools=[look_up], handoffs=[filtered])
    edits = {
        "pop": lambda session: session.pop_item(),
        "undo": lambda session: Conversation(session).undo(),
        "add": lambda session: session.add_items([user("added")]),
        "clear": lambda session: session.clear_session(),
    }
    for number in range(60):
        event = choose.choice([*edits, "expire", "window", "stream", *["nothing"] * 6])
        session = open_id("s")
        if event in edits:
            await edits[event](session)
        elif event == "expire":
            provider.kept.clear()
        settings = SessionSettings(max_turns=2 if event == "window" else None)
        stored = await session.get_items()
        expected = texts([*repair(stored[settings.window.start(stored) :]), user(f"q{number}")])
        provider.next_calls = choose.choice([[], [], ["look_up"], ["look_up", "transfer_to_b"]])
        hands_off, first = len(provider.next_calls) == 2, len(provider.shown)
        options = {"session": session, "auto_previous_response_id": True}
        options["run_config"] = RunConfig(session_settings=settings)
        if event == "stream":
            async for _ in Runner.run_streamed(agent, f"q{number}", **options).stream_events():
                pass
        else:
            await Runner.run(agent, f"q{number}", **options)
        assert texts(provider.shown[first]) == expected
        assert not hands_off or "look_up" not in texts(provider.shown[-1])
    assert sum("previous_response_id" in body for body in provider.bodies) > 30
