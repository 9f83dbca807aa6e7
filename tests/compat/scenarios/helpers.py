"""Declarations and helpers, which need no model."""

import dataclasses
import enum
from typing import Annotated, Literal

from pydantic import BaseModel, Field

import agents
from agents import (
    Agent,
    AgentOutputSchema,
    ItemHelpers,
    ModelSettings,
    RunConfig,
    RunContextWrapper,
    SQLiteSession,
    Usage,
    function_tool,
)
from agents.decorators import tool
from agents.extensions.handoff_prompt import (
    RECOMMENDED_PROMPT_PREFIX,
    prompt_with_handoff_instructions,
)
from agents.function_schema import function_schema
from agents.strict_schema import ensure_strict_json_schema
from agents.testing import assistant_message, function_call
from agents.tool_context import ToolContext
from tests.compat.lab import ONCE, scenario
from tests.compat.scenarios.turns import Answer, Point, Row


class Size(enum.Enum):
    SMALL = "s"


class Tree(BaseModel):
    children: list["Tree"]


def google(context: RunContextWrapper, a: int, b: str = "x", c: float | None = None):
    """Summary.

    More.

    Args:
        a: First,
            continued.
        b (str): Second.

    Returns:
        Nothing.
    """
    return a, b, c


def numpy(a: int):
    """Summary.

    Parameters
    ----------
    a : int
        First.
    """
    return a


def sphinx(a: int):
    """Summary.

    :param a: First.
    :return: Nothing.
    """
    return a


def described(a: Annotated[int, "First."], b: int = Field(1, gt=0, description="Second.")):
    return a, b


def rich(a: Size, b: Literal["x", "y"], c: list[Point], d: Row, e: Tree):
    return a, b, c, d, e


def untyped(a, *, b=1):
    return a, b


def variadic(a: int, *rest: int):
    return a, rest


def open_ended(a: dict[str, int]):
    return a


def late_context(a: int, context: RunContextWrapper):
    return a


_RICH = '{"a":"s","b":"x","c":[{"x":1}],"d":{"name":"n"},"e":{"children":[]}}'


@scenario(
    ONCE,
    case={
        "google": (google, '{"a":1}'),
        "numpy": (numpy, '{"a":1}'),
        "sphinx": (sphinx, '{"a":1}'),
        "described": (described, '{"a":1}'),
        "rich": (rich, _RICH),
        "untyped": (untyped, '{"a":[1]}'),
        "variadic": (variadic, '{"a":1,"rest":[2,3]}'),
        "open_ended": (open_ended, '{"a":{"k":1}}'),
        "late_context": (late_context, "{}"),
    },
    options={"default": {}, "loose": {"strict_mode": False, "use_docstring_info": False}},
)
async def tool_schema(lab, case, options):
    with lab.noting_errors("tool"):
        made = tool(case[0], **options)
        lab.note("tool", made.name, made.description, made.strict_json_schema, callable(made))
        lab.note("schema", made.params_json_schema)
        context = ToolContext(None, tool_name="f", tool_call_id="c", tool_arguments=case[1])
        lab.note("result", await made.on_invoke_tool(context, case[1]))


@scenario(ONCE)
async def schema_of_a_function(lab):
    schema = function_schema(google, name_override="n", description_override="d")
    lab.note(
        "schema", schema.name, schema.description, schema.takes_context, schema.params_json_schema
    )
    lab.note("arguments", schema.to_call_args(schema.params_pydantic_model(a=1)))


@scenario(
    ONCE,
    schema={
        "empty": {},
        "nested": {"type": "object", "properties": {"a": {"type": "object", "properties": {}}}},
        "open": {"type": "object", "additionalProperties": True},
        "null_default": {"type": "object", "properties": {"a": {"type": "null", "default": None}}},
        "one_of": {"type": "object", "properties": {"a": {"oneOf": [{"type": "string"}]}}},
        "all_of": {"type": "object", "properties": {"a": {"allOf": [{"type": "string"}]}}},
        "described_ref": {
            "$defs": {"A": {"type": "string"}},
            "type": "object",
            "properties": {"a": {"$ref": "#/$defs/A", "description": "d"}},
        },
    },
)
async def strict_schema(lab, schema):
    with lab.noting_errors("strict"):
        lab.note("strict", ensure_strict_json_schema(schema))


@scenario(ONCE, kind={"text": str, "model": Answer, "list": list[Point], "open": dict[str, int]})
async def output_schema(lab, kind):
    with lab.noting_errors("schema"):
        schema = AgentOutputSchema(kind)
        lab.note("about", schema.name(), schema.is_plain_text(), schema.is_strict_json_schema())
        lab.note("schema", schema.json_schema())


@scenario(
    ONCE,
    field=[each.name for each in dataclasses.fields(Agent)][:16],
)
async def agent_field_of_the_wrong_type(lab, field):
    with lab.noting_errors("Agent"):
        Agent(**{"name": "A", field: 1.5})


@scenario(ONCE)
async def agent_object(lab):
    context = RunContextWrapper(None)
    tools = [lab.tool(), lab.tool("g", is_enabled=False)]
    agent = Agent[int]("A", "about", tools, instructions="i", model_settings={"top_p": 1})
    clone = agent.clone(name="B")
    lab.note(
        "clone", clone.name, clone.tools is agent.tools, clone == agent, agent.clone() == agent
    )
    lab.note("parts", await agent.get_system_prompt(context), await agent.get_all_tools(context))
    lab.note("settings", agent.model_settings.top_p, Agent("C", model="x").model_settings)
    made = Agent("Some Agent-2").as_tool(None, None)
    lab.note("as tool", made.name, made.description, made.params_json_schema)
    way = agents.handoff(agent)
    lab.note("handoff", way.agent_name, way.input_json_schema, way.get_transfer_message(agent))
    lab.note("invoked", await way.on_invoke_handoff(context, ""))
    lab.note(
        "prefix", prompt_with_handoff_instructions("p").removeprefix(RECOMMENDED_PROMPT_PREFIX)
    )


@scenario(
    ONCE,
    make={
        "tool_timeout_zero": lambda: function_tool(_idle, timeout=0),
        "tool_timeout_sync": lambda: function_tool(numpy, timeout=1),
        "tool_timeout_behavior": lambda: function_tool(_idle, timeout=1, timeout_behavior="x"),
        "image_without_source": agents.ToolOutputImage,
        "settings_type": lambda: ModelSettings(temperature="hot"),
        "settings_unknown": lambda: Agent("A", model_settings={"nope": 1}),
        "collision_policy": lambda: RunConfig(tool_name_collision_policy="x"),
        "concurrency": lambda: agents.ToolExecutionConfig(0),
        "blocked_message": lambda: RunConfig(output_guardrail_blocked_message=""),
        "tool_context": lambda: ToolContext(None),
        "builder_schema": lambda: Agent("A").as_tool("t", "d", parameters=int),
    },
)
async def bad_arguments(lab, make):
    with lab.noting_errors("make"):
        make()


async def _idle():
    pass


@scenario(ONCE, hooks={"class": agents.RunHooks, "agent_hooks": agents.AgentHooks()})
async def wrong_hooks(lab, hooks):
    await lab.run(lab.agent("A", "done"), hooks=hooks)


@scenario(ONCE)
async def item_helpers(lab):
    message, called = assistant_message("t"), function_call("f", {"a": "中"}, call_id="c")
    for name in ("extract_last_content", "extract_last_text", "extract_text", "extract_refusal"):
        lab.note(name, getattr(ItemHelpers, name)(message), getattr(ItemHelpers, name)(called))
    lab.note("input", ItemHelpers.input_to_new_input_list("t"))
    lab.note("output", ItemHelpers.tool_call_output_item(called, {"a": 1}))
    lab.note("text", ItemHelpers.text_message_output(agents.MessageOutputItem(Agent("A"), message)))


@scenario(ONCE)
async def usage_and_settings(lab):
    total = Usage()
    total.add(Usage(requests=1, input_tokens=2, output_tokens=3, total_tokens=5))
    total.add(Usage(requests=2, input_tokens=1, total_tokens=1))
    lab.note("usage", total, total.request_usage_entries[0].total_tokens)
    settings = ModelSettings(temperature=0, reasoning={"effort": "low"}, extra_headers={"a": "b"})
    lab.note("json", settings.resolve(ModelSettings(top_p=1)).to_json_dict())
    lab.note("traceable", settings.to_traceable_dict(), settings.resolve(None) is settings)


@scenario(ONCE)
async def sqlite_session(lab):
    session = SQLiteSession("s")
    lab.note("empty", await session.get_items(), await session.pop_item())
    await session.add_items([{"role": "user", "content": text} for text in ("a", "中", "c")])
    lab.note("limits", [await session.get_items(limit) for limit in (0, 2, 9, -1)])
    lab.note("pop", await session.pop_item(), isinstance(session, agents.Session))
    await session.clear_session()
    lab.note("cleared", await session.get_items())
    session.close()
    with lab.noting_errors("closed"):
        await session.get_items()
