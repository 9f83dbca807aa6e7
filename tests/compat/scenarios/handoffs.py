"""Handoffs: callbacks, arguments, filters and nested history."""

from pydantic import BaseModel

from agents import (
    Handoff,
    ModelSettings,
    handoff,
    reset_conversation_history_wrappers,
    set_conversation_history_wrappers,
)
from agents.extensions.handoff_filters import remove_all_tools
from tests.compat.lab import NO_SESSION, ONCE, boom, scenario
from tests.compat.server import call, think

TO_A, TO_B, TO_C = (call(f"transfer_to_{name}") for name in "abc")


class Reason(BaseModel):
    why: str


@scenario(
    reply={
        "alone": TO_B,
        "with_text": [think(), "passing you on", TO_B],
        "before_tool": [TO_B, call("f")],
        "two": [TO_B, TO_C],
        "twice": [TO_B, TO_B, call("f")],
        "same_id": [call("transfer_to_b", call_id="c")] * 2,
        "arguments": call("transfer_to_b", "not json"),
    }
)
async def basic(lab, reply):
    targets = [lab.agent("B", "b", handoff_description="Does b."), lab.agent("C", "c")]
    await lab.run(lab.agent("A", reply, tools=[lab.tool()], handoffs=targets))


@scenario(limit=[2, 3])
async def there_and_back(lab, limit):
    settings = ModelSettings(tool_choice="required")
    b = lab.agent("B", TO_A, model_settings=settings)
    a = lab.agent("A", TO_B, "done", handoffs=[b], model_settings=settings)
    b.handoffs.append(a)
    await lab.run(a, max_turns=limit)


@scenario(NO_SESSION)
async def to_itself(lab):
    a = lab.agent("A", TO_A, "done")
    a.handoffs.append(a)
    await lab.run(a)


@scenario(NO_SESSION)
async def beats_a_final_tool(lab):
    options = {"handoffs": [lab.agent("B", "b")], "tool_use_behavior": "stop_on_first_tool"}
    await lab.run(lab.agent("A", [call("f"), TO_B], tools=[lab.tool()], **options))


@scenario(
    arguments={"valid": {"why": "w"}, "invalid": {"why": 1}, "not_json": "{", "empty": ""},
    options={
        "default": {},
        "handler": {"failure_error_function": lambda context, error: type(error).__name__},
    },
)
async def input_type(lab, arguments, options):
    async def on_handoff(context, reason):
        lab.called("on_handoff", type(context), reason)

    way = handoff(lab.agent("B", "b"), "go", "Go.", on_handoff, Reason, **options)
    await lab.run(lab.agent("A", call("go", arguments), "stayed", handoffs=[way]))


@scenario(options={"default": {}, "handler": {"failure_error_function": lambda *_: "failed"}})
async def on_handoff_raises(lab, options):
    way = handoff(lab.agent("B", "b"), on_handoff=lambda context: boom(), **options)
    await lab.run(lab.agent("A", [call("f"), TO_B], "stayed", tools=[lab.tool()], handoffs=[way]))


@scenario(
    ONCE,
    options={
        "type_alone": {"input_type": Reason},
        "too_few": {"input_type": Reason, "on_handoff": lambda context: None},
        "too_many": {"on_handoff": lambda context, _: None},
        "no_parameters": {"on_handoff": lambda: None},
        "not_callable": {"input_type": Reason, "on_handoff": 1},
    },
)
async def misdeclared(lab, options):
    with lab.noting_errors("handoff"):
        lab.note("made", handoff(lab.agent("B"), **options).tool_name)


@scenario(NO_SESSION)
async def built_by_hand(lab):
    async def choose(context, arguments):
        lab.called("choose", arguments)
        return lab.agent("C", "c")

    way = Handoff("go", "Go.", {}, choose, "B")
    await lab.run(lab.agent("A", call("go"), handoffs=[way]))


@scenario(
    NO_SESSION,
    enabled={"false": False, "by_agent": lambda context, agent: agent.name == "A", "raises": boom},
)
async def is_enabled(lab, enabled):
    await lab.run(lab.agent("A", TO_B, handoffs=[handoff(lab.agent("B", "b"), is_enabled=enabled)]))


@scenario(
    ONCE,
    names={"punctuation": ["Re-fund Agent!"], "same": ["B b", "B_b"], "chinese": ["退款", "账单"]},
)
async def tool_names(lab, names):
    await lab.run(lab.agent("A", "done", handoffs=[lab.agent(name) for name in names]))


async def _add_note(data):
    return data.clone(input_history=({"role": "developer", "content": "note"},))


FILTERS = {
    "unchanged": lambda data: data,
    "remove_all_tools": remove_all_tools,
    "only_input": lambda data: data.clone(pre_handoff_items=(), new_items=()),
    "drop_earlier": lambda data: data.clone(pre_handoff_items=()),
    "text_history": lambda data: data.clone(input_history="summary"),
    "async": _add_note,
    "input_items": lambda data: data.clone(input_items=data.new_items[:1]),
    "last_three": lambda data: data.clone(new_items=data.new_items[-3:]),
    "wrong_type": lambda data: None,
    "raises": boom,
}


def _busy_pair(lab, **options):
    """A works, then hands off in a turn that also has text and a tool call. B works too."""
    b = lab.agent("B", call("f"), "b", "again", tools=[lab.tool()])
    replies = ["looking", call("f")], ["passing", call("f"), TO_B]
    return lab.agent("A", *replies, tools=[lab.tool()], handoffs=[handoff(b, **options)])


@scenario(change=FILTERS)
async def input_filter(lab, change):
    def look(data):
        lab.called("filter", data.input_history, data.input_items, data.run_context.usage)
        lab.note("filter", data.pre_handoff_items, data.new_items)
        return change(data)

    if lab.session:
        await lab.session.add_items([{"role": "user", "content": "earlier"}])
    await lab.run(_busy_pair(lab, input_filter=look))


@scenario(NO_SESSION, own={"own": FILTERS["only_input"], "inherited": None})
async def run_wide_filter(lab, own):
    await lab.run(
        _busy_pair(lab, input_filter=own), config={"handoff_input_filter": remove_all_tools}
    )


@scenario(first=["remove_all_tools", "input_items", "only_input"])
async def two_filters(lab, first):
    def look(data):
        lab.note("second", data.input_history, data.pre_handoff_items, data.new_items)
        return data

    b = lab.agent("B", ["on", TO_C], handoffs=[handoff(lab.agent("C", "c"), input_filter=look)])
    way = handoff(b, input_filter=FILTERS[first])
    await lab.run(lab.agent("A", ["x", call("f")], ["y", TO_B], tools=[lab.tool()], handoffs=[way]))


@scenario(
    case={
        "run_wide": ({}, {"nest_handoff_history": True}),
        "own": ({"nest_handoff_history": True}, {}),
        "opted_out": ({"nest_handoff_history": False}, {"nest_handoff_history": True}),
        "filter_wins": ({"input_filter": remove_all_tools}, {"nest_handoff_history": True}),
        "mapper": ({"nest_handoff_history": True}, {"handoff_history_mapper": lambda all: all[:2]}),
        "mapper_alone": ({}, {"handoff_history_mapper": boom}),
    }
)
async def nested_history(lab, case):
    result = await lab.run(_busy_pair(lab, **case[0]), config=case[1])
    await lab.run(result.last_agent, "more" if lab.session else result.to_input_list())


@scenario(NO_SESSION)
async def nested_twice(lab):
    b = lab.agent("B", ["on", TO_C], handoffs=[lab.agent("C", "c")])
    set_conversation_history_wrappers(start="<<<", end=">>>")
    given = [
        {"role": "user", "content": "两\n行"},
        {"role": "user", "name": "n", "content": "a: b"},
    ]
    await lab.run(lab.agent("A", TO_B, handoffs=[b]), given, {"nest_handoff_history": True})
    reset_conversation_history_wrappers()
