"""The single agent that would do a whole graph's work."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from batonpass.agent.agent import Agent, StopAtTools
from batonpass.agent.context import RunContextWrapper
from batonpass.agent.graph import edges, reachable_agents
from batonpass.agent.handoff_filters import RECOMMENDED_PROMPT_PREFIX
from batonpass.agent.names import legal_name
from batonpass.agent.tool import Tool

_PREFACE = (
    "You do all of the jobs below yourself. Where one says to pass a request on, "
    "follow the section that it names."
)


def merge_agents(start: Agent[Any]) -> Agent[Any]:
    """One agent with the instructions, tools and MCP servers of all that `start` leads to.

    It has the input guardrails of `start`, and the model and settings of the first agent that
    `start` hands off to. Of tools that share a name, the first is kept.
    """
    agents = reachable_agents(start)
    specialists = [each for each in agents[1:] if start.handoffs] or [start]
    first = specialists[0]

    async def instructions(ctx: RunContextWrapper[Any], _: Agent[Any]) -> str:
        return "\n\n".join([_PREFACE, *[await _section(agent, ctx) for agent in agents]])

    def shared(values: list[Any]) -> Any:
        return values[0] if values.count(values[0]) == len(values) else None

    tools: dict[str, Tool] = {}
    for tool in (tool for agent in agents for tool in own_tools(agent)):
        tools.setdefault(tool.name, tool)
    servers = {id(server): server for agent in agents for server in agent.mcp_servers}
    choice = shared([agent.model_settings.tool_choice for agent in specialists])
    gone = [edge.tool_name for agent in agents for edge in edges(agent)]
    if not (tools or servers) or (isinstance(choice, str) and legal_name(choice) in gone):
        choice = None  # a provider refuses to force a tool that is not offered
    return Agent(
        "Merged",
        instructions=instructions,
        tools=list(tools.values()),
        mcp_servers=list(servers.values()),
        mcp_config=next((agent for agent in agents if agent.mcp_servers), start).mcp_config,
        model=first.model,
        model_settings=replace(first.model_settings, tool_choice=choice),
        input_guardrails=list(start.input_guardrails),
        output_guardrails=shared([agent.output_guardrails for agent in specialists]) or [],
        output_type=shared([agent.output_type for agent in specialists]),
        tool_use_behavior=StopAtTools(
            stop_at_tool_names=[name for agent in specialists for name in _final_tools(agent)]
        ),
    )


def own_tools(agent: Agent[Any]) -> list[Tool]:
    """The agent's tools that are not other agents."""
    return [tool for tool in agent.tools if not isinstance(getattr(tool, "agent", None), Agent)]


async def _section(agent: Agent[Any], ctx: RunContextWrapper[Any]) -> str:
    prompt = (await agent.get_system_prompt(ctx) or "").replace(RECOMMENDED_PROMPT_PREFIX, "")
    return "\n".join(filter(None, [f"# {agent.name}", agent.handoff_description, prompt.strip()]))


def _final_tools(agent: Agent[Any]) -> list[str]:
    behavior = agent.tool_use_behavior
    if behavior == "stop_on_first_tool":
        return [tool.name for tool in agent.tools]
    return behavior.get("stop_at_tool_names", []) if isinstance(behavior, dict) else []
