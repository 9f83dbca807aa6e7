"""Which of a server's tools the model is offered, and which wait for a person's approval."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

from mcp.types import Tool as MCPTool

from batonpass.agent.context import RunContextWrapper
from batonpass.base.callbacks import MaybeAwaitable, resolved
from batonpass.base.errors import UserError
from batonpass.base.log import logger

if TYPE_CHECKING:
    from batonpass.agent.agent import AgentBase
    from batonpass.agent.tool import ToolApprovalRule
    from batonpass.mcp.server_interface import MCPServer


@dataclass
class ToolFilterContext:
    run_context: RunContextWrapper[Any]
    agent: AgentBase[Any]
    server_name: str


class ToolFilterStatic(TypedDict, total=False):
    """A name in both lists is blocked."""

    allowed_tool_names: list[str]
    blocked_tool_names: list[str]


ToolFilterCallable: TypeAlias = Callable[[ToolFilterContext, MCPTool], MaybeAwaitable[bool]]
ToolFilter: TypeAlias = ToolFilterCallable | ToolFilterStatic | None


def create_static_tool_filter(
    allowed_tool_names: list[str] | None = None, blocked_tool_names: list[str] | None = None
) -> ToolFilterStatic | None:
    """A filter by name; None if neither list is given."""
    names = ToolFilterStatic()
    if allowed_tool_names is not None:
        names["allowed_tool_names"] = allowed_tool_names
    if blocked_tool_names is not None:
        names["blocked_tool_names"] = blocked_tool_names
    return names or None


async def passes(tool: MCPTool, tool_filter: ToolFilter, context: ToolFilterContext | None) -> bool:
    """Whether the filter lets `tool` through. One that raises hides the tool."""
    if tool_filter is None:
        return True
    if not callable(tool_filter):
        _check_lists(tool_filter)
        allowed = tool.name in tool_filter.get("allowed_tool_names", [tool.name])
        return allowed and tool.name not in tool_filter.get("blocked_tool_names", [])
    if context is None:
        raise UserError("A tool_filter function needs list_tools(run_context, agent).")
    try:
        return await resolved(tool_filter(context, tool))
    except Exception as error:
        logger.error("The tool_filter raised %s, so %r is hidden.", type(error).__name__, tool.name)
        return False


def _check_lists(tool_filter: Any) -> None:
    """A misspelt filter must not quietly offer every tool."""
    if not (
        isinstance(tool_filter, Mapping)
        and tool_filter.keys() <= ToolFilterStatic.__optional_keys__
        and all(isinstance(names, list | tuple | Set) for names in tool_filter.values())
    ):
        raise UserError(
            "tool_filter must be a function, or {'allowed_tool_names': [...], "
            f"'blocked_tool_names': [...]}} with either list, not {tool_filter!r}."
        )


class RequireApprovalToolList(TypedDict, total=False):
    tool_names: list[str]


class RequireApprovalObject(TypedDict, total=False):
    always: RequireApprovalToolList
    never: RequireApprovalToolList


_Choice: TypeAlias = Literal["always", "never"] | bool
LocalMCPApprovalCallable: TypeAlias = Callable[
    [RunContextWrapper[Any], "AgentBase[Any]", MCPTool], MaybeAwaitable[bool]
]
RequireApprovalSetting: TypeAlias = (
    _Choice | Mapping[str, _Choice] | RequireApprovalObject | LocalMCPApprovalCallable | None
)
ApprovalPolicy: TypeAlias = bool | dict[str, bool] | LocalMCPApprovalCallable
MCPToolApprovalPolicy: TypeAlias = (
    bool | Callable[[RunContextWrapper[Any], "MCPServer", MCPTool], MaybeAwaitable[bool]]
)


def approval_policy(setting: Any) -> ApprovalPolicy:
    """Checks a `require_approval` setting: a misspelt one must not quietly approve everything."""
    if setting is None or callable(setting):
        return setting or False
    if not isinstance(setting, Mapping):
        return _is_always(setting)
    if not any(isinstance(value, Mapping) for value in setting.values()):
        return {name: _is_always(choice) for name, choice in setting.items()}
    policy: dict[str, bool] = {}
    for choice, listed in setting.items():
        names = None
        if isinstance(listed, Mapping) and listed.keys() <= {"tool_names"}:
            names = listed.get("tool_names", [])
        if not isinstance(names, list | tuple | set):
            raise UserError(f"require_approval[{choice!r}] must be {{'tool_names': [...]}}.")
        if twice := policy.keys() & names:
            raise UserError(f"require_approval lists {min(twice)!r} under both always and never.")
        policy |= dict.fromkeys(names, _is_always(choice))
    return policy


def _is_always(choice: Any) -> bool:
    if choice not in ("always", "never", True, False):
        raise UserError(f"require_approval takes 'always' or 'never', not {choice!r}.")
    return choice in ("always", True)


def approval_rule(
    tool: MCPTool, server: MCPServer, agent: AgentBase[Any] | None
) -> ToolApprovalRule:
    """A call waits if the server's policy or the agent's says so."""
    by_server = server.approval_policy
    by_agent = agent.mcp_config.get("tool_needs_approval", False) if agent else False
    if not (isinstance(by_agent, bool) or callable(by_agent)):
        raise UserError("mcp_config['tool_needs_approval'] must be True, False or a function.")
    if isinstance(by_server, dict):
        by_server = by_server.get(tool.name, False)
    if callable(by_server) and agent is None:
        return True  # the policy cannot be asked
    if not (callable(by_server) or callable(by_agent)):
        return by_server or by_agent
    policies: list[tuple[Any, Any]] = [(by_server, agent), (by_agent, server)]

    async def needs_approval(ctx: RunContextWrapper[Any], arguments: Any, call_id: str) -> bool:
        for policy, other_party in policies:
            if await resolved(policy(ctx, other_party, tool)) if callable(policy) else policy:
                return True
        return False

    return needs_approval
