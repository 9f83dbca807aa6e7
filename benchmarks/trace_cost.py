"""The CPU time that local tracing adds to a run, the writer's thread included.

    python benchmarks/trace_cost.py

The model answers at once, in process. Rounds with tracing on and off take turns, so that a busy
machine slows both alike, and the medians are compared.
"""

import asyncio
import os
import statistics
import tempfile
import time
from dataclasses import dataclass

from batonpass import Agent, ModelResponse, Private, Runner, Usage, function_tool
from batonpass.history.items import assistant_message, user_message
from batonpass.models.interface import NativeModel
from batonpass.tracing import flush_traces, response_span, set_tracing_disabled

ROUNDS = 7


@function_tool
async def look_up_order(order_id: str) -> str:
    """The state of an order."""
    return f"Order {order_id} was delivered this morning."


class InstantModel(NativeModel):
    """Calls the tool `tool_turns` times, then answers, and so on for ever."""

    def __init__(self, tool_turns):
        self.tool_turns, self.calls = tool_turns, 0

    async def respond(self, request):
        self.calls += 1
        item = assistant_message("It was delivered this morning.")
        if self.calls % (self.tool_turns + 1):
            call = {"name": "look_up_order", "arguments": f'{{"order_id": "A-{self.calls}"}}'}
            item = {"type": "function_call", "call_id": f"call_{self.calls}", **call}
        with response_span():
            return ModelResponse([item], Usage(1, 120, None, 20, None, 140), f"resp_{self.calls}")

    def events(self, request):
        raise NotImplementedError("The benchmark does not stream.")


@dataclass
class Customer:
    name: str = "Alex Example"
    token: Private[str] = "tok-4f9a77c2"


def order_agent(tool_turns=1):
    model = InstantModel(tool_turns)
    return Agent("Orders", instructions="You track orders.", tools=[look_up_order], model=model)


async def cpu_ms(traced, runs, agent, input, context):
    set_tracing_disabled(not traced)
    began = time.process_time()
    for _ in range(runs):
        await Runner.run(agent, input, context=context, max_turns=None)
    flush_traces()
    return (time.process_time() - began) * 1000 / runs


async def main():
    question = "Where is my order?"
    history = [user_message(f"Message {n}. " + "Some words. " * 10) for n in range(2000)]
    print(f"{'CPU ms for a run':52}{'off':>8}{'on':>8}{'added':>8}")
    for context in None, Customer():
        for name, runs, tool_turns, input in [
            ("2 model calls and a tool", 300, 1, question),
            ("10 tool turns", 50, 10, question),
            ("100 tool turns", 5, 100, question),
            ("2,000-message history", 10, 1, history),
        ]:
            workload = runs, order_agent(tool_turns), input, context
            rounds = [[await cpu_ms(on, *workload) for on in (False, True)] for _ in range(ROUNDS)]
            off, on = map(statistics.median, zip(*rounds, strict=True))
            name += ", private context" if context else ""
            print(f"{name:52}{off:8.2f}{on:8.2f}{on - off:8.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["BATONPASS_HOME"] = home
        asyncio.run(main())
