"""The journal's first entry: the input, and the options that last for the whole run."""

from __future__ import annotations

import os
from functools import partial
from typing import TYPE_CHECKING, Any

from batonpass import tracing
from batonpass.journal.entries import Begun, ServerCopy
from batonpass.sessions.methods import id_of

if TYPE_CHECKING:
    from batonpass.run.run import Run


async def begin(run: Run) -> None:
    """A durable run's input and context are on disk before it waits for anything."""
    journal, trace, server = run.journal, tracing.get_current_trace(), run.server
    input = journal.begun.input
    if run.outer:  # the program wrote this input, and may have put a private value in it
        input = run.boundary.guard(input, "input", shown=partial(_seen_by_models, run.outer))
    held_by_caller = server.previous_response_id or server.conversation_id
    journal.append(
        Begun(
            os.urandom(12).hex(),
            journal.begun.agent,
            input,
            has_session=run.session is not None,
            session_id=id_of(run.session),
            chains=bool(held_by_caller or server.auto_previous_response_id),
            server_copy=ServerCopy(server.previous_response_id, None, 0)
            if held_by_caller
            else None,
            conversation_id=server.conversation_id,
            omit_reasoning_ids=run.config.reasoning_item_id_policy == "omit",
            trace=trace.to_json() if trace else None,
            run_id=run.run_id,
        )
    )
    await run.commit()


def _seen_by_models(run: Run) -> list[Any]:
    """The outermost run's conversation. A private value in it was typed by the end user."""
    while run.outer:
        run = run.outer
    journal = run.journal
    return [
        journal.begun.input,
        run.session_history,
        journal.history.items,
        journal.progress.pending_input,
    ]
