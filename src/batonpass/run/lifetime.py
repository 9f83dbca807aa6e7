"""What surrounds the loop: the store, the session, the trace, the deadline, and failure."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING

from batonpass import tracing
from batonpass.base.errors import AgentsException, BudgetExceeded, ContextLeakError, UserError
from batonpass.base.log import logger
from batonpass.base.privacy import current_privacy
from batonpass.journal.entries import Salvaged
from batonpass.run import run_spans as spans
from batonpass.run.loop import advance
from batonpass.run.result import error_details
from batonpass.run.run import current_run
from batonpass.run.sinks import trace as records
from batonpass.run.sinks.recorder import Recorder
from batonpass.run.sinks.session import save
from batonpass.run.steps import output
from batonpass.run.steps.begin import begin
from batonpass.run.toolset import check_declarations
from batonpass.sessions.access import open_session

if TYPE_CHECKING:
    from batonpass.run.run import Run


async def execute(run: Run) -> None:
    check_declarations(run.journal.starting_agent)
    privacy = run.settle_privacy()
    privacy_token, run_token = current_privacy.set(privacy), current_run.set(run)
    try:
        async with AsyncExitStack() as held:
            await _take_hold(run, held)
            with spans.run_trace(run), spans.task_span(run), records.outcome(run):
                await _run_to_rest(run)
    except Exception as error:
        if isinstance(error, AgentsException):
            error.run_data = error_details(run)
        if run.boundary.masker():
            run.boundary.raise_masked(error)
        raise
    finally:
        run.ended, run.journal.on_item = True, None
        current_run.reset(run_token)
        current_privacy.reset(privacy_token)


async def _take_hold(run: Run, held: AsyncExitStack) -> None:
    if run.store and run.run_id:
        log = await held.enter_async_context(run.store.open(run.run_id, run.session))
        run.recorder = Recorder(run.run_id, log, run.journal, run.context, run.boundary)
        run.recorder.load(run.answers)
    elif run.journal.parent and run.outer:
        run.recorder = run.outer.recorder
    if run.config.budget and run.config.budget.seconds is not None:
        await held.enter_async_context(_deadline(run.config.budget.seconds))
    if run.session is not None:
        opening = open_session(run.session, run.config.session_settings, run.context)
        run.access = await held.enter_async_context(opening)
        written = run.journal.last_key
        if written and not run.journal.finished and await run.access.was_undone(written):
            raise UserError(
                "This run's turn was undone in its session while the run was paused, so it cannot "
                "go on. Begin a new run."
            )
    run.journal.on_item = run.stream.item_reported if run.stream else None
    run.start_meters()


async def _run_to_rest(run: Run) -> None:
    journal = run.journal
    try:
        if not journal.entries:
            await begin(run)
        if not run.config.tracing_disabled and tracing.is_recording():
            records.run_begun(run)
        await advance(run)
    except BaseException as error:
        await _keep_finished_work(run, error)
        raise
    await save(run, last=journal.finished)
    if run.recorder and not journal.parent:
        await run.recorder.commit("finished" if journal.finished else "paused")


@asynccontextmanager
async def _deadline(seconds: float) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds) as deadline:
            yield
    except TimeoutError:
        if deadline.expired():
            raise BudgetExceeded("seconds", seconds, seconds) from None
        raise


async def _keep_finished_work(run: Run, failure: BaseException) -> None:
    journal = run.journal
    if isinstance(failure, GeneratorExit) or not journal.entries:
        return
    # A durable run keeps its open turn in the store, to be finished by the next attempt.
    if journal.turn and not run.recorder:
        journal.append(Salvaged(output.WITHHELD if output.may_withhold(run) else None))
    try:
        await run.commit()
        if journal.turn or not isinstance(failure, ContextLeakError):
            await save(run, last=True)
            await run.commit()
    except Exception as error:
        if type(error) is not type(failure):
            logger.warning("The failed run's finished work could not be saved: %s", error)
