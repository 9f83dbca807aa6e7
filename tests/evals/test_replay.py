import sys
from contextlib import suppress
from pathlib import Path

import pytest

from batonpass import (
    Agent,
    GuardrailFunctionOutput,
    ModelSettings,
    RunConfig,
    Runner,
    SQLiteSession,
    ToolGuardrailFunctionOutput,
    ToolOutputImage,
    UserError,
    WebSearchTool,
    function_tool,
    input_guardrail,
    remove_all_tools,
    tool_input_guardrail,
    trace,
)
from batonpass.evals import replay
from batonpass.mcp import MCPServerStdio
from batonpass.testing import ScriptedModel, assistant_message, function_call

REFUND = "transfer_to_refunds refund"


async def replayed(shop, agent=None, **options):
    """Replays the last trace, and checks that doing so had no effect and asked no model."""
    before = len(shop.effects), len(shop.model.requests)
    result = await replay("last", agent or shop.triage, **options)
    assert (len(shop.effects), len(shop.model.requests)) == before
    return result


@pytest.mark.parametrize(
    "result", ["text", {"days": 2}, ToolOutputImage(image_url="data:image/png;base64,AA==")]
)
async def test_unchanged_code_makes_the_same_requests(shop, store, result):
    shop.refunds.tools = [shop.tool("refund", result), WebSearchTool()]
    await Runner.run(shop.triage, REFUND)
    found = await replayed(shop)
    assert (found.difference, found.requests, found.path) == (None, 3, ["Triage", "Refunds"])
    assert len(store.traces()) == 1


async def test_the_first_request_that_differs_is_a_diff(shop):
    shop.refunds.instructions = "Be kind.\nRefund at once."
    await Runner.run(shop.triage, REFUND)
    shop.refunds.instructions = "Be kind.\nAsk why first."
    shop.refunds.model_settings = ModelSettings(temperature=0.5)
    found = await replayed(shop)
    assert found.difference == "Request 2 by Refunds differs from the recording."
    assert [line for line in found.diff.splitlines()[2:] if line[0] in "+-"] == [
        "-instructions: Refund at once.",
        "+instructions: Ask why first.",
        "+settings.temperature: 0.5",
    ]


async def test_a_run_that_ends_sooner_or_later_differs(shop):
    await Runner.run(shop.triage, REFUND)
    shop.refunds.tool_use_behavior = "stop_on_first_tool"
    assert (await replayed(shop)).difference == "The run ends before request 3 by Refunds."
    await Runner.run(shop.triage, REFUND)
    assert (await replayed(shop)).difference is None
    shop.refunds.tool_use_behavior = "run_llm_again"
    assert "recording ends before" in (await replayed(shop)).difference


async def test_sessions_filters_and_several_runs_in_one_trace(shop):
    session = SQLiteSession("s")
    config = RunConfig(handoff_input_filter=remove_all_tools, resume_last_agent=True)
    with trace("Two turns"):
        for text in "transfer_to_orders", "track":
            await Runner.run(shop.triage, text, session=session, run_config=config)
    found = await replayed(shop, run_config=config)
    assert (found.difference, found.requests) == (None, 4)
    assert "Request 2" in (await replayed(shop)).difference


async def test_agents_in_tools_and_guardrails_are_replayed_too(shop):
    checker = shop.agent("Checker", tools=[shop.tool("ban")])

    @input_guardrail
    async def screen(ctx, agent, input):
        await Runner.run(checker, "ban")
        return GuardrailFunctionOutput(None, False)

    manager = shop.agent("Manager", tools=[shop.orders.as_tool()], input_guardrails=[screen])
    await Runner.run(manager, "orders track")
    found = await replayed(shop, manager)
    assert (found.difference, found.requests) == (None, 6)
    shop.orders.instructions = "Changed."
    assert "by Orders differs" in (await replayed(shop, manager)).difference


@pytest.mark.parametrize("ending", ["crash", "idiot", "max_turns", "paused", "resumed", "rejected"])
async def test_a_run_that_did_not_simply_finish_replays_as_it_went(shop, ending):
    shop.refunds.tools = [shop.tool("refund", needs_approval=ending != "max_turns")]
    with suppress(Exception):
        result = await Runner.run(
            shop.triage, f"{REFUND} {ending}", max_turns=2 + (ending != "max_turns")
        )
    if ending in ("resumed", "rejected"):
        state = result.to_state()
        (state.approve if ending == "resumed" else state.reject)(result.interruptions[0])
        await Runner.run(shop.triage, state)
    assert (await replayed(shop)).difference is None


async def test_a_guardrail_that_changed_its_mind_differs(shop):
    with suppress(Exception):
        await Runner.run(shop.triage, "idiot")
    guardrails, shop.triage.input_guardrails = shop.triage.input_guardrails, []
    assert "no_insults tripped then, and does not now" in (await replayed(shop)).difference
    await Runner.run(shop.triage, "idiot")
    shop.triage.input_guardrails = guardrails
    assert "no_insults trips now" in (await replayed(shop)).difference


async def test_tripwires_of_tools_and_of_nested_runs_replay_as_they_went(shop):
    manager = shop.agent("Manager", tools=[shop.triage.as_tool()])
    await Runner.run(manager, "triage idiot")
    assert (await replayed(shop, manager)).difference is None

    @tool_input_guardrail
    def never(data):
        return ToolGuardrailFunctionOutput.raise_exception()

    shop.orders.tools[0].tool_input_guardrails = [never]
    with suppress(Exception):
        await Runner.run(shop.orders, "track")
    assert (await replayed(shop, shop.orders)).difference is None


async def test_mcp_servers_stay_unconnected(shop):
    script = Path(__file__).parents[1] / "mcp" / "shop_server.py"
    command = {"command": sys.executable, "args": [str(script), "stdio"]}
    async with MCPServerStdio(command, client_session_timeout_seconds=120) as server:
        shop.orders.mcp_servers = [server]
        await Runner.run(shop.triage, "transfer_to_orders pid photo")
    found = await replayed(shop)
    assert (found.difference, found.requests) == (None, 4)


async def test_traces_that_cannot_be_replayed_say_why(shop):
    await Runner.run(shop.triage, "hi")
    with pytest.raises(UserError, match="begins with agent 'Triage', and these agents are: Orders"):
        await replay("last", shop.orders)
    await Runner.run(shop.triage, "hi", run_config=RunConfig(trace_include_sensitive_data=False))
    with pytest.raises(UserError, match="without its content"):
        await replay("last", shop.triage)


async def test_runs_that_share_a_call_id_get_their_own_results(shop):
    results = iter(["first", "second"])
    look = function_tool(lambda: next(results), name_override="look")
    script = [[function_call("look", {}, call_id="call_0")], [assistant_message("ok")]] * 2
    agent = Agent("A", tools=[look], model=ScriptedModel(script))
    with trace("Both"):
        await Runner.run(agent, "one")
        await Runner.run(agent, "two")
    assert (await replay("last", agent)).difference is None


async def test_a_result_that_a_filter_later_trims_is_replayed_whole(shop):
    def trim(data):
        *older, last = data.model_data.input
        data.model_data.input = [i | {"output": "…"} if "output" in i else i for i in older]
        data.model_data.input.append(last)
        return data.model_data

    agent = shop.agent("A", tools=[shop.tool("look"), shop.tool("pay")])
    config = RunConfig(call_model_input_filter=trim)
    await Runner.run(agent, "look pay", run_config=config)
    assert (await replay("last", agent, run_config=config)).difference is None
