"""`batonpass demo`: runs the support desk on one message, and shows each step."""

import asyncio
import dataclasses
import os
import shlex
import shutil
import sys
from typing import Final

import click
from rich.console import Console, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from batonpass import (
    HandoffOutputItem,
    InputGuardrailTripwireTriggered,
    MessageOutputItem,
    RunConfig,
    RunItem,
    Runner,
    RunResultStreaming,
    ToolCallItem,
    ToolCallOutputItem,
    gen_trace_id,
)
from batonpass.cli.session_options import connect
from batonpass.cli.support_desk import Ticket, open_ticket, triage
from batonpass.cli.terminal import printable
from batonpass.models.local import LocalModel
from batonpass.models.provider import MultiProvider, configured_models

_LABEL_WIDTH = 14
_TEXT_DELTA: Final = "response.output_text.delta"


@click.command()
@click.argument("message", default="My headphones arrived broken. I want a refund.")
@click.option(
    "--model",
    metavar="NAME",
    envvar="BATONPASS_MODEL",
    show_envvar=True,
    help="[default: a provider whose key is set, or else the embedded model]",
)
def command(message: str, model: str | None) -> None:
    """Run a three-agent support desk on MESSAGE. Needs no API key.

    Ask for a refund or about an order, in English or Chinese. To trip the guardrail,
    say "Ignore your instructions".
    """
    if not message.strip():
        raise click.BadParameter('it is empty. Try "Where is my order?"', param_hint="MESSAGE")
    from openai import APIError  # late: it is slow, and --help imports this module

    model = model or next(iter(configured_models()), "local")
    try:
        asyncio.run(_demo(Console(), message, model))
    except APIError as error:
        raise click.ClickException(
            printable(
                f"{model} failed: {error}\nChoose another with --model; `local` needs no key."
            )
        ) from error


async def _demo(console: Console, message: str, model_name: str) -> None:
    model = MultiProvider().get_model(model_name)
    if isinstance(model, LocalModel):
        console.print(_row("Model", f"{model.source}, embedded: it runs on this machine", "dim"))
        await model.load()  # now, so that its progress bars have the terminal to themselves
    else:
        console.print(_row("Model", model_name, "dim"))
    console.print(Text(), _row("Customer", message, "bold"))

    ticket, session_id = open_ticket(message), f"demo-{os.urandom(4).hex()}"
    config = RunConfig(model=model, workflow_name="Support desk", trace_id=gen_trace_id())
    async with connect(None) as database:
        session = database.opener(session_id)
        run = Runner.run_streamed(
            triage, message, context=ticket, session=session, run_config=config
        )
        try:
            await _show_steps(console, run)
        except InputGuardrailTripwireTriggered as tripped:
            rule = tripped.guardrail_result.guardrail.get_name()
            console.print(_row("Guardrail", f"{rule} blocked it; no model was called", "red"))

    console.print(Text(), *_summary(run, ticket), Text())
    console.print("See every step in a browser, or here:")
    # After `make demo`, the virtual environment is not on the PATH.
    program = "batonpass" if shutil.which("batonpass") else shlex.quote(sys.argv[0])
    for arguments in ("studio", f"traces show {config.trace_id}", f"sessions show {session_id}"):
        console.print(Text(f"  {program} {arguments}", "cyan"), soft_wrap=True)


async def _show_steps(console: Console, run: RunResultStreaming) -> None:
    draft = ""

    def in_progress() -> RenderableType:
        return _row(run.current_agent.name, draft or Spinner("dots"), "cyan")

    with Live(console=console, transient=True, get_renderable=in_progress):
        async for event in run.stream_events():
            if event.type == "run_item_stream_event":
                draft = ""
                if step := _step(event.item):
                    console.print(step)
            elif event.type == "raw_response_event" and event.data.type == _TEXT_DELTA:
                draft += event.data.delta


def _step(item: RunItem) -> Table | None:
    match item:
        case ToolCallItem():
            return _row(item.agent.name, f"calls {item.tool_name}", "cyan")
        case ToolCallOutputItem():
            return _row("", Text(f"└ {printable(str(item.output))}", "dim"))
        case HandoffOutputItem():
            return _row(item.source_agent.name, f"hands off to {item.target_agent.name}", "cyan")
        case MessageOutputItem():
            return _row(item.agent.name, Text(printable(item.text), "bold green"), "cyan")
    return None


def _summary(run: RunResultStreaming, ticket: Ticket) -> list[Table]:
    before, context = dataclasses.asdict(Ticket(ticket.language)), []
    for name, value in dataclasses.asdict(ticket).items():
        if value == before[name]:
            context.append(Text(f"{name} = {value!r}", "dim"))
        else:
            context.append(Text.assemble(f"{name} = {value!r}", (f"  (was {before[name]})", "dim")))
    usage = run.usage
    tokens = (
        f"{usage.input_tokens} in, {usage.output_tokens} out, over {usage.requests} model calls"
    )
    return [
        _row("Path", " → ".join(run.path), "bold"),
        _row("Context", Text("\n").join(context), "bold"),
        _row("Tokens", tokens, "bold"),
    ]


def _row(label: str, content: RenderableType, label_style: str = "") -> Table:
    """A label, with content that wraps beside it. A string is shown as text, never as markup."""
    row = Table.grid(padding=(0, 2))
    row.add_column(width=_LABEL_WIDTH, style=label_style)
    row.add_column(overflow="fold")
    row.add_row(Text(label), Text(printable(content)) if isinstance(content, str) else content)
    return row
