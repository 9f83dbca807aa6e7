"""Answering the calls that wait for a person."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from batonpass.agent.tool_output import render_output
from batonpass.base.errors import UserError
from batonpass.journal.entries import Decided

if TYPE_CHECKING:
    from batonpass.history.run_items import ToolApprovalItem
    from batonpass.journal.journal import Journal
    from batonpass.journal.open_turn import Call


def _subject(request: ToolApprovalItem) -> tuple[Any, ...]:
    """All that a verdict is bound to."""
    call = request.name, request.call_id, request.arguments
    return request.path, request.agent.name, request.reason, call


class Approvals:
    """The open questions of one journal, and of the runs nested in it."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal

    def pending(self) -> list[ToolApprovalItem]:
        asked = self.journal.asked_calls()
        return [request for journal, call, request in asked if not journal.verdict_on(call)]

    def decide(
        self,
        request: ToolApprovalItem,
        approved: bool,
        *,
        always: bool = False,
        message: str | None = None,
    ) -> None:
        if not isinstance(message, str | None):
            raise UserError(f"A rejection's message is text, and not a {type(message).__name__}.")
        journal, call = self._find(request)
        journal.append(Decided(call.id, call.attempts, approved, bool(always), message))

    def resolve(self, request: ToolApprovalItem, output: Any) -> None:
        if request.reason != "unknown_outcome":
            raise UserError(
                f"Call {request.call_id!r} of {request.name!r} has not been run, so it has no "
                "outcome to supply. Approve or reject it."
            )
        journal, call = self._find(request)
        journal.append(Decided(call.id, call.attempts, False, result=render_output(output)))

    def verdict_by_name(self, tool_name: str, call_id: str) -> Decided | None:
        for journal, call, _ in self.journal.asked_calls():
            if (call.name, call.id) == (tool_name, call_id):
                return journal.verdict_on(call)
        standing = self.journal.progress.standing_verdicts
        return next((verdict for key, verdict in standing.items() if key[-1] == tool_name), None)

    def _find(self, request: ToolApprovalItem) -> tuple[Journal, Call]:
        for journal, call, asked in self.journal.asked_calls():
            if _subject(asked) == _subject(request):
                return journal, call
        raise UserError(
            f"This run is not waiting on call {request.call_id!r} of {request.name!r} with those "
            "arguments. Pass one of the items from its `interruptions`."
        )
