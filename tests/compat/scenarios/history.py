"""What the model is sent: sessions, server-held history and input filters."""

from agents import SessionSettings, SQLiteSession, handoff
from agents.extensions.handoff_filters import remove_all_tools
from agents.run import ModelInputData
from tests.compat.lab import NO_SESSION, ONCE, WITH_SESSION, boom, scenario
from tests.compat.scenarios.approvals import VIA, cautious
from tests.compat.server import Fail, call, think

NOTE = {"role": "developer", "content": "note"}
SERVER_STATE = {
    "previous": {"previous_response_id": "resp_0"},
    "auto": {"auto_previous_response_id": True},
    "conversation": {"conversation_id": "conv"},
}


class ListSession:
    """A session of the program's own, which fails in the method that `broken` names."""

    session_id = "own"

    def __init__(self, broken=None):
        self.items, self.broken = [], broken

    async def get_items(self, limit=None):
        if self.broken == "get_items":
            self.broken = None
            boom()
        return self.items[-limit:] if limit else list(self.items)

    async def add_items(self, items):
        if self.broken == "add_items":
            boom()
        self.items += items

    async def pop_item(self):
        return self.items.pop() if self.items else None

    async def clear_session(self):
        self.items.clear()


def worker(lab, *later):
    """Its first run stores: user, reasoning, call, output, reasoning, message."""
    return lab.agent("A", [think(), call("f")], [think(), "one"], *later, tools=[lab.tool()])


@scenario(NO_SESSION, broken=[None, "get_items", "add_items"])
async def own_session(lab, broken):
    lab.session = ListSession(broken)
    agent = worker(lab, "two")
    await lab.run(agent)
    if not broken:
        await lab.run(agent, "again")


@scenario(NO_SESSION)
async def session_that_takes_the_context(lab):
    class Aware(ListSession):
        async def get_items(self, limit=None, *, wrapper=None):
            seen.add(("get", wrapper and wrapper.context))
            return await super().get_items(limit)

        async def add_items(self, items, *, wrapper=None):
            seen.add(("add", wrapper and wrapper.context))
            await super().add_items(items)

        async def pop_item(self, *, wrapper=None):
            return await super().pop_item()

        async def clear_session(self, *, wrapper=None):
            await super().clear_session()

    seen = set()
    await lab.run(lab.agent("A", "done"), context="ctx", session=Aware())
    lab.note("seen", sorted(seen, key=str))


@scenario(ONCE, limit=range(8), where=["session", "run"])
async def limit(lab, limit, where):
    own = SessionSettings(limit if where == "session" else 1)
    lab.session = SQLiteSession("s", session_settings=own)
    agent = worker(lab, "two")
    await lab.run(agent)
    config = {"session_settings": SessionSettings(limit)} if where == "run" else {}
    await lab.run(agent, "again", config)


@scenario(["plain+session"], count=range(1, 8))
async def pop(lab, count):
    agent = worker(lab, "two")
    await lab.run(agent)
    lab.note("popped", [await lab.session.pop_item() for _ in range(count)])
    await lab.run(agent, "again")


async def _copies(history, new):
    return [dict(item) for item in history + new]


def _edit_in_place(history, new):
    history[0]["content"], new[0]["content"] = "old edited", "new edited"
    return history + new


@scenario(
    WITH_SESSION,
    merge={
        "recent": lambda history, new: history[-1:] + new,
        "reordered": lambda history, new: new + history,
        "added": lambda history, new: [NOTE, *history, *new],
        "without_new": lambda history, new: history,
        "rewritten": lambda history, new: [*history, {"role": "user", "content": "rewritten"}],
        "copies": _copies,
        "in_place": _edit_in_place,
        "not_a_list": lambda history, new: None,
        "raises": boom,
    },
    input={"text": "Q", "items": [{"role": "user", "content": "new"}]},
)
async def session_input_callback(lab, merge, input):
    agent = lab.agent("A", "one", "two")
    await lab.run(agent)
    await lab.run(agent, input, {"session_input_callback": merge})


@scenario(NO_SESSION)
async def session_input_callback_without_a_session(lab):
    await lab.run(lab.agent("A", "done"), config={"session_input_callback": boom})


def _redact_in_place(data):
    data.input[0]["content"] = "redacted"
    return data


@scenario(
    change={
        "instructions": lambda data: ModelInputData(data.input, "new"),
        "added": lambda data: ModelInputData([*data.input, NOTE], None),
        "replaced": lambda data: ModelInputData([NOTE, *data.input[1:]], None),
        "last": lambda data: ModelInputData(data.input[-1:], None),
        "in_place": _redact_in_place,
        "wrong_type": lambda data: data.input,
        "raises": boom,
    }
)
async def call_model_input_filter(lab, change):
    def look(given):
        lab.called("filter", given.agent, given.context, given.model_data)
        return change(given.model_data)

    agent = lab.agent("A", call("f"), "done", tools=[lab.tool()], instructions="old")
    await lab.run(agent, config={"call_model_input_filter": look}, context="ctx")


@scenario(policy=["omit", "preserve"])
async def reasoning_item_id_policy(lab, policy):
    agent, config = worker(lab, "two"), {"reasoning_item_id_policy": policy}
    first = await lab.run(agent, config=config)
    await lab.run(agent, "again" if lab.session else first.to_input_list(), config)


@scenario(options=SERVER_STATE)
async def server_state(lab, options):
    b = lab.agent("B", "b")
    replies = [think(), "text", call("f")], call("transfer_to_b")
    await lab.run(lab.agent("A", *replies, tools=[lab.tool()], handoffs=[b]), **options)


@scenario(NO_SESSION)
async def both_kinds_of_server_state(lab):
    await lab.run(lab.agent("A", "done"), conversation_id="conv", previous_response_id="resp_0")


@scenario(NO_SESSION, options=SERVER_STATE, via=VIA)
async def server_state_survives_a_pause(lab, options, via):
    agent = cautious(lab, call("g"), [call("f"), call("g")], call("g"), "done")
    await lab.resume(agent, await lab.run(agent, **options), via, True)


@scenario(
    NO_SESSION,
    options=SERVER_STATE,
    way={"filter": {"input_filter": remove_all_tools}, "nested": {"nest_handoff_history": True}},
)
async def server_state_and_rewritten_history(lab, options, way):
    handoffs = [handoff(lab.agent("B", "b"), **way)]
    await lab.run(lab.agent("A", call("transfer_to_b"), handoffs=handoffs), **options)


@scenario(NO_SESSION, options=SERVER_STATE)
async def server_state_and_input_filter(lab, options):
    def add_note(given):
        return ModelInputData([*given.model_data.input, NOTE], None)

    await lab.run(worker(lab), config={"call_model_input_filter": add_note}, **options)


@scenario(NO_SESSION, options=SERVER_STATE)
async def server_state_and_an_answer_to_an_earlier_call(lab, options):
    answer = {"type": "function_call_output", "call_id": "earlier", "output": "o"}
    await lab.run(lab.agent("A", "done"), [answer], **options)


@scenario(NO_SESSION, code=["previous_response_not_found", "conversation_locked"])
async def server_state_is_refused(lab, code):
    state = SERVER_STATE["conversation" if "conversation" in code else "previous"]
    await lab.run(lab.agent("A", Fail(400, code), "done"), **state)


@scenario(WITH_SESSION)
async def retried_after_a_failure(lab):
    agent = lab.agent("A", Fail(400), "done")
    await lab.run(agent)
    await lab.run(agent)
