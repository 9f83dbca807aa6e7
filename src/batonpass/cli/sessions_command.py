"""`batonpass sessions`: look at stored conversations, and edit them."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import asdict
from functools import wraps
from typing import IO, Any

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from batonpass.base.errors import UserError
from batonpass.cli.printing import clock, describe_item, json_option, print_json
from batonpass.cli.runs_command import existing_store
from batonpass.cli.session_options import (
    SessionDatabase,
    connect,
    db_option,
    describe_undone,
    key_option,
)
from batonpass.cli.terminal import printable
from batonpass.durable.run_store import can_keep_runs
from batonpass.sessions.audit import AuditEntry
from batonpass.sessions.conversation import Conversation
from batonpass.sessions.database import list_sessions
from batonpass.tracing.store import TraceStore

_id_argument = click.argument("session_id", metavar="ID")


@click.group()
def command() -> None:
    """List, show, export, import, undo and delete stored conversations."""


def _in_database(
    *, create: bool = False
) -> Callable[[Callable[..., Coroutine[Any, Any, None]]], Callable[..., None]]:
    """Runs an async command, whose first argument is the database that --db names."""

    def decorate(action: Callable[..., Coroutine[Any, Any, None]]) -> Callable[..., None]:
        async def connected(db: str | None, key_env: str | None = None, **options: Any) -> None:
            async with connect(db, key_env, create=create) as database:
                await action(database, **options)

        return db_option(wraps(action)(lambda **options: asyncio.run(connected(**options))))

    return decorate


async def _exists(conversation: Conversation) -> bool:
    return bool(await conversation.session.get_items(1) or await conversation.audit())


def _unknown(session_id: str) -> UserError:
    return UserError(f"There is no session {session_id!r}. See `batonpass sessions list`.")


async def _existing(database: SessionDatabase, session_id: str) -> Conversation:
    conversation = await database.conversation(session_id)
    if not await _exists(conversation):
        raise _unknown(session_id)
    return conversation


@command.command("list")
@json_option
@_in_database()
async def list_(database: SessionDatabase, as_json: bool) -> None:
    """List the sessions, most recently changed first."""
    listings = await list_sessions(database.opener)
    if as_json:
        print_json([each._asdict() for each in listings])
    elif not listings:
        click.echo("There are no sessions.")
    else:
        table = Table("Session", "Items", "Changed", box=None, pad_edge=False)
        table.columns[0].overflow = "fold"
        for each in listings:
            table.add_row(Text(printable(each.session_id)), str(each.items), clock(each.updated))
        Console().print(table)


@command.command()
@_id_argument
@click.option("--audit", is_flag=True, help="Add undone and blocked items, times and agents.")
@json_option
@key_option
@_in_database()
async def show(database: SessionDatabase, session_id: str, audit: bool, as_json: bool) -> None:
    """Print a conversation, turn by turn."""
    conversation = await _existing(database, session_id)
    if audit:
        entries = await conversation.audit()
        if as_json:
            print_json([asdict(entry) for entry in entries])
        else:
            click.echo(printable("\n".join(map(_describe_entry, entries))))
        return
    turns = await conversation.turns()
    if as_json:
        print_json([{"items": t.items, "tools_run": t.tools_run} for t in turns])
        return
    for number, turn in enumerate(turns, 1):
        click.secho(f"Turn {number}", bold=True)
        click.echo(printable("\n".join(f"  {describe_item(item)}" for item in turn.items)))


def _describe_entry(entry: AuditEntry) -> str:
    about = f"{clock(entry.time)}  {entry.status:<7}  [{entry.agent or '-'}]"
    return f"{about}  {describe_item(entry.item)}"


@command.command()
@_id_argument
@click.argument("file", type=click.File("wb", lazy=True), default="-")
@key_option
@_in_database()
async def export(database: SessionDatabase, session_id: str, file: IO[bytes]) -> None:
    """Write a conversation as JSON Lines, to FILE or standard output."""
    await (await _existing(database, session_id)).export_jsonl(file)


@command.command("import")
@_id_argument
@click.argument("file", type=click.File("rb"))
@key_option
@_in_database(create=True)
async def import_(database: SessionDatabase, session_id: str, file: IO[bytes]) -> None:
    """Fill a new session from JSON Lines in FILE, or - for standard input."""
    count = await (await database.conversation(session_id)).import_jsonl(file)
    click.echo(f"Imported {count} items into {session_id!r}.")


_runs_db_option = click.option(
    "--runs-db",
    metavar="URL",
    envvar="BATONPASS_RUNS_DB",
    show_envvar=True,
    help="The store of its durable runs.  [default: --db]",
)


@command.command()
@_id_argument
@key_option
@_runs_db_option
@_in_database()
async def undo(database: SessionDatabase, session_id: str, runs_db: str | None) -> None:
    """Remove the last turn, and cancel its paused run. The audit still shows it."""
    turn = await (await _existing(database, session_id)).undo()
    click.echo(describe_undone(turn))
    for run_id in turn.paused_run_ids if turn else ():
        try:
            with existing_store(runs_db or database.url) as store:
                await store.cancel(run_id)
            click.echo(printable(f"Cancelled its run {run_id!r}."))
        except UserError as error:
            hint = "It cannot go on; to take it off the waiting list, use `batonpass runs cancel`."
            click.echo(printable(f"Its run {run_id!r} was not cancelled. {error} {hint}"), err=True)


@command.command()
@_id_argument
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@_runs_db_option
@_in_database()
async def delete(
    database: SessionDatabase, session_id: str, yes: bool, runs_db: str | None
) -> None:
    """Erase a conversation, its audit, its durable runs and its local traces, for good."""
    if not yes:
        click.confirm(f"Erase {session_id!r}, with its audit, runs and traces?", abort=True)
    conversation = Conversation(database.opener(session_id))  # erasing needs no key
    known = await _exists(conversation)
    runs = 0
    if runs_db or can_keep_runs(database.url):  # first, or a live run would write to it again
        with existing_store(runs_db or database.url) as store:
            runs = await store.delete_session(session_id)
    await conversation.clear()
    # Traces outlive a session that has expired or was cleared, so they are erased either way.
    traces = TraceStore().delete_session(session_id)
    if not (known or traces or runs):
        raise _unknown(session_id)
    session = f"session {session_id!r}" if known else f"no session (there is no {session_id!r})"
    session += f", {runs} {'run' if runs == 1 else 'runs'}" if runs else ""
    click.echo(f"Erased {session} and {traces} {'trace' if traces == 1 else 'traces'}.")
