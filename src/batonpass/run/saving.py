"""Tells the session what the journal says that it is owed, one batch at a time."""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING

from batonpass.agent.graph import reachable_agents
from batonpass.base import jsonio
from batonpass.base.callbacks import uninterrupted
from batonpass.history.items import PLACEHOLDER_ID, Item
from batonpass.history.pairing import call_id_of, is_call, is_result
from batonpass.run.entries import Saved, Saving
from batonpass.sessions.access import Batch, Chain, SessionAccess

if TYPE_CHECKING:
    from batonpass.run.journal import Journal
    from batonpass.run.run import Run


def digest(items: list[Item]) -> str:
    """Shows, in a later run, whether the history is still what the provider holds."""
    return hashlib.sha256(jsonio.encode(items)).hexdigest()


async def save(run: Run, *, last: bool = False) -> None:
    """A write that has begun is finished, even if the run is cancelled."""
    journal = run.journal
    if run.access and (journal.saving or journal.backlog) and (last or not _may_block_input(run)):
        await uninterrupted(_write_owed(run, run.access))


def _may_block_input(run: Run) -> bool:
    """Input that a later agent's guardrail could block must not be stored yet."""
    return run.config.run_handoff_input_guardrails and any(
        agent.input_guardrails for agent in reachable_agents(run.journal.starting_agent)[1:]
    )


async def _write_owed(run: Run, access: SessionAccess) -> None:
    journal = run.journal
    if journal.saving:
        await access.write(_batch(journal), unconfirmed=True)
        journal.append(Saved())
    if journal.backlog:
        journal.append(Saving(await _calls_to_repeat(journal, access, journal.backlog.items)))
        await run.commit()
        await access.write(_batch(journal))
        journal.append(Saved())


async def _calls_to_repeat(
    journal: Journal, access: SessionAccess, items: list[Item]
) -> list[Item]:
    """If the session moved on during a pause, late results are stored with their calls again."""
    here = {call_id_of(item) for item in items if is_call(item)}
    late = [call_id_of(item) for item in items if is_result(item) and call_id_of(item) not in here]
    stored = [journal.calls_made[call_id] for call_id in late if call_id in journal.calls_made]
    if not stored or await access.ends_with(journal.last_saved):
        return []
    return [{**call, "id": PLACEHOLDER_ID} for call in stored if call["type"] == "function_call"]


def _batch(journal: Journal) -> Batch:
    owed, link = journal.saving, journal.link
    assert owed
    key = f"{journal.begun.key}-{journal.writes}"
    batch = Batch(key, owed.agent, owed.items, owed.blocked, owed.hidden_tools)
    if owed.finishes:
        batch.answered_by = owed.agent
        if link and link.response_id and link.scope is not None:
            held = journal.history[: link.held]
            batch.chain = Chain(link.response_id, link.scope, link.held, digest(held))
    return batch
