"""The journal's first entry: the input, and what the session and the provider already hold."""

from __future__ import annotations

import os
from functools import partial
from typing import TYPE_CHECKING, Any

from batonpass import tracing
from batonpass.agent.agent import Agent, enabled
from batonpass.agent.model_settings import ModelSettings
from batonpass.base import jsonio
from batonpass.base.callbacks import resolved
from batonpass.base.errors import ModelBehaviorError, UserError
from batonpass.base.log import logger
from batonpass.history.items import Item, text_of, to_items
from batonpass.history.origins import match_sources
from batonpass.history.pairing import as_repeated, call_id_of, is_call, is_result
from batonpass.journal.entries import Begun, Link, Spent
from batonpass.models.call import call_model
from batonpass.models.interface import Model, ModelRequest
from batonpass.run.sinks.session import digest
from batonpass.run.steps.request import guard_injected, model_tracing, resolve_model
from batonpass.run.toolset import declared_handoffs

if TYPE_CHECKING:
    from batonpass.run.run import Run
    from batonpass.sessions.access import Chain, SessionAccess


async def begin(run: Run) -> None:
    journal, trace = run.journal, tracing.get_current_trace()
    held_by_caller = run.previous_response_id or run.conversation_id
    entry = Begun(
        os.urandom(12).hex(),
        journal.starting_agent,
        journal.input,
        chains=bool(held_by_caller or run.auto_previous_response_id),
        link=Link(run.previous_response_id, None, 0) if held_by_caller else None,
        conversation_id=run.conversation_id,
        omit_reasoning_ids=run.config.reasoning_item_id_policy == "omit",
        trace=trace.to_json() if trace else None,
        run_id=run.run_id,
    )
    summaries: list[Spent] = []
    if run.access:
        await _recall(run, run.access, entry, summaries)
    journal.append(entry)
    for spent in summaries:
        journal.append(spent)
    await run.commit()


async def _recall(run: Run, access: SessionAccess, entry: Begun, spent: list[Spent]) -> None:
    recalled = await access.recall(partial(_summarise, run, spent))
    entry.recalled = history = recalled.items + await _calls_answered(run, to_items(entry.input))
    if run.config.session_input_callback:
        entry.prepared, entry.prepared_new = await _prepare(run, history, to_items(entry.input))
    if run.config.resume_last_agent and recalled.last_agent:
        entry.first_agent = await _handoff_target(run, entry.agent, recalled.last_agent)
    seen = history if entry.prepared is None else entry.prepared
    if not (given := run.previous_response_id):
        entry.link = _still_held(recalled.chain, seen) if entry.chains else None
    elif known := await access.chain_of(given):
        entry.link = _still_held(known, seen)
    else:  # an id from elsewhere: the caller says that it covers the session
        entry.link = Link(given, None, len(history)) if seen[: len(history)] == history else None


async def _calls_answered(run: Run, input: list[Item]) -> list[Item]:
    """The stored calls whose results the caller brings. Without those, `recall` left them out."""
    wanted = {call_id_of(item) for item in input if is_result(item)}
    wanted -= {call_id_of(item) for item in input if is_call(item)}
    if not wanted or run.session is None:
        return []
    stored = to_items(await run.session.get_items())
    latest = {call_id_of(item): item for item in stored if call_id_of(item) in wanted}
    return [as_repeated(item) for item in latest.values() if is_call(item)]


def _still_held(chain: Chain | None, history: list[Item]) -> Link | None:
    """Any pop, undo, filter or window changes the digest, and so ends the chain."""
    if chain and digest(history[: chain.held]) == chain.digest:
        return Link(chain.response_id, chain.scope, chain.held)
    return None


async def _prepare(run: Run, history: list[Item], new: list[Item]) -> tuple[list[Item], list[int]]:
    callback = run.config.session_input_callback
    if not callable(callback):
        raise UserError("session_input_callback must be a function of (history, new_input).")
    lent = jsonio.copy(history)
    combined = await resolved(callback(list(lent), jsonio.copy(new)))
    if not isinstance(combined, list):
        raise UserError("session_input_callback must return a list of input items.")
    items, old = to_items(combined), set(map(id, lent))
    # An item is the session's if it is one that was lent, however edited, or a copy of one.
    others = [at for at, item in enumerate(items) if id(item) not in old]
    backwards = match_sources([items[at] for at in reversed(others)], new + history)
    matches = zip(others, reversed(backwards), strict=True)
    fresh = [at for at, match in matches if match is None or match < len(new)]
    return guard_injected(run, items, match_sources(items, history + new), history + new), fresh


async def _handoff_target(run: Run, start: Agent[Any], name: str) -> Agent[Any] | None:
    """The agent called `name`, if handoffs that are enabled now still lead to it."""
    agents, seen = [start], {id(start)}
    for agent in agents:  # grows as it is walked
        if agent.name == name:
            return agent
        for handoff in await enabled(declared_handoffs(agent), run.context, agent):
            if handoff.agent and id(handoff.agent) not in seen:
                seen.add(id(handoff.agent))
                agents.append(handoff.agent)
    logger.warning("No enabled handoff leads from %r to %r, which answered last.", start.name, name)
    return None


async def _summarise(
    run: Run, spent: list[Spent], model: Model | str, instructions: str, input: list[Item]
) -> str:
    run.spend("requests")
    settings = ModelSettings(store=_stores(run))
    request = ModelRequest(instructions, input, settings, [], None, [], model_tracing(run))
    response = await call_model(resolve_model(run, model), request)
    spent.append(Spent("(summary)", response.usage))
    run.count_usage("(summary)", response.usage)
    if response.incomplete_reason:
        raise ModelBehaviorError(f"the summary was cut short ({response.incomplete_reason})")
    return "".join(text_of(item) for item in response.items if item.get("type") == "message")


def _stores(run: Run) -> bool | None:
    """A run that leaves no copy with the provider must not leave one through its summary."""
    return run.agent.model_settings.resolve(run.config.model_settings).store
