"""Hosted tools. The provider runs them itself, and for an MCP server may ask whether it can."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from batonpass.agent.hosted import HostedMCPTool, HostedTool, MCPToolApprovalRequest
from batonpass.base.callbacks import resolved
from batonpass.base.openai_types import to_output_item
from batonpass.history.items import Item
from batonpass.journal.entries import MCP_APPROVAL, Decided, Done
from batonpass.run.kinds.tool_kind import ToolKind

if TYPE_CHECKING:
    from batonpass.run.steps.tools import ToolCall


class HostedKind(ToolKind):
    name = MCP_APPROVAL
    declared_as = HostedTool
    call_type = "mcp_approval_request"
    has_effects = False

    def function_name(self, tool: HostedTool) -> None:
        return None

    def serves(self, tool: HostedTool, item: Item) -> bool:
        label = item.get("server_label")
        return isinstance(tool, HostedMCPTool) and tool.tool_config["server_label"] == label

    async def needs_approval(self, call: ToolCall) -> bool:
        return not call.tool.on_approval_request

    async def invoke(self, call: ToolCall) -> Any:
        if call.verdict:
            return {"approve": True}
        request = MCPToolApprovalRequest(call.run.context, to_output_item(call.item))
        return await resolved(call.tool.on_approval_request(request))

    async def result(self, call: ToolCall, output: Any) -> Done:
        return _response(call, output["approve"], output.get("reason"))

    def message(self, call: ToolCall, text: str | list[Item]) -> Done:
        return _response(call, False, text)

    async def refusal(self, call: ToolCall, verdict: Decided) -> Done:
        return _response(call, False, verdict.message)


def _response(call: ToolCall, approved: bool, reason: Any) -> Done:
    item = {"approval_request_id": call.id, "approve": approved, "type": "mcp_approval_response"}
    if reason and not approved:
        item["reason"] = call.guard(reason)
    return Done(call.id, item)
