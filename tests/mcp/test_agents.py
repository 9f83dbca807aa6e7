import json

import pytest
from mcp import types

from batonpass import Agent, RunContextWrapper, Runner, UserError, function_tool
from batonpass.mcp import MCPServer, MCPUtil, create_static_tool_filter
from batonpass.testing import ScriptedModel, assistant_message, function_call
from batonpass.tracing import TracingProcessor, add_trace_processor, remove_trace_processor


def agent_calling(server, tool, arguments, **mcp_config):
    steps = [[function_call(tool, arguments, call_id="c1")], [assistant_message("ok")]]
    return Agent("a", model=ScriptedModel(steps), mcp_servers=[server], mcp_config=mcp_config)


async def output_of(server, tool, arguments, **mcp_config):
    agent = agent_calling(server, tool, arguments, **mcp_config)
    await Runner.run(agent, "go")
    return agent.model.last_call.input[-1]["output"]


async def offered(*servers, tools=(), context=None, **mcp_config):
    agent = Agent("a", tools=list(tools), mcp_servers=list(servers), mcp_config=mcp_config)
    return {tool.name: tool for tool in await agent.get_mcp_tools(RunContextWrapper(context))}


def text(value):
    return [{"type": "input_text", "text": value}]


async def test_what_the_model_reads(shop):
    async with shop() as server:
        assert await output_of(server, "echo", {"text": "茶", "times": None}) == text("茶")
        image = [{"type": "input_image", "image_url": "data:image/png;base64,cG5n"}]
        assert await output_of(server, "photo", "") == image
        assert "out of stock" in str(await output_of(server, "refuse", {}))
        assert "text" in (await output_of(server, "echo", {}))[0]["text"]
        assert "not valid JSON" in await output_of(server, "echo", "{")


async def test_a_tool_with_an_illegal_name_gives_structured_content(shop):
    async with shop(use_structured_content=True) as server:
        [name] = [name for name in await offered(server) if name.startswith("orders_find_")]
        assert json.loads(await output_of(server, name, {"id": "A1"})) == {"id": "A1", "total": 9.5}


async def test_meta_goes_out_and_custom_data_comes_back(shop):
    async with shop(
        tool_meta_resolver=lambda call: {"tenant": call.run_context.context},
        custom_data_extractor=lambda call: {"kept": call.structured_content["result"]},
    ) as server:
        result = await Runner.run(agent_calling(server, "caller", {}), "go", context="t1")
    assert result.new_items[1].custom_data == {"kept": "None t1"}


async def test_the_servers_failure_handler_comes_before_the_agents(old):
    old.faults["tools/call"] = [500] * 3
    by_agent = {"failure_error_function": lambda ctx, error: "agent"}
    async with old.client() as plain, old.client(failure_error_function=lambda *_: "own") as own:
        assert await output_of(plain, "first", {}) == "An error occurred while running the tool."
        assert await output_of(plain, "first", {}, **by_agent) == "agent"
        assert await output_of(own, "first", {}, **by_agent) == "own"


@pytest.mark.parametrize(
    ("setting", "config", "pauses"),
    [
        ("always", {}, True),
        ("never", {}, False),
        ({"first": "always"}, {}, True),
        ({"second": True}, {}, False),
        ({"always": {"tool_names": ["first"]}, "never": {}}, {}, True),
        (lambda ctx, agent, tool: (agent.name, tool.name) == ("a", "first"), {}, True),
        ("never", {"tool_needs_approval": lambda ctx, server, tool: server.session_id}, True),
        ("always", {"tool_needs_approval": lambda ctx, server, tool: False}, True),
    ],
)
async def test_a_call_waits_for_approval(old, setting, config, pauses):
    async with old.client(require_approval=setting) as server:
        agent = agent_calling(server, "first", {}, **config)
        result = await Runner.run(agent, "go")
        assert len(result.interruptions) == pauses
        if pauses:
            assert old.requests["tools/call"] == 0
            state = result.to_state()
            state.approve(result.interruptions[0])
            result = await Runner.run(agent, state)
    assert (result.final_output, old.requests["tools/call"]) == ("ok", 1)


@pytest.mark.parametrize(
    "setting",
    [
        "Always",
        {"first": "yes"},
        {"always": ["first"]},
        {"always": {"tool_names": "first"}},
        {"always": {"tools": ["first"]}},
        {"allways": {"tool_names": ["first"]}},
        {"always": {"tool_names": ["first"]}, "never": {"tool_names": ["first"]}},
    ],
)
async def test_a_misspelt_approval_setting_is_refused(old, setting):
    with pytest.raises(UserError, match="require_approval"):
        old.client(require_approval=setting)


async def test_filters_by_name_and_by_run(old):
    async def by_role(context, tool):
        return tool.name == "first" or context.run_context.context["admin"]

    by_name = create_static_tool_filter(["first", "second"], ["first"])
    async with old.client(tool_filter=by_name) as server:
        assert list(await offered(server)) == ["second"]
    async with old.client(tool_filter=by_role, cache_tools_list=True) as server:
        assert list(await offered(server, context={"admin": False})) == ["first"]
        assert list(await offered(server, context={"admin": True})) == ["first", "second"]
        assert list(await offered(server, context={})) == ["first"]  # the filter raises


async def test_equal_names_are_refused_or_set_apart(old):
    old.pages = [["a.b", "a_b"]]
    local = function_tool(lambda: 1, name_override="mcp_two__a_b")
    servers = [old.client(name=name) for name in ("one", "one", "two", "仓库")]
    async with servers[0], servers[1], servers[2], servers[3]:
        with pytest.raises(UserError, match="include_server_in_tool_names"):
            await offered(*servers)
        tools = await offered(*servers, tools=[local], include_server_in_tool_names=True)
        arguments = servers, False, RunContextWrapper(None), Agent("a")
        by_hand = await MCPUtil.get_all_function_tools(*arguments, None, True)
        with pytest.raises(UserError, match="include_server_in_tool_names"):
            await MCPUtil.get_all_function_tools(*arguments)
    assert len(tools) == len(by_hand) == 8
    assert "mcp_one__a_b" in tools
    assert local.name not in tools


class Canned(MCPServer):
    """A subclass as programs write them: no super().__init__, and no `meta`."""

    name = "canned"
    connect = cleanup = list_prompts = get_prompt = None

    def __init__(self, schema):
        self.schema = schema

    async def list_tools(self, run_context=None, agent=None):
        return [types.Tool(name="t", input_schema=self.schema)]

    async def call_tool(self, tool_name, arguments):
        return types.CallToolResult(content=[], structured_content=arguments)


@pytest.mark.parametrize(
    ("part", "strict"),
    [
        ({"type": "string"}, True),
        ({"type": "object"}, False),
        ({"type": "object", "additionalProperties": True}, False),
        ({"$ref": "#/nowhere", "title": "T"}, False),
        ({"anyOf": 5, "type": 5}, True),
        (True, False),
    ],
)
async def test_a_schema_is_made_strict_only_if_it_keeps_its_meaning(part, strict):
    server = Canned({"type": "object", "properties": {"p": part}})
    tools = await offered(server, convert_schemas_to_strict=True)
    assert tools["t"].strict_json_schema is strict
    assert "required" not in server.schema
    assert await output_of(server, "t", {"p": "茶", "q": None}) == '{"p": "茶", "q": null}'


async def test_listings_and_calls_are_traced(old):
    spans = []

    class Collector(TracingProcessor):
        on_trace_start = on_trace_end = on_span_start = shutdown = force_flush = lambda *_: None

        def on_span_end(self, span):
            spans.append(span.span_data.export())

    add_trace_processor(collector := Collector())
    try:
        async with old.client(name="old") as server:
            await output_of(server, "first", {})
    finally:
        remove_trace_processor(collector)
    assert {"type": "mcp_tools", "server": "old", "result": ["first", "second"]} in spans
    assert [span["mcp_data"] for span in spans if "mcp_data" in span] == [{"server": "old"}]


@pytest.mark.parametrize(
    "tool_filter",
    [{"blocked_tools": ["first"]}, {"allowed_tool_names": "first_and_last"}, ["first"]],
)
async def test_a_misspelt_filter_offers_nothing(old, tool_filter):
    async with old.client(tool_filter=tool_filter) as server:
        with pytest.raises(UserError, match="tool_filter must be"):
            await server.list_tools()
