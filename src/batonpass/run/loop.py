"""The run loop. It looks at the journal, does the next thing, and records it there.

A run that was paused, restored or killed is only a longer journal: the loop cannot tell.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from batonpass import tracing
from batonpass.agent.output_schema import output_schema_for
from batonpass.base.errors import MaxTurnsExceeded
from batonpass.history.items import to_items
from batonpass.journal.entries import Paused
from batonpass.run import run_spans as spans
from batonpass.run.sinks.session import save
from batonpass.run.steps import guardrails, output
from batonpass.run.steps.ask import open_turn
from batonpass.run.steps.handoff import hand_off
from batonpass.run.steps.tools import settle_tool_calls
from batonpass.run.toolset import make_offer

if TYPE_CHECKING:
    from batonpass.run.run import Run


async def advance(run: Run) -> None:
    """Goes on until the run has finished, waits for a person, or was asked to stop."""
    journal = run.journal
    if journal.tripped:
        raise guardrails.tripwire(journal.tripped)
    going = True
    while going and not journal.finished:
        going = await _run_agent(run)


async def _run_agent(run: Run) -> bool:
    """The turns of one agent, up to a handoff or the end. False if the run stops short."""
    journal, agent, handoffs = run.journal, run.agent, run.journal.handoffs
    schema = output_schema_for(agent.output_type)
    span = run.agent_span = tracing.agent_span(
        agent.name, [], [], schema.name() if schema else "str", disabled=run.config.tracing_disabled
    )
    run.context.turn_input = to_items(journal.input)  # type: ignore[assignment]
    if run.stream:
        run.stream.agent_updated(agent)
    with span:
        try:
            while journal.handoffs == handoffs and not journal.finished:
                if journal.proposed:
                    await output.accept(run, journal.proposed)
                elif not await _take_turn(run):
                    return False
                await save(run)
        except Exception as error:
            if not (span.error or journal.tripped):
                spans.note_error("Error in agent run", error=spans.error_text(run, error))
            raise
    return True


async def _take_turn(run: Run) -> bool:
    journal = run.journal
    if not journal.turn:
        if run.stop_after_turn:
            return False
        if run.max_turns is not None and len(journal.responses) >= run.max_turns:
            spans.note_error("Max turns exceeded", max_turns=run.max_turns)
            error = MaxTurnsExceeded(f"Max turns ({run.max_turns}) exceeded")
            await output.propose(run, await output.handled(run, "max_turns", error))
            return True

    run.turn_number = len(journal.responses) + (journal.turn is None)
    with spans.turn_span(run):
        offer = await (make_offer(run) if journal.turn else open_turn(run))
        turn = journal.open_turn
        await settle_tool_calls(run, offer)
        requested = [call for call in turn.calls.values() if call.callee.kind == "handoff"]
        if requested and not turn.open_tool_calls():
            await hand_off(run, offer, requested)
        if not all(call.done for call in turn.calls.values()):
            _pause(run)
            return False
        if journal.turn:
            await output.conclude(run, offer)
    return True


def _pause(run: Run) -> None:
    # An unknown outcome leaves no mark, so that the run ends as if it had never been killed.
    if all(request.reason == "needs_approval" for request in run.approvals.pending()):
        run.journal.append(Paused(store=not output.may_withhold(run)))
