"""How the CPU time of a run grows with the number of private values in its context.

    python benchmarks/private_values.py

Ten times the values should take about ten times as long, also when the text grows with them.
"""

import asyncio
import os
import tempfile
import time
from dataclasses import dataclass

from batonpass import Agent, Private, RunConfig, Runner, flush_traces, function_tool
from batonpass.testing import ScriptedModel, assistant_message, function_call

ROUNDS = 5


@dataclass
class Account:
    token: Private[str]


@dataclass
class Ledger:
    accounts: list[Account]


async def cpu_ms(count, text_for):
    """A traced run of two model calls and a tool, and then its exposure."""
    context = Ledger([Account(f"tok-{n:06}-4f9a") for n in range(count)])
    text = text_for(context)
    tool = function_tool(lambda: text, name_override="report")
    model = ScriptedModel([[function_call("report", {}, call_id="c1")], [assistant_message("OK")]])
    agent, config = Agent("A", model=model, tools=[tool]), RunConfig(on_context_leak="redact")
    began = time.process_time()
    result = await Runner.run(agent, "Report.", context=context, run_config=config)
    result.exposure()
    flush_traces()
    return (time.process_time() - began) * 1000


async def main():
    print(f"{'CPU ms for a run':40}{'500':>8}{'5,000':>8}{'ratio':>8}")
    for name, text_for in [
        ("a short tool result", lambda ledger: "All is well."),
        ("40 characters for each value", lambda ledger: "tok-less " * 4 * len(ledger.accounts)),
        ("a result that quotes every value", repr),
    ]:
        few, many = [
            min([await cpu_ms(count, text_for) for _ in range(ROUNDS)]) for count in (500, 5000)
        ]
        print(f"{name:40}{few:8.0f}{many:8.0f}{many / few:8.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        os.environ["BATONPASS_HOME"] = home
        asyncio.run(main())
