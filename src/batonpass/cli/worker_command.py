"""`batonpass worker`: carry out the runs that a `RunQueue` submits."""

from __future__ import annotations

import asyncio
import logging
import signal
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from batonpass.base.errors import UserError
from batonpass.cli.runs_command import db_option
from batonpass.cli.target import load_agent, load_object
from batonpass.durable.run_store import LEASE_SECONDS

if TYPE_CHECKING:
    from batonpass.durable.worker import Worker

_SIGNALS = signal.SIGTERM, signal.SIGINT
_RUN_OPTIONS = ("run_config", "hooks", "max_turns", "error_handlers", "auto_previous_response_id")


@click.command(context_settings={"show_default": True})
@click.argument("target", metavar="MODULE:AGENT")
@db_option
@click.option("--concurrency", type=click.IntRange(1), default=16, help="Runs at a time.")
@click.option(
    "--context",
    metavar="MODULE:FUNCTION",
    help="Makes a run's context, with its Private fields, from the JSON that was submitted.",
)
@click.option(
    "--session",
    metavar="MODULE:FUNCTION",
    help="Gives the session with an id. Without it, sessions are kept in --db.",
)
@click.option(
    "--options",
    metavar="MODULE:DICT",
    help="More arguments of Runner.run, such as run_config, hooks and max_turns.",
)
@click.option(
    "--tries", type=click.IntRange(1), default=3, help="Workers' deaths before a run is parked."
)
@click.option(
    "--drain",
    type=click.FloatRange(0, 86400),
    default=25,
    metavar="SECONDS",
    help="How long the runs in hand may go on after SIGTERM.",
)
@click.option(
    "--lease",
    type=float,
    default=LEASE_SECONDS,
    metavar="SECONDS",
    help="How long a silent worker keeps its runs.",
)
def command(
    target: str,
    db: str,
    concurrency: int,
    context: str | None,
    session: str | None,
    options: str | None,
    tries: int,
    drain: float,
    lease: float,
) -> None:
    """Carry out the runs that are submitted for an agent."""
    from batonpass.durable.worker import Worker

    worker = Worker(
        load_agent(target),
        db,
        make_context=_load_function(context),
        make_session=_load_function(session),
        options=_load_options(options),
        tries=tries,
        lease_seconds=lease,
    )
    handler, logger = logging.StreamHandler(), logging.getLogger("batonpass.worker")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    if not logger.hasHandlers():  # or the program has set up its own logging
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
    asyncio.run(_serve(worker, concurrency, drain))


def _load_function(target: str | None) -> Any:
    function = load_object(target) if target else None
    if target and not callable(function):
        raise UserError(f"{target!r} is a {type(function).__name__}. Name a function.")
    return function


def _load_options(target: str | None) -> Any:
    options = load_object(target) if target else {}
    if not isinstance(options, Mapping) or not set(options).issubset(_RUN_OPTIONS):
        raise UserError(f"{target!r} must be a dict with some of: {', '.join(_RUN_OPTIONS)}.")
    return options


async def _serve(worker: Worker, concurrency: int, drain: float) -> None:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()

    def begin_draining(*_: object) -> None:
        loop.call_soon_threadsafe(stop.set)
        for each in _SIGNALS:  # a second signal ends the process at once
            signal.signal(each, signal.SIG_DFL)

    for each in _SIGNALS:
        signal.signal(each, begin_draining)
    await worker.serve(concurrency, stop, drain)
