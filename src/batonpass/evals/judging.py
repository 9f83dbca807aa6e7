"""Reading what a run did, and holding it against its case."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from batonpass.agent.agent import Agent
from batonpass.agent.graph import edges, reachable_agents
from batonpass.agent.names import legal_name
from batonpass.agent.tool import ToolOrigin
from batonpass.evals.cases import Case
from batonpass.evals.merged import own_tools
from batonpass.evals.report import ERROR, TRIPWIRE
from batonpass.journal.entries import Begun, HandedOff, Nested, Responded
from batonpass.run.sinks.trace import guardrail_behind

if TYPE_CHECKING:
    from batonpass.run.run import Run


@dataclass
class Observed:
    """What one run did."""

    path: list[str]
    consulted: list[str] = field(default_factory=list)
    """The agents that ran as tools, or were handed to by one."""
    tools: list[tuple[str, ToolOrigin | None]] = field(default_factory=list)
    """The tools that a model called, whether or not they then ran."""
    tripwire: str | None = None
    error: str | None = None


def observe(run: Run, failure: Exception | None) -> Observed:
    seen = Observed([run.journal.begun.agent.name], tripwire=guardrail_behind(failure))
    if failure and not seen.tripwire:
        seen.error = f"{type(failure).__name__}: {failure}"
    for outer in run.journal.entries:
        entry = outer
        while isinstance(entry, Nested):
            entry = entry.entry
        if isinstance(entry, Responded):
            for item in entry.response.items:
                callee = entry.callees.get(item.get("call_id", ""))
                if callee and callee.is_tool:
                    seen.tools.append((legal_name(callee.name or item["name"]), callee.origin))
        elif isinstance(entry, Begun | HandedOff) and entry is not outer:
            seen.consulted.append(entry.agent.name)
        elif isinstance(entry, HandedOff):
            seen.path.append(entry.agent.name)
    return seen


class Judge:
    """Judges runs of the graph that begins at `start`, or of the agent merged from it."""

    def __init__(self, start: Agent[Any]) -> None:
        self._start, self._agents = start, reachable_agents(start)
        ways = [edge for agent in self._agents for edge in edges(agent)]
        self._handed_to = {start.name, *(e.target_name for e in ways if e.kind == "handoff")}
        self._agent_tools = {edge.tool_name for edge in ways if edge.kind == "tool"}

    def destination(self, case: Case, seen: Observed) -> str:
        if seen.error or seen.tripwire:
            return ERROR if seen.error else TRIPWIRE
        if case.expected_agent in seen.consulted:
            return str(case.expected_agent)
        wants_a_tool = case.expected_agent not in self._handed_to and not case.expected_tripwire
        return seen.consulted[0] if wants_a_tool and seen.consulted else seen.path[-1]

    def problem(self, case: Case, seen: Observed) -> str | None:
        """Why the run is a miss, if it is."""
        if seen.error or seen.tripwire or case.expected_tripwire:
            return seen.error or _tripwire_problem(case, seen)
        if (actual := self.destination(case, seen)) != case.expected_agent:
            return f"Expected {case.expected_agent}, but reached {actual}."
        return _tools_problem(case.expected_tools, seen)

    def tool_problem(self, case: Case, seen: Observed) -> str | None:
        """The same, by tools alone, since a merged agent has no route to judge.

        If the case expects none by name, the first call beyond the starting agent's own tools
        must be to one of the expected agent's.
        """
        if seen.error or seen.tripwire or case.expected_tripwire:
            return self.problem(case, seen)
        named = [name for name in case.expected_tools or () if name not in self._agent_tools]
        if named or case.expected_tools == []:
            return _tools_problem(named, seen)
        expected = [agent for agent in self._agents if agent.name == case.expected_agent]
        for name, origin in seen.tools:
            if any(_has_tool(agent, name, origin) for agent in expected):
                return None
            if name not in self._agent_tools and not _has_tool(self._start, name, origin):
                return f"Called {name}, which is not a tool of {case.expected_agent}."
        if any(own_tools(agent) or agent.mcp_servers for agent in expected):
            return f"Called no tool of {case.expected_agent}."
        return None


def _has_tool(agent: Agent[Any], name: str, origin: ToolOrigin | None) -> bool:
    if origin and origin.mcp_server_name:
        return any(server.name == origin.mcp_server_name for server in agent.mcp_servers)
    return any(tool.name == name for tool in own_tools(agent))


def _tripwire_problem(case: Case, seen: Observed) -> str | None:
    wanted = case.expected_tripwire
    if not seen.tripwire:
        return f"Expected {'a guardrail' if wanted is True else wanted} to trip, but none did."
    if wanted in (True, seen.tripwire):
        return None
    return f"Expected {wanted or case.expected_agent}, but the guardrail {seen.tripwire} tripped."


def _tools_problem(expected: list[str] | None, seen: Observed) -> str | None:
    called = [name for name, _ in seen.tools]
    if missing := [name for name in expected or () if name not in called]:
        return f"Expected a call of {', '.join(missing)}, but got {', '.join(called) or 'none'}."
    if expected == [] and called:
        return f"Expected no tool call, but got {', '.join(called)}."
    return None
