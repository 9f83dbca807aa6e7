"""The open turn: one response, and how far each of its calls has come."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from batonpass.history.items import Item
from batonpass.history.pairing import call_id_of
from batonpass.history.run_items import (
    CompactionItem,
    HandoffCallItem,
    HandoffOutputItem,
    MCPApprovalRequestItem,
    MCPApprovalResponseItem,
    MCPListToolsItem,
    MessageOutputItem,
    ReasoningItem,
    RunItem,
    ToolApprovalItem,
    ToolCallItem,
    ToolCallOutputItem,
)

if TYPE_CHECKING:
    from batonpass.agent.agent import Agent
    from batonpass.journal.entries import Callee, Decided, Done, Responded
    from batonpass.journal.journal import Journal

_ITEM_CLASSES: dict[str, Any] = {
    "message": MessageOutputItem,
    "reasoning": ReasoningItem,
    "compaction": CompactionItem,
    "mcp_list_tools": MCPListToolsItem,
    "mcp_approval_request": MCPApprovalRequestItem,
}


def model_item(agent: Agent[Any], item: Item, callee: Callee | None) -> RunItem:
    """The run item for one of a model's output items."""
    if known := _ITEM_CLASSES.get(item.get("type", "message")):
        made: RunItem = known(agent, item)
        return made
    if callee is None:
        return ToolCallItem(agent, item)
    if callee.kind == "handoff":
        return HandoffCallItem(agent, item)  # type: ignore[arg-type]
    return ToolCallItem(agent, item, description=callee.description, tool_origin=callee.origin)


@dataclass(slots=True)
class Call:
    id: str
    item: Item
    callee: Callee
    attempts: int = 0
    request: ToolApprovalItem | None = None
    verdict: Decided | None = None
    nested: Journal | None = None
    done: Done | None = None
    reported: RunItem | None = None
    """The result among the run's items. Results join those in order, not as they finish."""

    @property
    def name(self) -> str:
        return self.item["name"]  # type: ignore[no-any-return]

    @property
    def arguments(self) -> str:
        return self.item.get("arguments") or ""

    def result_item(self, agent: Agent[Any], done: Done) -> RunItem:
        if done.agent:
            return HandoffOutputItem(agent, done.item, agent, done.agent)  # type: ignore[arg-type]
        if self.callee.kind == "mcp_approval":
            return MCPApprovalResponseItem(agent, done.item)
        origin, data = self.callee.origin, done.custom_data
        return ToolCallOutputItem(
            agent, done.item, done.output, tool_origin=origin, custom_data=data
        )


@dataclass(slots=True)
class OpenTurn:
    start: int
    """Where its items begin in the run's `new_items`."""
    responded: Responded | None
    """None for the turn in which an error handler answers."""
    calls: dict[str, Call] = field(default_factory=dict)
    stored: set[object] = field(default_factory=set)
    """The marks of those of its items that the session was given before it closed."""

    def open_tool_calls(self) -> list[Call]:
        """Handoffs are left out: they wait for the rest."""
        return [c for c in self.calls.values() if not c.done and c.callee.kind != "handoff"]

    def unstored(self, items: list[Item]) -> list[Item]:
        return [item for item in items if mark(item) not in self.stored] if self.stored else items


def mark(item: Item) -> object:
    """Identifies an item within its turn."""
    return item.get("type"), call_id_of(item) or item.get("id")
