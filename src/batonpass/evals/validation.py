"""Holding cases against the agents that they name, before any model is called."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from batonpass.agent.agent import Agent
from batonpass.agent.graph import reachable_agents
from batonpass.agent.names import legal_name
from batonpass.base.errors import UserError
from batonpass.evals.cases import Case
from batonpass.evals.contexts import ContextFactory, make_context
from batonpass.evals.rehearsal import is_open_ended, tool_names
from batonpass.history.items import to_items
from batonpass.run.config import RunConfig

_MOST_SHOWN = 10
_GUARDRAIL_LISTS = (
    "input_guardrails",
    "output_guardrails",
    "tool_input_guardrails",
    "tool_output_guardrails",
)


def checked_cases(
    start: Agent[Any], cases: Sequence[Case], context: ContextFactory | None, config: RunConfig
) -> list[Case]:
    """The cases, with names spelt as the agents spell them. One error lists what is wrong."""
    if not cases:
        raise UserError("There are no cases to run.")
    names, checked = _Names(start, config), []
    places: dict[str, list[str]] = {}
    for number, case in enumerate(cases, 1):
        case = replace(case, source=case.source or f"case {number}")
        try:
            _check_items(case)
            make_context(start, context, case.context)
            checked.append(names.respelt(case))
        except UserError as error:
            places.setdefault(str(error), []).append(case.source)
    if places:
        lines = [
            f"{first}{f' (and {len(rest)} more)' if rest else ''}: {problem}"
            for problem, (first, *rest) in places.items()
        ]
        raise UserError("\n".join(lines[:_MOST_SHOWN] + ["…"] * (len(lines) > _MOST_SHOWN)))
    return checked


def _check_items(case: Case) -> None:
    for item in to_items(case.items):
        is_message = "role" in item and isinstance(item.get("content"), str | list)
        if not is_message and item.get("type", "message") == "message":
            raise UserError(
                'A turn is a text, or an item such as {"role": "user", "content": "hi"}.'
            )


class _Names:
    """What a case may name. A kind is left out if only running the agents would show it whole."""

    def __init__(self, start: Agent[Any], config: RunConfig) -> None:
        self._known: dict[str, list[str]] = {}
        if (tools := tool_names(start)) is not None:
            self._known["tools"] = sorted(tools)
        if not is_open_ended(start):
            agents = reachable_agents(start)
            parts = [part for each in agents for part in (each, *each.tools, *each.mcp_servers)]
            self._known["agents"] = [agent.name for agent in agents]
            self._known["guardrails"] = [
                guardrail.get_name()
                for owner in (config, *parts)
                for field in _GUARDRAIL_LISTS
                for guardrail in getattr(owner, field, None) or ()
            ]

    def respelt(self, case: Case) -> Case:
        agent, tools, tripwire = case.expected_agent, case.expected_tools, case.expected_tripwire
        if not (agent or tripwire):
            raise UserError("A case needs expected_agent or expected_tripwire.")
        if isinstance(tripwire, str):
            what = f"expected_tripwire {tripwire!r}, which is not true or false,"
            tripwire = self._find("guardrails", tripwire, what)
        return replace(
            case,
            expected_agent=agent and self._find("agents", agent, f"expected_agent {agent!r}"),
            expected_tools=tools and [self._tool(name, "expected_tools") for name in tools],
            expected_tripwire=tripwire,
            tool_results={self._tool(k, "tool_results"): v for k, v in case.tool_results.items()},
        )

    def _tool(self, name: str, field: str) -> str:
        return self._find("tools", legal_name(name.strip()), f"{name!r} in {field}")

    def _find(self, kind: str, name: str, what: str) -> str:
        known = self._known.get(kind)
        if known is None or name in known:
            return name
        alike = {each for each in known if _folded(each) == _folded(name)}
        if len(alike) != 1:
            listed = ", ".join(dict.fromkeys(known)) or "none"
            raise UserError(f"{what} is unknown. The {kind} are: {listed}.")
        return alike.pop()


def _folded(name: str) -> list[str]:
    """Without regard to case, spacing or the width of letters."""
    return unicodedata.normalize("NFKC", name).casefold().split()
