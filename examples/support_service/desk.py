"""The agents, their tools and their context. Nothing here knows about HTTP."""

from dataclasses import dataclass

from batonpass import Agent, ModelSettings, Private, RunContextWrapper, function_tool

# The shop's database: each customer's orders, and their status.
ORDERS = {"li-lei": {"A-17": "delivered", "A-18": "in transit, due on Friday"}}


@dataclass
class Customer:
    id: str = "li-lei"
    # Never sent to a model, traced or stored.
    payment_token: Private[str] = ""


def load_customer(customer_id: str) -> Customer:
    return Customer(customer_id, payment_token=f"tok_example_{customer_id}")


def pay_back(payment_token: str, order_id: str) -> None:
    """Stands for the call to your payment provider."""


@function_tool(idempotent=True)
async def track_order(ctx: RunContextWrapper[Customer], order_id: str) -> str:
    """Look up where an order is.

    Args:
        order_id: The order's number, such as A-17.
    """
    status = ORDERS[ctx.context.id].get(order_id, "not one of this customer's orders")
    return f"Order {order_id} is {status}."


@function_tool(needs_approval=True)
async def refund_order(ctx: RunContextWrapper[Customer], order_id: str) -> str:
    """Refund an order.

    Args:
        order_id: The order's number, such as A-17.
    """
    orders = ORDERS[ctx.context.id]
    if order_id not in orders:
        return f"Order {order_id} is not one of this customer's orders."
    # The store runs each call once, but a customer who asks twice causes two calls.
    if orders[order_id] == "refunded":
        return f"Order {order_id} was already refunded."
    pay_back(ctx.context.payment_token, order_id)
    orders[order_id] = "refunded"
    return f"Order {order_id} is refunded."


# The embedded model needs this, or it says that it acted without calling a tool.
ACT_FIRST = ModelSettings(tool_choice="required")

orders = Agent[Customer](
    "Orders",
    handoff_description="Says where a parcel is and when it arrives. 查询物流、快递。",
    instructions="Look up the order, then answer in one sentence, in the customer's language.",
    tools=[track_order],
    model_settings=ACT_FIRST,
)
refunds = Agent[Customer](
    "Refunds",
    handoff_description="Refunds an order: money back. 退款、退货、退钱。",
    instructions="Refund the order, then answer in one sentence, in the customer's language.",
    tools=[refund_order],
    model_settings=ACT_FIRST,
)
# Every message starts here, so the specialists need no way back.
triage = Agent[Customer](
    "Triage",
    instructions="Transfer to Refunds if the customer wants a refund, and otherwise to Orders.",
    handoffs=[orders, refunds],
    model_settings=ACT_FIRST,
)
