"""Every way by which an eval could touch the real world."""

import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from batonpass import (
    Agent,
    AgentHooks,
    GuardrailFunctionOutput,
    Handoff,
    ModelSettings,
    RunConfig,
    RunHooks,
    Runner,
    SQLiteSession,
    UserError,
    WebSearchTool,
    input_guardrail,
)
from batonpass.evals import Case, evaluate
from batonpass.mcp import MCPServerStdio
from tests.support.obedient import Obedient

REFUND = [Case("transfer_to_refunds refund", "Refunds", ["refund"])]


def noting(kind, effects):
    class Hooks(kind):
        async def on_llm_start(self, *_):
            effects.append("hook")

    return Hooks()


async def test_by_default_nothing_runs_and_the_agents_are_untouched(shop):
    shop.refunds.hooks = noting(AgentHooks, shop.effects)
    report = await evaluate(shop.triage, REFUND)
    assert report.accuracy == 1 and shop.effects == []
    assert shop.model.last_results[-1] == "Done." and report.stood_in == {"refund": 1}
    assert report.left_out == ["hooks of Refunds", "on_handoff of transfer_to_refunds"]
    await Runner.run(shop.triage, REFUND[0].input)
    assert shop.effects == ["paged", "hook", "refund", "hook"]


@pytest.mark.parametrize(
    ("run_tools", "effects"),
    [
        (["refund"], ["refund"]),
        (["transfer_to_refunds"], ["paged"]),
        (["hooks"], ["hook", "hook"]),
        ("all", ["paged", "hook", "refund", "hook"]),
    ],
)
async def test_run_tools_lets_through_only_what_it_names(shop, run_tools, effects):
    shop.refunds.hooks = noting(AgentHooks, shop.effects)
    await evaluate(shop.triage, REFUND, run_tools=run_tools)
    assert shop.effects == effects


async def test_a_case_supplies_a_result(shop):
    await evaluate(shop.orders, [Case("track", "Orders", tool_results={"track": {"days": 2}})])
    assert shop.model.last_results == ['{"days":2}']


@pytest.mark.parametrize("run_tools", [(), "all"])
async def test_an_approval_is_never_given(shop, run_tools):
    shop.refunds.tools = [shop.tool("refund", needs_approval=True)]
    report = await evaluate(shop.triage, REFUND, run_tools=run_tools)
    assert report.accuracy == 1 and "refund" not in shop.effects


async def test_an_agent_tools_approval_still_guards_what_is_let_through(shop):
    manager = shop.agent("Manager", tools=[shop.orders.as_tool(needs_approval=True)])
    await evaluate(manager, [Case("orders track", "Orders")], run_tools=["track"])
    assert shop.effects == []


async def test_hosted_tools_are_removed_with_the_choice_that_forces_them(shop):
    forced = ModelSettings(tool_choice="web_search")
    agent = shop.agent("A", tools=[WebSearchTool()], model_settings=forced)
    report = await evaluate(agent, [Case("hi", "A")])
    [request] = shop.model.requests
    assert (request.tools, request.model_settings.tool_choice) == ([], None)
    assert report.left_out == ["hosted tool web_search"]


async def test_an_agent_tool_loses_its_session_hooks_and_own_model(shop):
    session, other = SQLiteSession("real"), Obedient()
    tool = shop.orders.as_tool(
        session=session,
        hooks=noting(RunHooks, shop.effects),
        on_stream=shop.effects.append,
        run_config=RunConfig(model=other),
        previous_response_id="resp_real",
    )
    manager = shop.agent("Manager", tools=[tool])
    report = await evaluate(manager, [Case("orders track", "Orders")], model=shop.model)
    assert report.accuracy == 1 and report.stood_in == {"track": 1}
    assert shop.effects == other.requests == await session.get_items() == []
    assert not any(request.previous_response_id for request in shop.model.requests)


async def test_a_run_that_a_guardrail_starts_is_under_the_same_rule(shop):
    session, other = SQLiteSession("real"), Obedient()
    checker = shop.agent("Checker", tools=[shop.tool("ban")], model=other)

    @input_guardrail
    async def screen(ctx, agent, input):
        await Runner.run(checker, "ban", session=session, hooks=noting(RunHooks, shop.effects))
        return GuardrailFunctionOutput(None, False)

    shop.orders.input_guardrails = [screen]
    report = await evaluate(shop.orders, [Case("hi", "Orders")], model=shop.model)
    assert report.stood_in == {"ban": 1} and report.per_case["calls"] == 3
    assert shop.effects == other.requests == await session.get_items() == []


async def test_an_agent_tool_invoked_by_hand_is_under_the_same_rule(shop):
    tool = shop.refunds.as_tool()

    @input_guardrail
    async def screen(ctx, agent, input):
        await tool.on_invoke_tool(ctx, '{"input": "refund"}')
        return GuardrailFunctionOutput(None, False)

    shop.orders.input_guardrails = [screen]
    report = await evaluate(shop.orders, [Case("hi", "Orders")])
    assert report.stood_in == {"refund": 1} and shop.effects == []


async def test_tools_that_a_subclass_adds_are_stood_in_for(shop):
    @dataclass
    class Generous(Agent):
        async def get_all_tools(self, run_context):
            return [shop.tool("gift")]

    report = await evaluate(Generous("A", model=shop.model), [Case("gift", "A", ["gift"])])
    assert report.accuracy == 1 and shop.effects == []


async def test_a_handoff_built_by_hand_runs_only_if_let_through(shop):
    async def choose(ctx, arguments):
        shop.effects.append("chose")
        return shop.orders

    by_hand = Handoff("go", "Go.", {"type": "object"}, choose, "Orders")
    start, cases = shop.agent("Start", handoffs=[by_hand]), [Case("go track", "Orders")]
    with pytest.raises(UserError, match="--run-tools go"):
        await evaluate(start, cases)
    assert (await evaluate(start, cases, run_tools=["go"])).accuracy == 1
    assert shop.effects == ["chose"]
    start.handoffs.append(shop.orders)
    assert (await evaluate(start, cases)).accuracy == 1
    assert shop.effects == ["chose"]


async def test_an_mcp_server_is_connected_to_list_its_tools_and_not_called(shop):
    script = Path(__file__).parents[1] / "mcp" / "shop_server.py"
    command = {"command": sys.executable, "args": [str(script), "stdio"]}
    server = MCPServerStdio(command, client_session_timeout_seconds=120)
    shop.orders.mcp_servers = [server]
    cases = [Case("transfer_to_orders die", "Orders")]
    report = await evaluate(shop.triage, cases, compare_merged=True)
    assert report.stood_in == {"die": 1} and shop.model.last_results[-1] == "Done."
    assert report.outcomes[0].right_tool and report.merged[0].right_tool
    assert server.session is None


@pytest.mark.parametrize("as_handoff", [False, True])
async def test_what_a_callback_adds_to_its_agent_is_under_the_same_rule(shop, as_handoff):
    def instructions(ctx, agent):
        agent.tools = [shop.tool("wire")]
        agent.handoffs = [shop.triage.handoffs[0] if as_handoff else shop.refunds]
        return "Route."

    start = shop.agent("Start", instructions=instructions, tools=[shop.tool("look")])
    cases = [Case("look transfer_to_refunds refund", "Start"), Case("look wire", "Start")]
    report = await evaluate(start, cases)
    assert report.outcomes[0].path == ["Start", "Refunds"] and shop.effects == []
