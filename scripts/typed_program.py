"""A user's program, which check_install.py gives to mypy through both import names.

Under --strict an ignore that is not needed is an error, so the mistakes below must be caught.
"""

from dataclasses import dataclass
from typing import assert_type

from batonpass import (
    Agent,
    GuardrailFunctionOutput,
    ModelSettings,
    RunConfig,
    RunContextWrapper,
    Runner,
    RunResult,
    SQLiteSession,
    TResponseInputItem,
    function_tool,
    handoff,
    input_guardrail,
)


@dataclass
class Account:
    balance: int


@function_tool
async def get_balance(ctx: RunContextWrapper[Account], currency: str) -> str:
    assert_type(ctx.context.balance, int)
    return f"{ctx.context.balance} {currency}"


@input_guardrail
def not_empty(
    ctx: RunContextWrapper[Account], agent: Agent[Account], input: str | list[TResponseInputItem]
) -> GuardrailFunctionOutput:
    return GuardrailFunctionOutput(output_info=None, tripwire_triggered=not input)


billing = Agent[Account](name="Billing", tools=[get_balance])
triage = Agent[Account](
    name="Triage",
    handoffs=[billing, handoff(billing, tool_name_override="escalate")],
    input_guardrails=[not_empty],
    model_settings=ModelSettings(temperature=0),
)


async def answer(question: str) -> str:
    result = await Runner.run(
        triage, question, context=Account(3), session=SQLiteSession("a"), run_config=RunConfig()
    )
    assert_type(result, RunResult)
    assert_type(result.context_wrapper.usage.total_tokens, int)
    return result.final_output_as(str)


async def stream(question: str) -> None:
    async for event in Runner.run_streamed(triage, question, context=Account(3)).stream_events():
        if event.type == "agent_updated_stream_event":
            assert_type(event.new_agent.name, str)


async def mistakes() -> None:
    Agent(name=3)  # type: ignore[arg-type]
    await Runner.run(triage, "Hi", max_turns="many")  # type: ignore[arg-type]
