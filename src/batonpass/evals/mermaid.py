"""An agent graph as a Mermaid flowchart, which GitHub and most documentation tools draw."""

import re
from typing import Any

from batonpass.agent.agent import Agent
from batonpass.agent.graph import edges, reachable_agents
from batonpass.base.jsonio import well_formed
from batonpass.evals.merged import own_tools

_MARKUP = re.compile(r"[^\w .,()/-]")


def to_mermaid(start: Agent[Any], *, tools: bool = True) -> str:
    """Solid arrows are handoffs, and dotted ones lead to agents used as tools."""
    nodes: dict[object, str] = {}
    declarations, links = [], []

    def node(key: object, name: str, shape: str = "[{}]") -> str:
        if key not in nodes:
            nodes[key] = f"n{len(nodes)}"
            declarations.append(nodes[key] + shape.format(_quoted(name)))
        return nodes[key]

    for agent in reachable_agents(start):
        source = node(id(agent), agent.name)
        for edge in edges(agent):
            target = node(id(edge.target) if edge.target else edge.target_name, edge.target_name)
            links.append(f"{source} {'-->' if edge.kind == 'handoff' else '-.->'} {target}")
        if tools:
            helpers = [node(id(tool), tool.name, "([{}])") for tool in own_tools(agent)]
            helpers += [node(id(server), server.name, "[({})]") for server in agent.mcp_servers]
            links += [f"{source} -.- {helper}" for helper in helpers]
    return "\n    ".join(["flowchart LR", *declarations, *links])


def _quoted(name: str) -> str:
    """Mermaid reads HTML and Markdown in a label, but not in a character's number."""
    return '"' + (_MARKUP.sub(lambda match: f"#{ord(match[0])};", well_formed(name)) or " ") + '"'
