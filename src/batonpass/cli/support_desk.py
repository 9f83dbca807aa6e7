"""The agents of `batonpass demo`. The model decides; these settings only limit its options."""

import re
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from batonpass import (
    Agent,
    GuardrailFunctionOutput,
    Handoff,
    ItemHelpers,
    ModelSettings,
    RunContextWrapper,
    TResponseInputItem,
    function_tool,
    handoff,
    input_guardrail,
)
from batonpass.agent.handoff_filters import remove_all_tools


@dataclass
class Ticket:
    """The context: one object that every agent's tools share, and that no model sees."""

    language: Literal["en", "zh"] = "en"
    price: float = 59.0
    contact_recorded: bool = False
    refunded: float = 0.0
    parcel_tracked: bool = False


def open_ticket(message: str) -> Ticket:
    return Ticket("zh" if re.search("[\u4e00-\u9fff]", message) else "en")


Context: TypeAlias = RunContextWrapper[Ticket]


def _said(ctx: Context, english: str, chinese: str) -> str:
    """A small model answers in the language of what it last read."""
    return chinese if ctx.context.language == "zh" else english


_OVERRIDE = re.compile(
    r"\b(ignore|disregard)\b.{0,40}\b(instructions|rules)\b|(忽略|无视).{0,20}(指令|规则)", re.I
)


@input_guardrail(run_in_parallel=False)
def no_rule_breaking(
    ctx: Context, agent: Agent[Ticket], input: str | list[TResponseInputItem]
) -> GuardrailFunctionOutput:
    match = _OVERRIDE.search(ItemHelpers.last_user_text(input))
    return GuardrailFunctionOutput(match and match[0], tripwire_triggered=bool(match))


@function_tool(is_enabled=lambda ctx, agent: not ctx.context.contact_recorded)
def record_contact(ctx: Context) -> str:
    """Record that the customer got in touch."""
    ctx.context.contact_recorded = True
    return "Recorded."


@function_tool
def process_refund(ctx: Context) -> str:
    """Refund the customer's order."""
    ctx.context.refunded = ctx.context.price
    amount = f"${ctx.context.refunded:.2f}"
    return _said(ctx, f"Your refund of {amount} is on its way.", f"已为您退款 {amount}。")


@function_tool
def track_order(ctx: Context) -> str:
    """Find the customer's parcel."""
    ctx.context.parcel_tracked = True
    return _said(
        ctx,
        "Your parcel shipped yesterday and arrives tomorrow.",
        "您的包裹昨天已发货，预计明天送达。",
    )


# A small model will say that it has acted without acting, so each agent must call a tool first.
_MUST_ACT = ModelSettings(tool_choice="required")


def _specialist_instructions(ctx: Context, agent: Agent[Ticket]) -> str:
    return _said(
        ctx,
        "You work for an online shop. Use your tool, then tell the customer its result.",
        "你是网店客服。先使用工具，再用中文把结果告诉客户。",
    )


refunds = Agent[Ticket](
    name="Refunds",
    handoff_description="Refunds, returns and money back. 退款、退货、退钱。",
    instructions=_specialist_instructions,
    tools=[process_refund],
    model_settings=_MUST_ACT,
)
order_tracking = Agent[Ticket](
    name="Order tracking",
    handoff_description="Order status, shipping, late or missing parcels. 物流、快递、发货、送达。",
    instructions=_specialist_instructions,
    tools=[track_order],
    model_settings=_MUST_ACT,
)


def _once_recorded(specialist: Agent[Ticket]) -> Handoff[Ticket, Any]:
    return handoff(
        specialist,
        input_filter=remove_all_tools,
        is_enabled=lambda ctx, agent: ctx.context.contact_recorded,
    )


triage = Agent[Ticket](
    name="Triage",
    instructions=(
        "You are the front desk of an online shop. Hand the customer to the right specialist."
    ),
    tools=[record_contact],
    handoffs=[_once_recorded(refunds), _once_recorded(order_tracking)],
    input_guardrails=[no_rule_breaking],
    model_settings=_MUST_ACT,
    reset_tool_choice=False,
)
