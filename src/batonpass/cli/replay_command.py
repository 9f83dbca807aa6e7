"""`batonpass replay`: a stored run against today's code, offline."""

import asyncio
from typing import Any

import click

from batonpass.agent.agent import Agent
from batonpass.base import jsonio
from batonpass.base.errors import UserError
from batonpass.cli import eval_options as options
from batonpass.cli.printing import json_option, print_json
from batonpass.cli.terminal import printable
from batonpass.evals.contexts import make_context
from batonpass.evals.replaying import Replay, replay

_COLOURS = {"-": "red", "+": "green", "@": "cyan"}


@click.command("replay")
@click.argument("trace_id")
@options.agent_argument
@click.option("--context", "fields", metavar="JSON", help="The fields of the run's context.")
@options.context_type_option
@options.run_config_option
@options.run_tools_option
@json_option
def command(
    trace_id: str,
    agent: Agent[Any],
    fields: str | None,
    context_type: Any,
    as_json: bool,
    **settings: Any,
) -> None:
    """Rerun a stored trace against today's code.

    The model's answers and the tools' results come from the trace. The first request that
    differs is shown as a diff, with exit status 1. TRACE_ID may be the start of one, or "last".
    """
    with options.program_output_aside():
        context = make_context(agent, context_type, None if fields is None else _parsed(fields))
        result = asyncio.run(replay(trace_id, agent, context=context, **settings))
    print_json(result) if as_json else _print(result, has_context=fields is not None)
    if result.difference:
        raise SystemExit(1)


def _parsed(text: str) -> dict[str, Any]:
    try:
        if isinstance(fields := jsonio.decode(text), dict):
            return fields
    except ValueError:
        pass
    raise UserError('--context must be a JSON object, such as \'{"plan": "pro"}\'.')


def _print(result: Replay, has_context: bool) -> None:
    same = f"{result.requests} {'request' if result.requests == 1 else 'requests'} as recorded"
    click.secho(printable(f"{result.trace_id} · {' → '.join(result.path)} · {same}"), dim=True)
    if not result.difference:
        return click.secho("No difference.", fg="green")
    click.secho(printable(result.difference), bold=True)
    for line in printable(result.diff).split("\n") if result.diff else ():
        click.secho(line, fg=_COLOURS.get(line[:1]))
    if not has_context:
        hint = "If the run had a context or a RunConfig, pass --context or --run-config."
        click.secho(hint, dim=True, err=True)
    return None
