"""Which agents a conversation can reach, through handoffs and agents used as tools."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from batonpass.agent.agent import Agent
from batonpass.agent.handoff_tool import Handoff


@dataclass(frozen=True)
class Edge:
    """One way from an agent to another."""

    kind: Literal["handoff", "tool"]
    tool_name: str
    """What the model calls to go this way."""
    target_name: str
    target: Agent[Any] | None
    """None for a `Handoff` built by hand, which only finds its agent when it is invoked."""


def edges(agent: Agent[Any]) -> list[Edge]:
    """The ways out of `agent`: its handoffs, then its agent tools, each in declared order."""
    found = [
        Edge("handoff", each.tool_name, each.agent_name, each.agent)
        if isinstance(each, Handoff)
        else Edge("handoff", Handoff.default_tool_name(each), each.name, each)
        for each in agent.handoffs
    ]
    for tool in agent.tools:
        if isinstance(target := getattr(tool, "agent", None), Agent):
            found.append(Edge("tool", tool.name, target.name, target))
    return found


def targets(agent: Agent[Any]) -> list[Agent[Any]]:
    """The agents at the end of `edges(agent)`, without the cost of naming each way."""
    found = []
    for each in (*agent.handoffs, *agent.tools):
        target = each if isinstance(each, Agent) else getattr(each, "agent", None)
        if target is not None and isinstance(target, Agent):
            found.append(target)
    return found


def walk_agents(
    start: Agent[Any], leads_to: Callable[[Agent[Any]], Iterable[Agent[Any]]] = targets
) -> Iterator[Agent[Any]]:
    """`start` and all that it leads to, each once, nearest first and then in declared order.

    `leads_to` is asked about an agent only after the caller has had that agent.
    """
    found, seen = [start], {id(start)}
    for agent in found:  # grows as it is walked
        yield agent
        for target in leads_to(agent):
            if id(target) not in seen:
                seen.add(id(target))
                found.append(target)


def reachable_agents(agent: Agent[Any]) -> list[Agent[Any]]:
    return list(walk_agents(agent))
