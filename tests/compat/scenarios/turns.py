"""One agent: input, instructions, limits, final output and error handlers."""

from dataclasses import dataclass

from pydantic import BaseModel
from typing_extensions import TypedDict

from agents import (
    AgentOutputSchema,
    AgentOutputSchemaBase,
    ItemHelpers,
    ModelBehaviorError,
    RunErrorHandlerResult,
)
from tests.compat import describe
from tests.compat.lab import NO_SESSION, ONCE, boom, scenario
from tests.compat.server import CutShort, Fail, call, message, refuse, say, think


class Answer(BaseModel):
    value: int
    note: str = "none"


@dataclass
class Point:
    x: int


class Row(TypedDict):
    name: str


class Shouted(AgentOutputSchemaBase):
    def is_plain_text(self):
        return False

    def name(self):
        return "Shouted"

    def json_schema(self):
        return {"type": "object"}

    def is_strict_json_schema(self):
        return False

    def validate_json(self, json_str):
        if json_str == "bad":
            raise ModelBehaviorError("bad")
        return json_str.upper()


@scenario(
    reply={
        "text": "你好 🙂 \0",
        "nothing": [],
        "empty_text": "",
        "two_messages": ["one", "two"],
        "two_parts": message(*say("a")["content"], *say("b")["content"]),
        "reasoning": [think(), "done"],
        "only_reasoning": [think()],
        "refusal": refuse("no"),
        "text_and_refusal": message(*say("a")["content"], *refuse("no")["content"]),
        "refusal_then_text": [refuse("no"), "yes"],
        "refusal_and_call": [refuse("no"), call("f")],
        "text_and_call": ["first", call("f")],
        "call_and_text": [call("f"), "after"],
        "commentary": [say("wait") | {"phase": "commentary"}],
        "unknown_item": [{"type": "novelty"}, "done"],
        "compaction": [{"type": "compaction", "encrypted_content": "x"}, "done"],
        "cut_short": CutShort("half"),
        "error": Fail(),
    }
)
async def reply(lab, reply):
    await lab.run(lab.agent("A", reply, "second", tools=[lab.tool()]))


@scenario(
    given={
        "empty_text": "",
        "empty_list": [],
        "roles": [{"role": "developer", "content": "d"}, {"role": "user", "content": "u"}],
        "image": [{"role": "user", "content": [{"type": "input_image", "image_url": "data:,"}]}],
        "repeated": [{"role": "user", "content": "u"}] * 2,
        "tool_history": [
            call("f", call_id="c"),
            {"type": "function_call_output", "call_id": "c", "output": "o"},
        ],
        "repeated_id": [say("old") | {"id": "m"}, say("new") | {"id": "m"}],
        "unanswered_call": [{"role": "user", "content": "u"}, call("f", call_id="c")],
        "orphan_output": [{"type": "function_call_output", "call_id": "c", "output": "o"}],
    }
)
async def input(lab, given):
    await lab.run(lab.agent("A", "done"), given)


@scenario()
async def conversation(lab):
    agent = lab.agent("A", [think(), call("f")], "one", "two", tools=[lab.tool()])
    first = await lab.run(agent)
    follow_up = [{"role": "user", "content": "more"}]
    await lab.run(agent, follow_up if lab.session else first.to_input_list() + follow_up)


async def _later(context, agent):
    return f"{agent.name} after {context.usage.requests}"


class _Callable:
    async def __call__(self, context, agent):
        return "object"


@scenario(
    NO_SESSION,
    given={
        "text": "Be brief.",
        "empty": "",
        "function": lambda context, agent: f"for {context.context}",
        "async": _later,
        "object": _Callable(),
        "none": lambda context, agent: None,
        "one_parameter": lambda context: "x",
        "raises": lambda context, agent: boom(),
    },
)
async def instructions(lab, given):
    with lab.noting_errors("Agent"):
        agent = lab.agent("A", call("f"), "done", instructions=given, tools=[lab.tool()])
        await lab.run(agent, context="ctx")


@scenario(
    NO_SESSION,
    given={
        "static": {"id": "p", "version": "1", "variables": {"a": "b"}},
        "only_id": {"id": "p"},
        "dynamic": lambda data: {"id": f"{data.agent.name}-{data.context.context}"},
        "not_a_prompt": lambda data: "p",
    },
)
async def prompt(lab, given):
    await lab.run(lab.agent("A", "done", prompt=given), context="ctx")


@scenario(limit=[0, 1, 2, None])
async def max_turns(lab, limit):
    await lab.run(lab.agent("A", call("f"), "done", tools=[lab.tool()]), max_turns=limit)


@scenario(ONCE)
async def default_max_turns(lab):
    await lab.run(lab.agent("A", *[call("f")] * 11, tools=[lab.tool()], hooks=None), hooks=None)


@scenario()
async def model_fails_after_a_tool(lab):
    await lab.run(lab.agent("A", call("f"), Fail(), tools=[lab.tool()]))


@scenario(cause=["max_turns", "unknown_tool", "tool", "refusal", "bad_output", "input", "output"])
async def run_data(lab, cause):
    replies = {"unknown_tool": call("h"), "tool": [call("f"), call("g")], "refusal": refuse("no")}
    agent = lab.agent(
        "A",
        call("f"),
        replies.get(cause, "text"),
        tools=[lab.tool(), lab.tool("g", boom, failure_error_function=None)],
        output_type=Answer if cause == "bad_output" else None,
        input_guardrails=[lab.guardrail("input", cause == "input", run_in_parallel=False)],
        output_guardrails=[lab.guardrail("output", cause == "output")],
    )
    error = await lab.run(agent, max_turns=1 if cause == "max_turns" else 9)
    for line in describe.partial_run(error.run_data) if error.run_data else ():
        lab.note(line)


@scenario(
    NO_SESSION,
    case={
        "model": (Answer, '{"value": 1}'),
        "dataclass": (Point, '{"x": 1}'),
        "typed_dict": (Row, '{"name": "n"}'),
        "list": (list[int], '{"response": [1]}'),
        "bool": (bool, '{"response": false}'),
        "optional": (int | None, '{"response": null}'),
        "str": (str, "text"),
        "loose": (AgentOutputSchema(dict[str, int], False), '{"response": {"a": 1}}'),
        "custom": (Shouted(), "text"),
        "custom_fails": (Shouted(), "bad"),
        "not_json": (Answer, "text"),
        "wrong_shape": (Answer, '{"value": "x"}'),
        "numeric_string": (Answer, '{"value": "1"}'),
        "unwrapped": (list[int], "[1]"),
        "no_message": (Answer, []),
        "empty_text": (Answer, ""),
        "refusal": (Answer, refuse("no")),
        "text_and_call": (Answer, ['{"value": 1}', call("f")]),
    },
)
async def output_type(lab, case):
    await lab.run(lab.agent("A", case[1], '{"value": 2}', output_type=case[0], tools=[lab.tool()]))


_FAILURES = {"max_turns": call("f"), "model_refusal": refuse("no"), "invalid_final_output": "text"}


@scenario(
    kind=list(_FAILURES),
    handle={
        "value": lambda: Answer(value=7),
        "fields": lambda: {"value": 7},
        "result": lambda: RunErrorHandlerResult(Answer(value=7), include_in_history=False),
        "result_dict": lambda: {"final_output": {"value": 7}},
        "invalid": lambda: "text",
        "none": lambda: None,
        "raises": boom,
    },
)
async def error_handler(lab, kind, handle):
    def handler(given):
        data = given.run_data
        lab.note("handler", given.error, given.context.usage, data.input, data.last_agent)
        lab.note("run", data.new_items, data.history, data.output, len(data.raw_responses))
        return handle()

    agent = lab.agent("A", _FAILURES[kind], output_type=Answer, tools=[lab.tool()])
    await lab.run(agent, max_turns=1, error_handlers={kind: handler})


@scenario(trips=[False, True], kind=["max_turns", "model_refusal"])
async def error_handler_text(lab, trips, kind):
    async def handler(_):
        return "sorry"

    checks = [lab.guardrail("output", trips)]
    agent = lab.agent("A", _FAILURES[kind], tools=[lab.tool()], output_guardrails=checks)
    await lab.run(agent, max_turns=1, error_handlers={kind: handler})


@scenario(
    hook=[
        f"{owner}.{name}"
        for owner in ("run", "agent")
        for name in ("start", "llm_start", "llm_end", "tool_start", "tool_end", "handoff", "end")
    ]
)
async def hook_raises(lab, hook):
    async def fail(*_):
        boom()

    lab.on_hook[hook] = fail
    b = lab.agent("B", "done")
    await lab.run(
        lab.agent("A", call("f"), call("transfer_to_b"), tools=[lab.tool()], handoffs=[b])
    )


@scenario(NO_SESSION, hook=["run.start", "run.llm_start", "run.llm_end", "run.tool_end"])
async def hook_changes_the_agent(lab, hook):
    async def change(context, agent, *_):
        agent.instructions, agent.tools = "changed", [lab.tool(), lab.tool("g")]

    lab.on_hook[hook] = change
    await lab.run(lab.agent("A", call("f"), "done", tools=[lab.tool()]))


@scenario(NO_SESSION)
async def result_accessors(lab):
    agent = lab.agent("A", ["a", call("f")], ["b", "c"], tools=[lab.tool()])
    result = await lab.run(agent)
    lab.note("text", ItemHelpers.text_message_outputs(result.new_items))
    lab.note("as", result.final_output_as(int), result.agent_tool_invocation, result.max_turns)
    with lab.noting_errors("as int"):
        result.final_output_as(int, raise_if_incorrect_type=True)
    lab.note("responses", [(each.request_id, each.usage) for each in result.raw_responses])
    lab.note("output", result.raw_responses[0].output, result.raw_responses[0].to_input_items())
    called, answered = result.new_items[1:3]
    lab.note("call", called.tool_name, called.call_id, called.description, called.tool_origin)
    lab.note("answer", answered.call_id, answered.tool_origin, answered.custom_data)
    lab.note("context", result.context_wrapper.turn_input, result.context_wrapper.tool_input)
    result.to_input_list()[0]["content"] = "changed"
    result.release_agents()
    with lab.noting_errors("after release"):
        lab.note("after release", result.last_agent, result.new_items[0].agent)
    lab.note("history", result.to_input_list())
