"""Holding cases against the agents that they name, before any model is called."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

from msgspec.structs import replace

from batonpass.agent.agent import Agent
from batonpass.agent.graph import reachable_agents
from batonpass.agent.names import legal_name
from batonpass.base.errors import UserError
from batonpass.evals.cases import Case
from batonpass.evals.contexts import ContextFactory, make_context
from batonpass.evals.rehearsal import is_open_ended, tool_names

_MOST_SHOWN = 10


def checked_cases(
    start: Agent[Any], cases: Sequence[Case], context: ContextFactory | None
) -> list[Case]:
    """The cases, with names spelt as the agents spell them. One error lists what is wrong."""
    if not cases:
        raise UserError("There are no cases to run.")
    agents = None if is_open_ended(start) else [each.name for each in reachable_agents(start)]
    tools, checked = tool_names(start), []
    places: dict[str, list[str]] = {}
    for number, case in enumerate(cases, 1):
        case = replace(case, source=case.source or f"case {number}")
        try:
            make_context(start, context, case.context)
            checked.append(_respelt(case, agents, tools))
        except UserError as error:
            places.setdefault(str(error), []).append(case.source)
    if places:
        lines = [
            f"{first}{f' (and {len(rest)} more)' if rest else ''}: {problem}"
            for problem, (first, *rest) in places.items()
        ]
        raise UserError("\n".join(lines[:_MOST_SHOWN] + ["…"] * (len(lines) > _MOST_SHOWN)))
    return checked


def _respelt(case: Case, agents: list[str] | None, tools: set[str] | None) -> Case:
    def tool(name: str, field: str) -> str:
        return _known(legal_name(name), tools and sorted(tools), f"{name!r} in {field}", "tools")

    agent, expected = case.expected_agent, case.expected_tools
    if not (agent or case.expected_tripwire):
        raise UserError("A case needs expected_agent or expected_tripwire.")
    return replace(
        case,
        expected_agent=agent and _known(agent, agents, f"expected_agent {agent!r}", "agents"),
        expected_tools=expected and [tool(name, "expected_tools") for name in expected],
        tool_results={tool(name, "tool_results"): v for name, v in case.tool_results.items()},
    )


def _known(name: str, known: Collection[str] | None, what: str, kind: str) -> str:
    """The one of `known` that `name` means, whatever its case and spacing."""
    if known is None or name in known:
        return name
    alike = {each for each in known if each.casefold().split() == name.casefold().split()}
    if len(alike) != 1:
        raise UserError(f"{what} is unknown. The {kind} are: {', '.join(known) or 'none'}.")
    return alike.pop()
