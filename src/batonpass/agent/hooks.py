"""Callbacks on a run's progress. Subclass and override those that you need."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Generic

from typing_extensions import TypeVar

from batonpass.agent.context import AgentHookContext, RunContextWrapper, TContext

if TYPE_CHECKING:
    from batonpass.agent.agent import Agent
    from batonpass.agent.tool import Tool
    from batonpass.history.items import TResponseInputItem
    from batonpass.history.response import ModelResponse

TAgent = TypeVar("TAgent", default="Agent[Any]")


class _ModelAndToolHooks(Generic[TContext, TAgent]):
    async def on_llm_start(
        self,
        context: RunContextWrapper[TContext],
        agent: Agent[TContext],
        system_prompt: str | None,
        input_items: list[TResponseInputItem],
    ) -> None:
        """Before each model call."""

    async def on_llm_end(
        self, context: RunContextWrapper[TContext], agent: Agent[TContext], response: ModelResponse
    ) -> None:
        """After each model call."""

    async def on_tool_start(
        self, context: RunContextWrapper[TContext], agent: TAgent, tool: Tool
    ) -> None:
        """Before a function tool runs. `context` is its `ToolContext`."""

    async def on_tool_end(
        self, context: RunContextWrapper[TContext], agent: TAgent, tool: Tool, result: Any
    ) -> None:
        """After a function tool has run, with what it returned."""


class RunHooks(_ModelAndToolHooks[TContext, TAgent]):
    """Hooks for a whole run: pass them as `Runner.run(hooks=...)`."""

    async def on_agent_start(self, context: AgentHookContext[TContext], agent: TAgent) -> None:
        """Each time an agent takes over."""

    async def on_agent_end(
        self, context: AgentHookContext[TContext], agent: TAgent, output: Any
    ) -> None:
        """When an agent produces the final output, before the output guardrails."""

    async def on_handoff(
        self, context: RunContextWrapper[TContext], from_agent: TAgent, to_agent: TAgent
    ) -> None:
        """After the handoff's own callback, before its input filter."""


class AgentHooks(_ModelAndToolHooks[TContext, TAgent]):
    """Hooks for one agent: pass them as `Agent(hooks=...)`."""

    async def on_start(self, context: AgentHookContext[TContext], agent: TAgent) -> None:
        """Each time this agent takes over."""

    async def on_end(self, context: AgentHookContext[TContext], agent: TAgent, output: Any) -> None:
        """When this agent produces the final output."""

    async def on_handoff(
        self, context: RunContextWrapper[TContext], agent: TAgent, source: TAgent
    ) -> None:
        """When this agent, `source`, hands off to `agent`."""
