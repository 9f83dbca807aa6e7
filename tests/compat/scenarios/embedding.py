"""What applications do around a run: threads, defaults, subclasses, copies and serialisation."""

import asyncio
import contextvars
import copy
import dataclasses
import json
import pickle
import threading
import typing

from openai import AsyncOpenAI
from pydantic import BaseModel, TypeAdapter

import agents
from agents import (
    Agent,
    ModelResponse,
    ModelSettings,
    RunConfig,
    RunContextWrapper,
    RunItem,
    Runner,
    RunResult,
    StreamEvent,
    Tool,
    TResponseInputItem,
    Usage,
    function_tool,
)
from agents.testing import assistant_message
from tests.compat.lab import NO_SESSION, ONCE, a_while, scenario
from tests.compat.server import call

REQUEST = contextvars.ContextVar("request")


@scenario(ONCE, place=["thread", "running_loop"])
async def run_sync(lab, place):
    agent = lab.agent("A", "one", "two", hooks=None)
    agent.model = agents.OpenAIResponsesModel("a", AsyncOpenAI())

    def twice():
        return [Runner.run_sync(agent, "Q").final_output for _ in range(2)]

    with lab.noting_errors("run_sync"):
        lab.note("outputs", await asyncio.to_thread(twice) if place == "thread" else twice())


@scenario(NO_SESSION)
async def plain_function_as_a_tool(lab):
    @function_tool
    def f():
        lab.note("tool", REQUEST.get(), threading.current_thread() is threading.main_thread())
        REQUEST.set("changed")

    REQUEST.set("outer")
    await lab.run(lab.agent("A", call("f"), "done", tools=[f]))
    lab.note("after", REQUEST.get())


@scenario(["plain+session"])
async def two_runs_on_one_session(lab):
    working = asyncio.Event()

    async def slowly(_):
        working.set()
        await a_while(1000)

    slow = lab.agent("A", call("f"), "slow answer", tools=[lab.tool(does=slowly)], hooks=None)
    first = asyncio.create_task(Runner.run(slow, "slow", session=lab.session))
    await working.wait()
    await Runner.run(lab.agent("B", "quick answer", hooks=None), "quick", session=lab.session)
    await first
    lab.note("stored", await lab.session.get_items())


@scenario(NO_SESSION)
async def agent_subclass(lab):
    @dataclasses.dataclass
    class Expert(Agent):
        field: str = "law"

        async def get_system_prompt(self, run_context):
            return f"You know {self.field}."

        async def get_all_tools(self, run_context):
            return [*await super().get_all_tools(run_context), extra]

    extra = lab.tool("g")
    lab.agent("A", call("g"), "done")
    await lab.run(Expert("A", model="a", tools=[lab.tool()]).clone(field="tax"))


@scenario(NO_SESSION)
async def tool_is_copied_and_changed(lab):
    original = lab.tool()
    renamed, wrapped = dataclasses.replace(original, name="g"), copy.copy(original)
    inner = wrapped.on_invoke_tool

    async def around(context, arguments):
        return f"[{await inner(context, arguments)}]"

    wrapped.on_invoke_tool, wrapped.description = around, "Wrapped."
    await lab.run(lab.agent("A", call("g"), call("f"), "done", tools=[renamed, wrapped]))


@scenario(NO_SESSION)
async def tool_adds_a_tool_and_a_handoff(lab):
    def unlock(context):
        context.agent.tools.append(lab.tool("g"))
        context.agent.handoffs.append(lab.agent("B", "b"))

    replies = call("f"), call("g"), call("transfer_to_b")
    await lab.run(lab.agent("A", *replies, tools=[lab.tool(does=unlock)]))


@scenario(NO_SESSION, shared=["object", "wrapper"])
async def tool_runs_another_agent(lab, shared):
    async def delegate(context):
        given = context if shared == "wrapper" else context.context
        inner = await Runner.run(lab.agent("B", "b"), "task", context=given)
        return f"{inner.final_output} {inner.context_wrapper.context}"

    await lab.run(lab.agent("A", call("f"), "done", tools=[lab.tool(does=delegate)]), context="ctx")


@scenario(NO_SESSION)
async def hooks_edit_what_they_are_given(lab):
    async def redact(context, agent, response):
        response.output[0].content[0].text = "redacted"

    class Editor(agents.RunHooks):
        on_llm_end = staticmethod(redact)

        async def on_llm_start(self, context, agent, system_prompt, input_items):
            input_items.append({"role": "developer", "content": "added"})

    await lab.run(lab.agent("A", ["one", call("f")], "two", tools=[lab.tool()]), hooks=Editor())


@scenario(NO_SESSION)
async def callers_input_is_left_alone(lab):
    given = [{"role": "user", "content": "Q"}]
    result = await lab.run(lab.agent("A", call("f"), "done", tools=[lab.tool()]), given)
    given[0]["content"] = "changed later"
    lab.note("after", given, result.input)


@scenario(NO_SESSION)
async def config_as_a_dict(lab):
    await lab.run(lab.agent("A", "done"), run_config={"model_settings": {"top_p": 0.5}})


def _usage_as_json(usage):
    return TypeAdapter(Usage).dump_python(usage, mode="json")["input_tokens_details"][
        "cached_tokens"
    ]


class Stored(BaseModel):
    history: list[TResponseInputItem]


@scenario(
    ONCE,
    use={
        "str": lambda result: "done" in str(result),
        "repr": lambda result: repr(result).startswith("RunResult("),
        "json": lambda result: json.loads(json.dumps(result.to_input_list())),
        "validate": lambda result: len(Stored(history=result.to_input_list()).history),
        "pickle_usage": lambda result: pickle.loads(pickle.dumps(result.context_wrapper.usage)),
        "pickle_responses": lambda result: (
            pickle.loads(pickle.dumps(result.raw_responses))[0].output
        ),
        "usage_as_dict": lambda result: list(dataclasses.asdict(result.context_wrapper.usage)),
        "usage_as_json": lambda result: _usage_as_json(result.context_wrapper.usage),
        "details": lambda result: result.raw_responses[0].usage.output_tokens_details.model_dump(),
        "response_as_dict": lambda result: list(dataclasses.asdict(result.raw_responses[0]))[:5],
        "replace_item": lambda result: dataclasses.replace(result.new_items[1], output="new"),
        "copy": lambda result: copy.copy(result).last_agent,
        "deepcopy_items": lambda result: copy.deepcopy(result.new_items),
        "replace": lambda result: dataclasses.replace(result, final_output="new").last_agent,
        "usage": lambda result: result.usage,
    },
)
async def result_is_used(lab, use):
    result = await lab.run(lab.agent("A", call("f"), "done", tools=[lab.tool()], hooks=None))
    with lab.noting_errors("use"):
        lab.note("gives", use(result))


def _result_by_hand():
    items = [agents.MessageOutputItem(Agent("A"), assistant_message("t"))]
    responses = [ModelResponse([], Usage(), "r")]
    result = RunResult(
        "Q", items, responses, "t", [], [], [], [], RunContextWrapper(1), items[0].agent
    )
    return result.last_agent, result.last_response_id, result.to_input_list()


class Holder(BaseModel, arbitrary_types_allowed=True):
    settings: ModelSettings | None = None
    usage: Usage | None = None


@scenario(
    ONCE,
    use={
        "result_by_hand": _result_by_hand,
        "deepcopy_agent": lambda: copy.deepcopy(Agent("A", handoffs=[Agent("B")])).handoffs,
        "pickle_agent": lambda: pickle.loads(pickle.dumps(Agent("A"))),
        "replace_config": lambda: dataclasses.replace(RunConfig(), group_id="g").group_id,
        "settings_in_a_model": lambda: Holder(settings={"top_p": 1}).settings.top_p,
        "settings_as_json": lambda: json.loads(Holder(settings=ModelSettings()).model_dump_json()),
        "tool_union": lambda: agents.FunctionTool in typing.get_args(Tool),
        "is_a_tool": lambda: isinstance(agents.WebSearchTool(), Tool),
        "item_union": lambda: agents.ReasoningItem in typing.get_args(RunItem),
        "is_an_event": lambda: isinstance(agents.AgentUpdatedStreamEvent(Agent("A")), StreamEvent),
        "generics": lambda: len([agents.RunHooks[int], agents.Handoff[int], agents.RunState[int]]),
        "error_fields": lambda: (agents.UserError("m").message, str(agents.MaxTurnsExceeded("m"))),
    },
)
async def types_are_used(lab, use):
    with lab.noting_errors("use"):
        lab.note("gives", use())


@scenario(ONCE)
async def process_wide_defaults(lab):
    """Comes last, since there is no way to undo these."""
    agent = lab.agent("A", "one", "two", "three")
    agents.set_default_openai_key("sk-default", use_for_tracing=False)
    await lab.run(agent)
    agents.set_default_openai_client(AsyncOpenAI(api_key="sk-client"), use_for_tracing=False)
    await lab.run(agent)
    agents.set_default_openai_api("chat_completions")
    await lab.run(agent)
    lab.note("keys", [each["authorization"] for each in lab.script.headers])
