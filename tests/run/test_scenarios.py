"""Each scenario runs plain, streamed, and stopped after every turn then restored from JSON."""

import asyncio
from dataclasses import dataclass, field

import pytest
from pydantic import BaseModel

from batonpass import (
    Agent,
    AgentsException,
    GuardrailFunctionOutput,
    HostedMCPTool,
    ModelInputData,
    ModelSettings,
    RunConfig,
    RunContextWrapper,
    RunHooks,
    Runner,
    RunState,
    SQLiteSession,
    function_tool,
    handoff,
    input_guardrail,
    remove_all_tools,
)
from tests.support.runs import brief, call, input_check, output_check, script


@dataclass
class Desk:
    log: list[str] = field(default_factory=list)


class Ticket(BaseModel):
    priority: int


@function_tool
def note(ctx: RunContextWrapper[Desk], text: str) -> str:
    ctx.context.log.append(text)
    return f"noted {text}"


@function_tool(needs_approval=True)
def refund(ctx: RunContextWrapper[Desk]) -> str:
    ctx.context.log.append("refund")
    return "refunded"


@function_tool
async def slow() -> str:
    await asyncio.sleep(0.01)
    return "slow"


@function_tool
def broken() -> str:
    raise ValueError("the password is wrong")


@function_tool(timeout=0.01)
async def stuck() -> str:
    await asyncio.Event().wait()


TOOLS = [note, refund, slow, broken, stuck]
SCENARIOS = {}


def scenario(*steps, output=None, error=None, stored=None, sent=None, log=(), path=None):
    """Registers a function from the model to an agent, or to an agent and run options."""
    expected = {"output": output, "error": error, "log": list(log)}
    expected |= {
        k: v for k, v in {"stored": stored, "sent": sent, "path": path}.items() if v is not None
    }

    def register(build):
        SCENARIOS[build.__name__] = steps, build, expected

    return register


@scenario(
    [call("slow", "c1"), call("note", "c2", text="退款 🎉\0")],
    "done",
    output="done",
    log=["退款 🎉\0"],
    stored=[
        "user: Q",
        "call c1",
        "call c2",
        "c1 -> slow",
        "c2 -> noted 退款 🎉\0",
        "assistant: done",
    ],
)
def results_keep_the_order_of_the_calls(model):
    return Agent("A", model=model, tools=TOOLS)


@scenario(
    [call("broken", "c1"), call("stuck", "c2")],
    "sorry",
    output="sorry",
    sent=[
        "user: Q",
        "call c1",
        "call c2",
        "c1 -> An error occurred while running the tool.",
        "c2 -> Tool 'stuck' timed out after 0.01 seconds.",
    ],
)
def failures_and_timeouts_become_results(model):
    return Agent("A", model=model, tools=TOOLS)


@scenario(
    call("note", "c1", text="once"),
    call("note", "c1", text="once"),
    "done",
    output="done",
    log=["once"],
    stored=["user: Q", "call c1", "c1 -> noted once", "assistant: done"],
)
def a_repeated_call_runs_once(model):
    return Agent("A", model=model, tools=TOOLS)


@scenario(
    [call("note", "c1", text="x"), call("nope", "c2")],
    error="ModelBehaviorError",
    stored=["user: Q"],
)
def an_unknown_tool_stops_its_siblings(model):
    return Agent("A", model=model, tools=TOOLS)


@scenario(
    call("transfer_to_refunds", "h1", priority=2),
    call("transfer_to_triage", "h2"),
    "anything else?",
    output="anything else?",
    log=["priority 2"],
    path=["Triage", "Refunds", "Triage"],
)
def a_specialist_hands_back(model):
    triage = Agent("Triage", model=model)
    refunds = Agent("Refunds", model=model, handoffs=[triage])

    def record(ctx, ticket):
        ctx.context.log.append(f"priority {ticket.priority}")

    triage.handoffs.append(handoff(refunds, on_handoff=record, input_type=Ticket))
    return triage


@scenario(
    [call("transfer_to_b", "h1"), call("transfer_to_c", "h2"), call("note", "c1", text="x")],
    "from b",
    output="from b",
    log=["x", "None"],
    path=["A", "B"],
    sent=[
        "user: Q",
        "call h1",
        "call h2",
        "call c1",
        "c1 -> noted x",
        "h2 -> Multiple handoffs detected, ignoring this one.",
        'h1 -> {"assistant": "B"}',
    ],
)
def tools_run_first_and_the_first_handoff_wins(model):
    first = handoff(Agent("B", model=model), on_handoff=lambda c, _: c.context.log.append(str(_)))
    return Agent("A", model=model, tools=TOOLS, handoffs=[first, Agent("C", model=model)])


@scenario(
    call("note", "c1", text="x"),
    call("transfer_to_b", "h1"),
    "clean",
    output="clean",
    log=["x"],
    sent=["user: Q"],
    stored=["user: Q", "call c1", "c1 -> noted x", "assistant: clean"],
)
def a_filter_changes_what_the_next_agent_sees(model):
    filtered = handoff(Agent("B", model=model), input_filter=remove_all_tools)
    return Agent("A", model=model, tools=TOOLS, handoffs=[filtered])


@scenario(
    [call("note", "c1", text="x"), call("transfer_to_b", "h1")],
    "ok",
    output="ok",
    log=["x"],
    sent=["user: Q", "call h1", 'h1 -> {"assistant": "B"}'],
    stored=["user: Q", "call h1", 'h1 -> {"assistant": "B"}', "assistant: ok"],
)
def a_slicing_filter_leaves_no_orphan(model):
    sliced = handoff(
        Agent("B", model=model), input_filter=lambda d: d.clone(new_items=d.new_items[-3:])
    )
    return Agent("A", model=model, tools=TOOLS, handoffs=[sliced])


@scenario(call("note", "c1", text="x"), error="InputGuardrailTripwireTriggered", stored=[])
def nothing_happens_before_a_slow_guardrail_trips(model):
    return Agent("A", model=model, tools=TOOLS, input_guardrails=[input_check(True, delay=0.02)])


@scenario("harmless", "hello", output="hello", log=["judge"])
def a_guardrail_runs_another_agent_on_the_context(model):
    def instructions(ctx, agent):
        ctx.context.log.append("judge")
        return "Judge it."

    @input_guardrail(run_in_parallel=False)
    async def judged(ctx, agent, input):
        judge = Agent("Judge", model=model, instructions=instructions)
        verdict = await Runner.run(judge, input, context=ctx.context)
        return GuardrailFunctionOutput(None, verdict.final_output != "harmless")

    return Agent("A", model=model, input_guardrails=[judged])


@scenario(
    call("note", "c1", text="x"),
    "rude",
    error="OutputGuardrailTripwireTriggered",
    log=["x"],
    stored=["user: Q", "call c1", "c1 -> noted x"],
)
def a_blocked_answer_is_not_stored(model):
    return Agent("A", model=model, tools=TOOLS, output_guardrails=[output_check(True)])


@scenario(
    [call("note", "c1", text="x"), call("refund", "c2")],
    "done",
    output="done",
    log=["x", "refund"],
    stored=["user: Q", "call c1", "call c2", "c1 -> noted x", "c2 -> refunded", "assistant: done"],
)
def an_approved_call_is_stored_once(model):
    return Agent("A", model=model, tools=TOOLS, output_guardrails=[output_check(False)])


@scenario(
    [call("clerk", "c1", input="refund it"), call("note", "c2", text="x")],
    call("refund", "c1"),
    "card 4242",
    error="OutputGuardrailTripwireTriggered",
    log=["x", "refund"],
    stored=[
        "user: Q",
        "call c1",
        "call c2",
        "c2 -> Output withheld by an output guardrail.",
        "c1 -> Output withheld by an output guardrail.",
    ],
)
def a_nested_approval_beside_a_finished_sibling_then_a_blocked_tool_output(model):
    clerk = Agent("Clerk", model=model, tools=[refund])
    return Agent(
        "A",
        model=model,
        tools=[clerk.as_tool(), note],
        tool_use_behavior={"stop_at_tool_names": ["clerk"]},
        output_guardrails=[output_check(True)],
    )


@scenario(
    {"type": "mcp_approval_request", "id": "m1", "server_label": "s", "name": "x", "arguments": ""},
    "done",
    output="done",
    sent=["user: Q", "mcp_approval_request", "mcp_approval_response"],
)
def a_hosted_mcp_call_waits_for_approval(model):
    return Agent("A", model=model, tools=[HostedMCPTool({"type": "mcp", "server_label": "s"})])


@scenario(call("slow", "c1"), '```json\n{"priority": 1}\n```', output=Ticket(priority=1))
def typed_output(model):
    return Agent("A", model=model, tools=TOOLS, output_type=Ticket)


@scenario(
    "soon",
    '{"priority": 1}',
    output=Ticket(priority=1),
    stored=["user: Q", 'assistant: {"priority": 1}'],
)
def typed_output_is_corrected_once(model):
    return Agent("A", model=model, output_type=Ticket), {"run_config": RunConfig(output_retries=1)}


@scenario("soon", "later", error="ModelBehaviorError", stored=["user: Q"])
def corrections_run_out(model):
    return Agent("A", model=model, output_type=Ticket), {"run_config": RunConfig(output_retries=1)}


@scenario(call("slow", "c1"), error="MaxTurnsExceeded", stored=["user: Q", "call c1", "c1 -> slow"])
def turns_run_out(model):
    return Agent("A", model=model, tools=TOOLS), {"max_turns": 1}


@scenario(
    call("slow", "c1"),
    output="I give up",
    stored=["user: Q", "call c1", "c1 -> slow", "assistant: I give up"],
)
def a_handler_answers_when_turns_run_out(model):
    handlers = {"max_turns": lambda data: "I give up"}
    return Agent("A", model=model, tools=TOOLS), {"max_turns": 1, "error_handlers": handlers}


@scenario(call("slow", "c1"), "done", output="done", sent=["call c1", "c1 -> slow"])
def a_request_filter_leaves_the_history_alone(model):
    agent = Agent("A", model=model, tools=TOOLS, model_settings=ModelSettings(tool_choice="slow"))
    config = RunConfig(
        call_model_input_filter=lambda data: ModelInputData(data.model_data.input[-2:], None)
    )
    return agent, {"auto_previous_response_id": True, "run_config": config}


async def plain(agent, input, **options):
    return await Runner.run(agent, input, **options)


async def streamed(agent, input, **options):
    result = Runner.run_streamed(agent, input, **options)
    async for _ in result.stream_events():
        pass
    return result


async def one_turn(agent, input, **options):
    class StopAfterTurn(RunHooks):
        async def on_llm_end(self, context, agent, response):
            result.cancel("after_turn")

    result = Runner.run_streamed(agent, input, hooks=StopAfterTurn(), **options)
    async for _ in result.stream_events():
        pass
    return result


async def outcome(name, go):
    steps, build, _ = SCENARIOS[name]
    model, session, desk, input = script(*steps), SQLiteSession("s"), Desk(), "Q"
    built = build(model)
    agent, options = built if isinstance(built, tuple) else (built, {})
    seen = {"output": None, "error": None}
    try:
        while True:
            result = await go(agent, input, context=desk, session=session, **options)
            if result.final_output is not None:
                break
            input = result.to_state()
            if go is one_turn:
                input = await RunState.from_string(
                    agent, input.to_string(), context_deserializer=lambda saved: Desk(**saved)
                )
                desk = input.context
            for request in input.get_interruptions():
                input.approve(request)
        seen |= {
            "output": result.final_output,
            "path": result.path,
            "items": [(item.type, item.agent.name) for item in result.new_items],
            "conversation": result.to_input_list(),
            "usage": (result.usage, result.total_usage),
        }
    except AgentsException as error:
        seen["error"] = type(error).__name__
    model.assert_complete()
    return seen | {
        "log": desk.log,
        "stored": brief(await session.get_items()),
        "sent": brief(model.last_call.input),
        "requests": [
            (each.input, each.previous_response_id, each.model_settings) for each in model.calls
        ],
    }


@pytest.mark.parametrize("name", SCENARIOS)
async def test_scenario(name):
    expected = SCENARIOS[name][2]
    seen = await outcome(name, plain)
    assert {key: seen[key] for key in expected} == expected
    assert await outcome(name, streamed) == seen
    assert await outcome(name, one_turn) == seen
