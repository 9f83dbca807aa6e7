"""The journal's view for readers: numbered events, which replaying the entries gives again."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from msgspec import Struct

from batonpass.base.errors import UserError

if TYPE_CHECKING:
    from batonpass.agent.agent import Agent
    from batonpass.history.run_items import RunItem, ToolApprovalItem
    from batonpass.journal.entries import EndStatus


class AgentChanged(Struct):
    """An agent has begun the run, or taken over."""

    position: int
    agent: Agent[Any]
    type: Literal["agent_changed"] = "agent_changed"


class ItemAdded(Struct):
    """The run has a new message, call or result."""

    position: int
    item: RunItem
    type: Literal["item_added"] = "item_added"


class ApprovalAsked(Struct):
    """A call waits for a person, in this run or in one of its agent tools."""

    position: int
    request: ToolApprovalItem
    type: Literal["approval_asked"] = "approval_asked"


class ApprovalAnswered(Struct):
    """A person has answered `request`."""

    position: int
    request: ToolApprovalItem
    answer: Literal["approved", "rejected", "resolved"]
    message: str | None = None
    type: Literal["approval_answered"] = "approval_answered"


class RunEnded(Struct):
    """The run has stopped. Unless it is finished or cancelled it may go on, with more events."""

    position: int
    status: EndStatus
    final_output: Any = None
    error: str | None = None
    type: Literal["run_ended"] = "run_ended"


RunEvent: TypeAlias = AgentChanged | ItemAdded | ApprovalAsked | ApprovalAnswered | RunEnded


class EventLog:
    __slots__ = ("all", "listener")

    def __init__(self) -> None:
        self.all: list[RunEvent] = []
        """The event at position `n` has the index `n - 1`."""
        self.listener: Callable[[], None] | None = None

    def add(self, kind: Callable[..., RunEvent], *fields: Any) -> None:
        self.all.append(kind(len(self.all) + 1, *fields))
        if self.listener:
            self.listener()

    def copy(self) -> EventLog:
        copied = EventLog()
        copied.all += self.all
        return copied

    @property
    def ended(self) -> RunEnded | None:
        """How the run last stopped, if it has done nothing since."""
        for event in reversed(self.all):
            if not isinstance(event, ApprovalAnswered):
                return event if isinstance(event, RunEnded) else None
        return None

    def unrecorded_end(self, status: EndStatus, output: Any, error: str | None) -> list[RunEnded]:
        """The end of a run that was stopped from outside, if the journal does not show it.

        It shares the last event's position, since the next one is still free for the run itself.
        """
        if self.ended and self.ended.status == status:
            return []
        return [RunEnded(len(self.all), status, output, error)]


def check_position(after: int) -> None:
    if type(after) is not int or after < 0:
        raise UserError(f"`after` is an event's position, or 0 for the start, and not {after!r}.")
