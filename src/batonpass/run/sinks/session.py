"""Tells the session what the journal says that it is owed, one batch at a time."""

from __future__ import annotations

import hashlib
import os
from typing import TYPE_CHECKING

from batonpass.agent.graph import reachable_agents
from batonpass.base import jsonio
from batonpass.base.callbacks import uninterrupted
from batonpass.history.items import Item
from batonpass.history.pairing import as_repeated, call_id_of, is_call, is_result
from batonpass.journal.entries import Saved, Saving
from batonpass.sessions.access import Batch, Chain, SessionAccess

if TYPE_CHECKING:
    from batonpass.journal.journal import Journal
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
        repeated = await _calls_to_repeat(journal, access, journal.backlog.items)
        journal.append(Saving(os.urandom(12).hex(), repeated))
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
    return list(map(as_repeated, stored))


def _batch(journal: Journal) -> Batch:
    owed = journal.saving
    assert owed
    batch = Batch(owed.key, owed.agent, owed.items, owed.blocked, owed.hidden_tools)
    batch.calls_not_run = owed.calls_not_run
    if owed.finishes:
        batch.answered_by = owed.agent
    if journal.responses and (owed.finishes or journal.turn):
        batch.chain = _chain(journal)
    return batch


def _chain(journal: Journal) -> Chain | None:
    link, latest = journal.link, journal.responses[-1].response_id
    if (
        journal.finished
        and link
        and link.response_id
        and link.scope is not None
        and latest in (None, link.response_id)
    ):
        return Chain(link.response_id, link.scope, link.held, digest(journal.history[: link.held]))
    # The caller has seen this id and may pass it back. No history has an empty digest.
    return Chain(latest, "", 0, "") if latest else None
