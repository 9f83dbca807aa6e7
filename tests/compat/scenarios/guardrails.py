"""Input and output guardrails."""

import asyncio

from agents import GuardrailFunctionOutput, InputGuardrail, OutputGuardrail, Runner
from tests.compat.lab import NO_SESSION, a_while, boom, scenario
from tests.compat.server import STALL, Fail, call, think


async def fails():
    boom()


def after(ticks, trips):
    async def verdict():
        await a_while(ticks)
        return trips

    return verdict


@scenario(parallel=[True, False])
async def input_passes(lab, parallel):
    checks = [lab.guardrail("input", run_in_parallel=parallel)]
    agent = lab.agent("A", call("f"), "one", "two", tools=[lab.tool()], input_guardrails=checks)
    await lab.run(agent)
    await lab.run(agent, "again")


@scenario(trips={"trips": True, "raises": fails})
async def input_blocks_before_the_model(lab, trips):
    checks = [
        lab.guardrail("input", trips, run_in_parallel=False),
        lab.guardrail("input", name="p"),
    ]
    error = await lab.run(lab.agent("A", "unused", input_guardrails=checks))
    lab.note("carried", getattr(error, "guardrail_result", None))


@scenario(["plain", "plain+session"], trips={"trips": lambda: True, "raises": boom})
async def input_blocks_during_the_model_call(lab, trips):
    async def verdict():
        await asyncio.to_thread(lab.script.stalled.wait, 10)
        return trips()

    checks = [lab.guardrail("input", verdict), lab.guardrail("input", name="quick")]
    await lab.run(lab.agent("A", STALL, input_guardrails=checks))


@scenario(reply={"text": "done", "tool": call("f"), "error": Fail()}, trips=[True, False])
async def slow_input(lab, reply, trips):
    checks = [lab.guardrail("input", after(400, trips))]
    await lab.run(lab.agent("A", reply, "done", tools=[lab.tool()], input_guardrails=checks))


@scenario(on_handoff=[False, True], trips=[False, True])
async def input_of_a_later_agent(lab, on_handoff, trips):
    checks = [lab.guardrail("input", trips, "later", run_in_parallel=False)]
    b = lab.agent("B", call("f"), "b", tools=[lab.tool()], input_guardrails=checks)
    config = {"run_handoff_input_guardrails": on_handoff}
    config["input_guardrails"] = [lab.guardrail("input", name="run_wide")]
    await lab.run(lab.agent("A", call("transfer_to_b"), handoffs=[b]), config=config)


@scenario(NO_SESSION)
async def input_runs_another_agent(lab):
    judge = lab.agent("Judge", "fine", hooks=None)

    async def ask(context, agent, input):
        result = await Runner.run(judge, input, context=context.context)
        return GuardrailFunctionOutput(result.final_output, False)

    checks = [InputGuardrail(ask, run_in_parallel=False)]
    await lab.run(lab.agent("A", "done", input_guardrails=checks))


@scenario(
    trips={"passes": False, "trips": True, "raises": fails},
    ending={
        "message": ([think(), "secret"], "run_llm_again"),
        "tool": ([think(), "text", call("f"), call("g")], {"stop_at_tool_names": ["g"]}),
        "bare_tool": (call("g"), {"stop_at_tool_names": ["g"]}),
    },
)
async def output(lab, trips, ending):
    options = {
        "output_guardrails": [lab.guardrail("output", trips)],
        "tool_use_behavior": ending[1],
    }
    tools = [lab.tool(), lab.tool("g", "secret")]
    outcome = await lab.run(lab.agent("A", call("f"), ending[0], tools=tools, **options))
    if carried := getattr(outcome, "guardrail_result", None):
        lab.note("carried", carried.agent, carried.agent_output, carried.output)


@scenario(
    text={
        "text": "Blocked.",
        "function": lambda given: (
            f"{given.guardrail_name} {given.agent.name} {given.default_message}"
        ),
        "none": lambda given: None,
        "raises": boom,
    }
)
async def blocked_message(lab, text):
    options = {"output_guardrails": [lab.guardrail("output", True)], "tools": [lab.tool()]}
    agent = lab.agent("A", call("f"), tool_use_behavior="stop_on_first_tool", **options)
    await lab.run(agent, config={"output_guardrail_blocked_message": text})


@scenario(NO_SESSION)
async def output_of_the_last_agent_only(lab):
    def plain(context, agent, output):
        return GuardrailFunctionOutput(output, False)

    b = lab.agent("B", "b", output_guardrails=[OutputGuardrail(plain)])
    a = lab.agent("A", call("transfer_to_b"), handoffs=[b])
    a.output_guardrails.append(lab.guardrail("output", True, "first"))
    await lab.run(a, config={"output_guardrails": [lab.guardrail("output", name="run_wide")]})


@scenario(NO_SESSION, kind=["input", "output"])
async def first_to_trip_stops_the_others(lab, kind):
    options = {"run_in_parallel": False} if kind == "input" else {}
    verdicts = {"slow": after(60_000, False), "passes": False, "trips": after(50, True)}
    checks = [lab.guardrail(kind, trips, name, **options) for name, trips in verdicts.items()]
    await lab.run(lab.agent("A", "done", **{f"{kind}_guardrails": checks}))
