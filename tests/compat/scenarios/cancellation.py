"""Stopping a run at each stage, and the life of a streamed result."""

import asyncio

from agents import Runner, handoff
from tests.compat.lab import STREAMED, a_while, scenario
from tests.compat.scenarios.approvals import cautious
from tests.compat.server import STALL, Fail, call

STAGES = ["input_guardrail", "run.start", "model", "run.llm_end", "tool", "sibling", "run.tool_end"]
STAGES += ["inner_agent", "on_handoff", "run.end", "output_guardrail"]


def stuck_at(lab, stage):
    """An agent that stops for ever at `stage`, and an awaitable for when it has."""
    reached = asyncio.Event()

    async def gate(name):
        if name == stage:
            reached.set()
            try:
                await asyncio.Event().wait()
            finally:
                lab.note("unwound")
        return False

    lab.on_hook[stage] = lambda *_: gate(stage)
    check = lab.guardrail("output", lambda: gate("output_guardrail"))
    b = lab.agent("B", "b", output_guardrails=[check])
    inner = lab.agent("C", call("h"), "c", tools=[lab.tool("h", lambda _: gate("inner_agent"))])
    tools = [lab.tool("f", lambda _: gate("tool")), lab.tool("g", lambda _: gate("sibling"))]
    first = {"model": STALL, "sibling": [call("f"), call("g")]}.get(stage, call("f"))
    first_check = lab.guardrail("input", lambda: gate("input_guardrail"), run_in_parallel=False)
    agent = lab.agent(
        "A",
        first,
        call("c", {"input": "i"}),
        call("transfer_to_b"),
        tools=[*tools, inner.as_tool("c", "d")],
        handoffs=[handoff(b, on_handoff=lambda _: gate("on_handoff"))],
        input_guardrails=[first_check] if stage == "input_guardrail" else [],
    )

    async def arrival():
        await (
            asyncio.to_thread(lab.script.stalled.wait, 10) if stage == "model" else reached.wait()
        )
        await a_while()  # for siblings to finish and events to be read

    return agent, arrival()


async def drain(lab, result, on_event=lambda event: None):
    with lab.noting_errors("stream"):
        async for event in result.stream_events():
            lab.saw(event)
            on_event(event)


async def settled(lab, result):
    await asyncio.wait([result.run_loop_task], timeout=5)
    lab.note("complete", result.is_complete, result.current_agent, result.current_turn)
    await lab.record(result)


@scenario(stage=STAGES)
async def task(lab, stage):
    agent, arrival = stuck_at(lab, stage)
    running = asyncio.create_task(lab.run(agent))
    await arrival
    running.cancel()
    await running
    await a_while()


@scenario(STREAMED, stage=STAGES)
async def immediate(lab, stage):
    agent, arrival = stuck_at(lab, stage)
    result = Runner.run_streamed(agent, "Q", **lab.options())
    reading = asyncio.create_task(drain(lab, result))
    await arrival
    result.cancel()
    lab.note("at once", result.is_complete)
    await reading
    await settled(lab, result)


@scenario(STREAMED, hook=["run.start", "run.llm_end", "run.tool_start", "run.handoff", "run.end"])
async def after_turn(lab, hook):
    async def stop(*_):
        result.cancel("after_turn")

    lab.on_hook[hook] = stop
    b = lab.agent("B", "b")
    agent = lab.agent("A", call("f"), call("transfer_to_b"), tools=[lab.tool()], handoffs=[b])
    result = Runner.run_streamed(agent, "Q", **lab.options())
    await drain(lab, result)
    await settled(lab, result)
    if result.final_output is None:
        lab.on_hook.clear()
        await lab.resume(agent, result, "json")


@scenario(STREAMED, mode=["immediate", "after_turn"])
async def before_the_start(lab, mode):
    result = Runner.run_streamed(lab.agent("A", "done"), "Q", **lab.options())
    lab.note("new", result.is_complete, result.current_turn, result.final_output, result.input)
    result.cancel(mode)
    await drain(lab, result)
    await settled(lab, result)


@scenario(STREAMED)
async def after_the_end(lab):
    result = await lab.run(lab.agent("A", "done"))
    result.cancel()
    await drain(lab, result)
    await settled(lab, result)


@scenario(STREAMED, reply={"works": "done", "fails": Fail()})
async def read_after_the_run(lab, reply):
    agent = lab.agent("A", call("f"), reply, tools=[lab.tool()])
    result = Runner.run_streamed(agent, "Q", **lab.options())
    await settled(lab, result)
    lab.note("error", result.run_loop_exception)
    await drain(lab, result)
    await drain(lab, result)


@scenario(STREAMED)
async def progress_seen_between_events(lab):
    async def slowly(_):
        await a_while()
        lab.note("tool ends")

    def look(event):
        if getattr(event, "name", None) == "tool_called":
            lab.note("called", result.current_agent, result.current_turn, result.is_complete)

    agent = lab.agent("A", call("f"), "done", tools=[lab.tool(does=slowly)])
    result = Runner.run_streamed(agent, "Q", **lab.options())
    await drain(lab, result, look)
    await settled(lab, result)


@scenario(STREAMED)
async def cancelled_while_paused(lab):
    agent = cautious(lab, call("f"), "done")
    paused = await lab.run(agent)
    paused.cancel()
    await lab.resume(agent, paused, "json", True)
