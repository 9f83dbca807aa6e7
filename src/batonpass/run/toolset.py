"""What an agent offers the model in one turn, and whether it is declared properly."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from batonpass.agent.agent import Agent, enabled
from batonpass.agent.guardrail import InputGuardrail, OutputGuardrail
from batonpass.agent.handoff_tool import Handoff, handoff
from batonpass.agent.hosted import HostedTool
from batonpass.agent.names import legal_name
from batonpass.agent.output_schema import AgentOutputSchemaBase, output_schema_for
from batonpass.agent.tool import FunctionTool, Tool
from batonpass.base.callbacks import name_of
from batonpass.base.errors import UserError
from batonpass.base.log import logger

if TYPE_CHECKING:
    from batonpass.run.run import Run

Option = FunctionTool | Handoff[Any, Any]

_MEMBERS: dict[str, tuple[Any, str]] = {
    "tools": ((FunctionTool, HostedTool), "Use @function_tool on a function, or agent.as_tool()"),
    "handoffs": ((Agent, Handoff), "List an Agent, or handoff(agent)"),
    "input_guardrails": (InputGuardrail, "Use @input_guardrail on a function"),
    "output_guardrails": (OutputGuardrail, "Use @output_guardrail on a function"),
}


def check_declarations(start: Agent[Any]) -> None:
    """Finds mistakes in any agent that the run could reach, before anything has happened."""
    agents, seen = [start], {id(start)}
    for agent in agents:  # grows as it is walked
        agent.check_instructions()
        output_schema_for(agent.output_type)
        for field, (allowed, remedy) in _MEMBERS.items():
            for member in getattr(agent, field):
                if not isinstance(member, allowed):
                    name = getattr(member, "name", None) or name_of(member)
                    raise UserError(
                        f"Agent {agent.name!r} has {name!r}, a {type(member).__name__}, "
                        f"in its {field}. {remedy}."
                    )
                target = member if isinstance(member, Agent) else getattr(member, "agent", None)
                if isinstance(target, Agent) and id(target) not in seen:
                    seen.add(id(target))
                    agents.append(target)


def declared_handoffs(agent: Agent[Any]) -> list[Handoff[Any, Any]]:
    return [each if isinstance(each, Handoff) else handoff(each) for each in agent.handoffs]


def _call_name(option: Option) -> str:
    return option.tool_name if isinstance(option, Handoff) else option.name


@dataclass(slots=True)
class Toolset:
    tools: list[Tool]
    handoffs: list[Handoff[Any, Any]]
    by_name: dict[str, Option]
    output_schema: AgentOutputSchemaBase | None

    def find(self, name: str) -> Option | None:
        return self.by_name.get(name) or self.by_name.get(legal_name(name or "_"))


async def make_offer(run: Run) -> Toolset:
    agent = run.agent
    tools = await agent.get_all_tools(run.context)
    handoffs = await enabled(declared_handoffs(agent), run.context, agent)
    options: list[Option] = [tool for tool in tools if isinstance(tool, FunctionTool)]
    options += handoffs
    by_name = {_call_name(option): option for option in options}
    if len(by_name) < len(options):
        _report_collisions(run, [_call_name(option) for option in options])
        # The last of a name wins, and the model is shown only that one.
        winners = set(map(id, by_name.values()))
        tools = [t for t in _once(tools) if id(t) in winners or not isinstance(t, FunctionTool)]
        handoffs = [each for each in _once(handoffs) if id(each) in winners]
    offer = Toolset(tools, handoffs, by_name, output_schema_for(agent.output_type))
    run.describe_agent(offer)
    return offer


def _once(options: list[Any]) -> list[Any]:
    return list({id(option): option for option in options}.values())


def _report_collisions(run: Run, names: list[str]) -> None:
    repeated = sorted({name for name in names if names.count(name) > 1})
    problem = (
        f"Agent {run.agent.name!r} has several tools or handoffs called {', '.join(repeated)}, "
        "and only the last can be reached. Set name_override or tool_name_override."
    )
    if run.config.tool_name_collision_policy == "error":
        raise UserError(problem)
    logger.warning(problem)


def declared_option(agent: Agent[Any], name: str) -> Option | None:
    """The agent's tool or handoff of this name, enabled or not."""
    tools = [tool for tool in agent.tools if isinstance(tool, FunctionTool)]
    options: list[Option] = [*tools, *declared_handoffs(agent)]
    return next((each for each in reversed(options) if _call_name(each) == legal_name(name)), None)
