"""What an agent asks of an MCP server."""

from __future__ import annotations

import enum
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Final

from batonpass.agent.tool import FunctionTool, ToolErrorFunction, default_tool_error_function
from batonpass.mcp.policies import ApprovalPolicy, RequireApprovalSetting, approval_policy
from batonpass.mcp.server_tools import (
    MCPToolCustomDataExtractor,
    MCPToolMetaResolver,
    MCPUtil,
    namesakes_before,
)

if TYPE_CHECKING:
    from mcp import types

    from batonpass.agent.agent import AgentBase
    from batonpass.agent.context import RunContextWrapper
    from batonpass.agent.tool_guardrail import ToolInputGuardrail, ToolOutputGuardrail


class Inherit(enum.Enum):
    FROM_AGENT = enum.auto()


FROM_AGENT: Final = Inherit.FROM_AGENT


class MCPServer(ABC):
    """Subclass this for a server that none of the three transports reaches."""

    # These stand for a subclass whose __init__ does not call ours.
    use_structured_content: bool = False
    approval_policy: ApprovalPolicy = False
    tool_meta_resolver: MCPToolMetaResolver | None = None
    custom_data_extractor: MCPToolCustomDataExtractor | None = None
    tool_input_guardrails: list[ToolInputGuardrail[Any]] | None = None
    tool_output_guardrails: list[ToolOutputGuardrail[Any]] | None = None
    _failure_error_function: ToolErrorFunction | Inherit | None = FROM_AGENT

    def __init__(
        self,
        use_structured_content: bool = False,
        require_approval: RequireApprovalSetting = None,
        failure_error_function: ToolErrorFunction | Inherit | None = FROM_AGENT,
        tool_meta_resolver: MCPToolMetaResolver | None = None,
        custom_data_extractor: MCPToolCustomDataExtractor | None = None,
        *,
        tool_input_guardrails: list[ToolInputGuardrail[Any]] | None = None,
        tool_output_guardrails: list[ToolOutputGuardrail[Any]] | None = None,
    ) -> None:
        self.use_structured_content = use_structured_content
        self.approval_policy = approval_policy(require_approval)
        self._failure_error_function = failure_error_function
        self.tool_meta_resolver = tool_meta_resolver
        self.custom_data_extractor = custom_data_extractor
        self.tool_input_guardrails = tool_input_guardrails
        self.tool_output_guardrails = tool_output_guardrails

    @property
    @abstractmethod
    def name(self) -> str:
        """Names the server in traces and errors."""

    @abstractmethod
    async def connect(self) -> None:
        """Opens the connection, which lasts until `cleanup`."""

    @abstractmethod
    async def cleanup(self) -> None:
        """Closes the connection, if there is one."""

    @abstractmethod
    async def list_tools(
        self, run_context: RunContextWrapper[Any] | None = None, agent: AgentBase[Any] | None = None
    ) -> list[types.Tool]:
        """The tools to offer `agent` now."""

    @abstractmethod
    async def call_tool(
        self, tool_name: str, arguments: dict[str, Any] | None, meta: dict[str, Any] | None = None
    ) -> types.CallToolResult:
        """Calls a tool by the server's name for it."""

    @abstractmethod
    async def list_prompts(self) -> types.ListPromptsResult:
        """All of the server's prompts."""

    @abstractmethod
    async def get_prompt(
        self, name: str, arguments: dict[str, Any] | None = None
    ) -> types.GetPromptResult:
        """A prompt, filled in with `arguments`."""

    async def list_resources(self, cursor: str | None = None) -> types.ListResourcesResult:
        """One page of resources."""
        raise self._no_resources()

    async def list_resource_templates(
        self, cursor: str | None = None
    ) -> types.ListResourceTemplatesResult:
        """One page of resource templates."""
        raise self._no_resources()

    async def read_resource(self, uri: str) -> types.ReadResourceResult:
        raise self._no_resources()

    @property
    def cached_tools(self) -> list[types.Tool] | None:
        """The latest listing, unfiltered, if one is kept."""
        return None

    async def function_tools(
        self, run_context: RunContextWrapper[Any], agent: AgentBase[Any]
    ) -> list[FunctionTool]:
        """The server's tools, as `agent.mcp_config` wants them presented."""
        config = agent.mcp_config
        return await MCPUtil.get_function_tools(
            self,
            config.get("convert_schemas_to_strict", False),
            run_context,
            agent,
            config.get("failure_error_function", default_tool_error_function),
            config.get("include_server_in_tool_names", False),
            reserved_tool_names={tool.name for tool in agent.tools},
            server_index=namesakes_before(self, agent.mcp_servers),
        )

    def failure_handler(self, agents: ToolErrorFunction | None) -> ToolErrorFunction | None:
        """The server's own `failure_error_function` if it was given one, else the agent's."""
        own = self._failure_error_function
        return agents if own is FROM_AGENT else own

    def _no_resources(self) -> NotImplementedError:
        return NotImplementedError(f"MCP server {self.name!r} does not implement resources.")
