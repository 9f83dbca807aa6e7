"""Agents as tools."""

from dataclasses import dataclass

from pydantic import BaseModel, Field

from agents import RunConfig, SQLiteSession
from tests.compat import describe
from tests.compat.lab import NO_SESSION, ONCE, boom, scenario
from tests.compat.scenarios.approvals import VIA, cautious
from tests.compat.server import Fail, call

ASK = call("b", {"input": "task"})


class Job(BaseModel):
    """Some work."""

    text: str = Field(description="What to do")
    count: int = 1


@dataclass
class Chore:
    text: str


def caller(lab, inner, *replies, **options):
    return lab.agent("A", *(replies or [ASK]), "done", tools=[inner.as_tool(None, None, **options)])


@scenario(
    replies={
        "text": ["b"],
        "tool": [call("f"), "b"],
        "empty": [""],
        "silent": [["x", call("f")], ""],
    }
)
async def basic(lab, replies):
    def look(context):
        lab.note("inner", context.context, context.usage, context.tool_input)
        return "ok"

    await lab.run(caller(lab, lab.agent("B", *replies, tools=[lab.tool(does=look)])), context="ctx")


@scenario(NO_SESSION)
async def typed_output(lab):
    await lab.run(caller(lab, lab.agent("B", '{"text": "t"}', output_type=Job)))


@scenario(NO_SESSION, extract={"works": lambda: "extracted", "raises": boom})
async def output_extractor(lab, extract):
    async def extractor(result):
        lab.note("given", type(result), result.final_output, result.agent_tool_invocation)
        lab.note("context", type(result.context_wrapper), result.context_wrapper.usage)
        return extract()

    await lab.run(caller(lab, lab.agent("B", "b"), custom_output_extractor=extractor))


@scenario(
    NO_SESSION,
    cause=["model", "max_turns", "guardrail"],
    options={"default": {}, "no_handler": {"failure_error_function": None}},
)
async def inner_failure(lab, cause, options):
    inner = lab.agent("B", Fail() if cause == "model" else call("f"), tools=[lab.tool()])
    if cause == "guardrail":
        inner.input_guardrails.append(lab.guardrail("input", True, run_in_parallel=False))
    await lab.run(caller(lab, inner, max_turns=1, **options))


@scenario(NO_SESSION, own={"inherited": None, "own": RunConfig(model_settings={"top_p": 0.5})})
async def run_config(lab, own):
    config = {"model_settings": {"temperature": 0.5}, "workflow_name": "outer"}
    config["output_guardrails"] = [lab.guardrail("output")]
    await lab.run(caller(lab, lab.agent("B", "b"), run_config=own), config=config)


@scenario(NO_SESSION, option=["hooks", "session", "previous_response_id", "conversation_id"])
async def run_options(lab, option):
    value = {"hooks": lab.run_hooks(), "session": SQLiteSession("inner")}.get(option, "id")
    await lab.run(caller(lab, lab.agent("B", "one", "two"), ASK, ASK, **{option: value}))


@scenario(NO_SESSION, then={"works": lambda: None, "raises": boom})
async def on_stream(lab, then):
    def listen(given):
        lab.note(describe.stream_event(given["event"]), given["agent"], given["tool_call"])
        then()

    inner = lab.agent("B", call("transfer_to_c"), handoffs=[lab.agent("C", "c")])
    await lab.run(caller(lab, inner, on_stream=listen))


@scenario(
    ONCE,
    options={
        "model": {"parameters": Job},
        "dataclass": {"parameters": Chore},
        "schema": {"parameters": Job, "include_input_schema": True},
        "builder": {"parameters": Job, "input_builder": lambda given: str(given["params"])},
        "items": {"parameters": Job, "input_builder": lambda _: [{"role": "user", "content": "i"}]},
        "missing_input": {},
    },
)
async def parameters(lab, options):
    inner = lab.agent("B", call("f"), "b", tools=[lab.tool(does=lambda c: repr(c.tool_input))])
    await lab.run(caller(lab, inner, call("b", {"text": "t"}), **options))


@scenario(via=VIA, verdict=[True, False])
async def needs_approval(lab, via, verdict):
    agent = caller(lab, lab.agent("B", "b"), needs_approval=True)
    await lab.resume(agent, await lab.run(agent), via, verdict)


@scenario(via=VIA, verdict=[True, False, None])
async def inner_approval(lab, via, verdict):
    inner = cautious(lab, call("f"), "b", name="B")
    agent = caller(lab, inner, [ASK, call("g")])
    agent.tools.append(lab.tool("g"))
    inner.hooks = None  # its callbacks would race with those of `g`
    await lab.resume(agent, await lab.run(agent), via, verdict)


@scenario(NO_SESSION, via=VIA)
async def approval_at_every_level(lab, via):
    inner = cautious(lab, call("f"), "c", name="C")
    middle = lab.agent("B", call("c", {"input": "i"}), "b", tools=[inner.as_tool("c", "d")])
    agent = caller(lab, middle, needs_approval=True)
    paused = await lab.resume(agent, await lab.run(agent), via, True)
    await lab.resume(agent, paused, via, True)


@scenario(NO_SESSION, via=VIA, always=[False, True])
async def inner_pauses_twice(lab, via, always):
    inner = cautious(lab, call("f"), call("f"), "b", call("f"), "b", name="B")
    agent = caller(lab, inner, ASK, ASK)
    state = await lab.state(agent, await lab.run(agent), via)
    state.approve(state.get_interruptions()[0], always_approve=always)
    result = await lab.run(agent, state)
    while result.interruptions:
        result = await lab.resume(agent, result, via, True)


@scenario(NO_SESSION, via=VIA)
async def same_call_id_inside_and_out(lab, via):
    inner = cautious(lab, call("f", call_id="c"), "b", name="B", does="inner", hooks=None)
    agent = cautious(lab, [call("f", call_id="c"), ASK], "done", does="outer")
    agent.tools.append(inner.as_tool("b", "d"))
    with lab.noting_errors("decide"):
        await lab.resume(agent, await lab.run(agent), via, False, True)


@scenario(via=VIA)
async def paused_final_tool_is_withheld(lab, via):
    agent = caller(lab, cautious(lab, call("f"), "secret", name="B", hooks=None), [ASK, call("g")])
    agent.tools.append(lab.tool("g"))
    agent.tool_use_behavior = {"stop_at_tool_names": ["b"]}
    agent.output_guardrails.append(lab.guardrail("output", True))
    await lab.resume(agent, await lab.run(agent), via, True)
