"""The program behind `samples/conversation-*`: a paused run with other messages around it.

python -m tests.durable.sample_desk tests/durable/samples/conversation-N
"""

import asyncio
import sys
from pathlib import Path

from batonpass import (
    Agent,
    GuardrailFunctionOutput,
    ModelInputData,
    RunConfig,
    RunContextWrapper,
    Runner,
    RunStore,
    SQLiteSession,
    function_tool,
    handoff,
    input_guardrail,
)
from tests.support.stateless import Stateless, call, say

QUESTION = "我要退款 30"


@function_tool(needs_approval=True)
def refund(ctx: RunContextWrapper, amount: int) -> str:
    ctx.context["refunds"].append(amount)
    return f"退款 {amount}"


@function_tool
def log() -> dict:
    return {"logged": True}


@input_guardrail
def polite(ctx, agent, input):
    return GuardrailFunctionOutput({"rude": False}, False)


class Refunding(Stateless):
    async def respond(self, request):
        response = await super().respond(request)
        if request.input[-1].get("call_id") == "refund":
            response.output = [say(request.input[-1]["output"])]
        return response


class Greeting(Stateless):
    async def respond(self, request):
        response = await super().respond(request)
        if "Hello" in str(request.input[-1]):
            response.output = [say("Hi.")]
        return response


def desk():
    refunds = Agent("Refunds", model=Refunding([call("refund", amount=30)]), tools=[refund])
    model = Greeting([call("log")], [call("transfer_to_refunds")])
    to_refunds = handoff(refunds, input_filter=lambda data: data)
    return Agent(
        "Triage", model=model, tools=[log], handoffs=[to_refunds], input_guardrails=[polite]
    )


def add_policy(data):
    policy = {"role": "system", "content": "Refunds take two days."}
    return ModelInputData([policy, *data.model_data.input], None)


def options(path):
    config = RunConfig(
        session_input_callback=lambda history, new: history + new,
        call_model_input_filter=add_policy,
        tracing_disabled=True,
    )
    return {"session": SQLiteSession("s", path), "context": {"refunds": []}, "run_config": config}


async def write(stem):
    given = options(path := f"{stem}.db")
    with RunStore(path) as store:
        await Runner.run(desk(), "Hello", run_id="earlier", store=store, **given)
        paused = await Runner.run(desk(), QUESTION, run_id="paused", store=store, **given)
        await Runner.run(desk(), "Hello again", run_id="later", store=store, **given)
    given["session"].close()
    Path(f"{stem}.json").write_text(paused.to_state().to_string() + "\n", "utf-8")


if __name__ == "__main__":
    asyncio.run(write(sys.argv[1]))
