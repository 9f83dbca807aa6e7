"""`batonpass graph`: the agents as a Mermaid flowchart."""

from typing import Any

import click

from batonpass.agent.agent import Agent
from batonpass.cli.eval_options import agent_argument
from batonpass.cli.printing import json_option, print_json
from batonpass.evals.mermaid import to_mermaid
from batonpass.run.toolset import check_declarations


@click.command("graph")
@agent_argument
@click.option("--tools/--no-tools", default=True, help="Show tools and MCP servers.")
@json_option
def command(agent: Agent[Any], tools: bool, as_json: bool) -> None:
    """Print the agents as a Mermaid flowchart."""
    check_declarations(agent)
    chart = to_mermaid(agent, tools=tools)
    print_json({"mermaid": chart}) if as_json else click.echo(chart)
