"""A tool waits for your approval, and the paused run passes through JSON.

python examples/approval.py
"""

import asyncio

from batonpass import Agent, ModelSettings, Runner, RunState, function_tool


@function_tool(needs_approval=True)
def cancel_order(order_id: str) -> str:
    """Cancel an order."""
    return f"Order {order_id} is cancelled."


agent = Agent("Orders", tools=[cancel_order], model_settings=ModelSettings(tool_choice="required"))


async def main() -> None:
    result = await Runner.run(agent, "Cancel order A-17.")
    while result.interruptions:
        saved = result.to_state().to_string()  # a database row could hold this for days
        state = await RunState.from_string(agent, saved)
        for request in state.get_interruptions():
            if input(f"Run {request.name}({request.arguments})? [y/N] ").lower() == "y":
                state.approve(request)
            else:
                state.reject(request)
        result = await Runner.run(agent, state)
    print(result.final_output)


if __name__ == "__main__":
    asyncio.run(main())
