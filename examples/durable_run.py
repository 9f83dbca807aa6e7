"""A refund that survives its process. The first attempt dies just after it has moved the money.

With no API key: BATONPASS_MODEL=local python examples/durable_run.py
"""

import multiprocessing
import os
import tempfile
from pathlib import Path

from batonpass import Agent, ModelSettings, RunContextWrapper, Runner, RunStore, function_tool


@function_tool
def refund_order(ctx: RunContextWrapper[dict]) -> str:
    """Refunds the customer's order."""
    with open(ctx.context["ledger"], "a") as ledger:
        ledger.write("refund\n")
    print("The money has moved, and the process dies before it can record that.", flush=True)
    os._exit(1)


agent = Agent(
    name="Refunds",
    instructions="Refund the customer's order, then confirm it in one sentence.",
    tools=[refund_order],
    model_settings=ModelSettings(tool_choice="required"),
)


def handle_request(directory: Path) -> None:
    """The same call, however often it is made."""
    ledger, store = directory / "ledger.txt", RunStore(directory / "runs.db")
    result = Runner.run_sync(
        agent,
        "Please refund my order.",
        context={"ledger": str(ledger)},
        run_id="order-17",
        store=store,
    )
    while result.interruptions:
        state = result.to_state()
        for call in result.interruptions:
            print(f"{call.name}: {call.reason}. The ledger shows it, so its result is supplied.")
            state.resolve(call, "The order is refunded.")
        result = Runner.run_sync(agent, state)
    print(result.final_output)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        (ledger := Path(name, "ledger.txt")).touch()
        first_attempt = multiprocessing.Process(target=handle_request, args=[Path(name)])
        first_attempt.start()
        first_attempt.join()
        handle_request(Path(name))
        print("Refunds made:", ledger.read_text().count("refund"))
