"""`batonpass check`: mistakes in an agent graph, found without calling a model."""

from dataclasses import replace
from typing import Any

import click
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from batonpass.agent.agent import Agent
from batonpass.cli.eval_options import agent_argument, run_config_option
from batonpass.cli.printing import brief, json_option, print_json
from batonpass.cli.terminal import printable
from batonpass.evals.checks import Finding, PromptSize, check_agents, prompt_sizes
from batonpass.run.config import RunConfig

_STYLES = {"error": "bold red", "warning": "bold yellow"}


@click.command("check")
@agent_argument
@click.option("--model", help="Check schemas against this model's provider, for every agent.")
@run_config_option
@click.option("--strict", is_flag=True, help="Exit 1 on warnings too.")
@json_option
def command(
    agent: Agent[Any], model: str | None, run_config: RunConfig | None, strict: bool, as_json: bool
) -> None:
    """Find mistakes in agents, with no model call.

    It exits 1 if it finds an error.
    """
    config = run_config or RunConfig()
    findings = check_agents(agent, replace(config, model=model or config.model))
    if as_json:
        print_json({"findings": findings, "prompt_sizes": prompt_sizes(agent)})
    else:
        _print(findings, prompt_sizes(agent))
    if any(strict or finding.level == "error" for finding in findings):
        raise SystemExit(1)


def _print(findings: list[Finding], sizes: list[PromptSize]) -> None:
    console = Console()
    for each in findings:
        level, rule = (f"{each.level} ", _STYLES[each.level]), (f" {each.rule}", "dim")
        console.print(Text.assemble(level, brief(each.agent, "bold"), rule))
        console.print(Text(printable(each.message) + "\n"))
    titles = "Instructions", "Tools", "Total"
    columns = (Column(title, justify="right") for title in titles)
    table = Table("Prompt size, in estimated tokens", *columns, box=None, pad_edge=False)
    for size in sizes:
        is_partial = size.instructions is None or size.mcp_servers
        table.add_row(
            brief(size.agent),
            "dynamic" if size.instructions is None else f"{size.instructions:,}",
            f"{size.tools:,}{' + MCP' if size.mcp_servers else ''}",
            f"{'over ' if is_partial else ''}{(size.instructions or 0) + size.tools:,}",
        )
    errors = sum(finding.level == "error" for finding in findings)
    counts = {"agent": len(sizes), "error": errors, "warning": len(findings) - errors}
    console.print(table, "")
    console.print(Text(", ".join(f"{n} {noun}{'s' * (n != 1)}" for noun, n in counts.items())))
