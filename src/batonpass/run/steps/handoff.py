"""Closes a turn by passing the conversation to another agent."""

from __future__ import annotations

from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any

from batonpass import tracing
from batonpass.agent.handoff_tool import Handoff, HandoffInputData
from batonpass.agent.nested_history import nest_handoff_history
from batonpass.base import jsonio
from batonpass.base.callbacks import resolved
from batonpass.base.errors import RunAborted, UserError
from batonpass.base.log import logger
from batonpass.history.items import call_output, to_items
from batonpass.history.origins import match_sources
from batonpass.history.run_items import RunItem, ToolApprovalItem, plain_items
from batonpass.history.turns import IGNORED_HANDOFF
from batonpass.journal.entries import Done, HandedOff
from batonpass.run import run_spans as spans
from batonpass.run.sinks import trace as records
from batonpass.run.steps import tool_kind as calls
from batonpass.run.steps.request import guard_injected

if TYPE_CHECKING:
    from batonpass.agent.agent import Agent
    from batonpass.journal.open_turn import Call
    from batonpass.run.run import Run
    from batonpass.run.toolset import Toolset


async def hand_off(run: Run, offer: Toolset, requested: list[Call]) -> None:
    """The first request wins. The turn stays open if that one fails or waits for a person."""
    call, *others = requested
    for other in others:
        if not other.done:
            calls.answer(run, other, IGNORED_HANDOFF)
    handoff = calls.find_option(run, offer, call)
    if not isinstance(handoff, Handoff):
        return await calls.answer_missing(run, call)
    source, rewrite = run.agent, _history_filter(run, handoff)
    with tracing.handoff_span(source.name, disabled=run.config.tracing_disabled) as span:
        if not call.done:
            await _settle(run, handoff, call)
        if not (target := call.done and call.done.agent):
            return None
        span.span_data.to_agent = target.name
        if others:
            names = [getattr(offer.find(each.name), "agent_name", each.name) for each in requested]
            spans.note_error("Multiple handoffs requested", requested_agents=names)
        if run.hooks:
            await run.hooks.on_handoff(context=run.context, from_agent=source, to_agent=target)
        if source.hooks:
            await source.hooks.on_handoff(run.context, agent=target, source=source)
        if rewrite:
            return await _hand_off_filtered(run, target, rewrite)
        return run.journal.append(HandedOff(target))


async def _settle(run: Run, handoff: Handoff[Any, Any], call: Call) -> None:
    if call.attempts and not handoff.idempotent:
        verdict = call.verdict
        if not verdict:
            return calls.ask(run, call)
        if verdict.result is not None and handoff.agent:
            return _acknowledge(run, handoff, call, handoff.agent)
        if not verdict.approved:
            return await calls.answer_refused(run, call, verdict)
    async with calls.recorded(run, call, takes_context=True):
        await calls.start(run, call)
        try:
            target = await handoff.on_invoke_handoff(run.context, call.arguments)
        except Exception as error:
            spans.note_error("Handoff invocation failed")
            if isinstance(error, RunAborted) or not handoff.failure_error_function:
                raise
            text = await resolved(handoff.failure_error_function(run.context, error))
            return calls.answer(run, call, text)
        return _acknowledge(run, handoff, call, target)


def _acknowledge(run: Run, handoff: Handoff[Any, Any], call: Call, target: Agent[Any]) -> None:
    item = call_output(call.id, handoff.get_transfer_message(target))
    run.journal.append(Done(call.id, item, item["output"], agent=target))


def _history_filter(run: Run, handoff: Handoff[Any, Any]) -> Any:
    config = run.config
    on_server = run.journal.begun.chains and run.session is None
    if chosen := handoff.input_filter or config.handoff_input_filter:
        if on_server or not callable(chosen):
            raise UserError(
                f"The input filter of the handoff to {handoff.agent_name!r} must be a function, "
                "and cannot change a conversation that only the provider holds. Use a session."
            )
        return chosen
    nests = handoff.nest_handoff_history
    if not (config.nest_handoff_history if nests is None else nests):
        return None
    if on_server:
        logger.warning("nest_handoff_history is ignored: only the provider holds the conversation.")
        return None
    return partial(nest_handoff_history, history_mapper=config.handoff_history_mapper)


async def _hand_off_filtered(run: Run, target: Agent[Any], rewrite: Any) -> None:
    journal, source = run.journal, run.agent
    this_turn = _conversation(journal.new_items[journal.open_turn.start :])
    before = jsonio.copy(journal.history + plain_items(this_turn))  # a filter may edit in place
    input = journal.input if isinstance(journal.input, str) else tuple(jsonio.copy(journal.input))
    data = HandoffInputData(input, _conversation(journal.carried), this_turn, run.context)
    data = await resolved(rewrite(data))
    if not isinstance(data, HandoffInputData):
        raise UserError(
            f"The input filter of the handoff to {target.name!r} returned {type(data).__name__}. "
            "Return a HandoffInputData, such as data.clone(new_items=...)."
        )

    items = to_items(data.input_history)
    guarded = guard_injected(run, items, match_sources(items, before), before)
    is_same_text = isinstance(data.input_history, str) and guarded == items
    journal.append(
        HandedOff(
            target,
            str(data.input_history) if is_same_text else guarded,
            _guarded(run, data.pre_handoff_items, before),
            _guarded(run, data.new_items, before),
            None if data.input_items is None else _guarded(run, data.input_items, before),
        )
    )
    if not run.config.tracing_disabled and tracing.is_recording():
        records.filtered_handoff(run, source.name, before)


def _conversation(items: Any) -> tuple[RunItem, ...]:
    return tuple(item for item in items if not isinstance(item, ToolApprovalItem))


def _guarded(run: Run, filtered: Any, before: list[Any]) -> list[RunItem]:
    items = list(_conversation(filtered))
    plain = plain_items(items)
    for at, safe in enumerate(guard_injected(run, plain, match_sources(plain, before), before)):
        if safe is not plain[at]:
            items[at] = copy(items[at])
            items[at].raw_item = safe
    return items
