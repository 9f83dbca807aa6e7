"""Triage hands off to a specialist, whose tool changes the shared context.

python examples/support_desk.py "Please refund order A-17"
"""

import asyncio
import sys
from dataclasses import dataclass, field

from batonpass import (
    Agent,
    GuardrailFunctionOutput,
    InputGuardrailTripwireTriggered,
    ItemHelpers,
    Private,
    RunContextWrapper,
    Runner,
    function_tool,
    handoff,
    input_guardrail,
    prompt_with_handoff_instructions,
    remove_all_tools,
)


@dataclass
class Customer:
    name: str
    payment_token: Private[str]
    refunded: list[str] = field(default_factory=list)


@function_tool
def process_refund(ctx: RunContextWrapper[Customer], order_id: str) -> str:
    """Refund an order.

    Args:
        order_id: The order's number, such as A-17.
    """
    ctx.context.refunded.append(order_id)
    return f"Order {order_id} is refunded."


@input_guardrail
def not_too_long(ctx, agent, input) -> GuardrailFunctionOutput:
    length = len(ItemHelpers.last_user_text(input))
    return GuardrailFunctionOutput({"length": length}, tripwire_triggered=length > 2000)


refunds = Agent[Customer](
    "Refunds",
    handoff_description="Refunds orders.",
    instructions=lambda ctx, agent: f"Refund the order that {ctx.context.name} names.",
    tools=[process_refund],
)
triage = Agent[Customer](
    "Triage",
    handoff_description="Takes any other request.",
    instructions=prompt_with_handoff_instructions("Hand refund requests to Refunds."),
    handoffs=[handoff(refunds, input_filter=remove_all_tools)],
    input_guardrails=[not_too_long],
)
refunds.handoffs.append(triage)


async def main(message: str) -> None:
    customer = Customer("Li Lei", payment_token="tok_83be1f")
    result = Runner.run_streamed(triage, message, context=customer)
    try:
        async for text in result.stream_text():
            print(text, end="", flush=True)
    except InputGuardrailTripwireTriggered:
        sys.exit("That message is too long.")
    print("\nPath:", " -> ".join(result.path))
    print("Refunded:", customer.refunded)
    print("Reached the model:", result.exposure())


if __name__ == "__main__":
    asyncio.run(main(" ".join(sys.argv[1:]) or "Please refund order A-17."))
