"""The entries of a run's journal. Class and field names are part of the saved format."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from msgspec import Struct

if TYPE_CHECKING:
    from batonpass.agent.agent import Agent
    from batonpass.agent.tool import ToolOrigin
    from batonpass.base.usage import Usage
    from batonpass.history.items import Item
    from batonpass.history.response import ModelResponse
    from batonpass.history.run_items import RunItem

CallKind: TypeAlias = Literal["function", "handoff", "mcp_approval", "missing"]
CheckKind: TypeAlias = Literal["input", "output", "tool_input", "tool_output"]


class Link(Struct, frozen=True):
    """Under `response_id`, the server of `scope` holds the history's first `held` items."""

    response_id: str | None
    scope: str | None
    """None for an id that the caller gave, which is taken to suit any server."""
    held: int


class Callee(Struct, frozen=True):
    """What a call's name referred to when the model made it."""

    kind: CallKind
    description: str | None = None
    origin: ToolOrigin | None = None


class Begun(Struct):
    """The first entry: the caller's input, and what came before it."""

    key: str
    agent: Agent[Any]
    input: str | list[Item]
    recalled: list[Item] | None = None
    """The session's history; None without a session."""
    prepared: list[Item] | None = None
    """What `session_input_callback` made of the two."""
    prepared_new: list[int] = []
    """The positions in `prepared` of the items that the session does not have."""
    first_agent: Agent[Any] | None = None
    """Takes the first turn in place of `agent`, under `resume_last_agent`."""
    chains: bool = False
    link: Link | None = None
    conversation_id: str | None = None
    omit_reasoning_ids: bool = False
    trace: dict[str, Any] | None = None
    run_id: str | None = None


class Added(Struct):
    """Input for the next model call of a paused run. None withdraws all that is pending."""

    items: list[Item] | None


class Admitted(Struct):
    """The input so far has passed its guardrails."""


class Responded(Struct):
    """A model answered, which opens a turn."""

    response: ModelResponse
    callees: dict[str, Callee] = {}
    link: Link | None = None
    instructions: str | None = None
    """Those sent, unless they are the agent's fixed text or the same as last time."""
    injected: list[Item] = []
    """What `call_model_input_filter` added to the request."""
    unseen: list[int] = []
    """The positions in the history that it left out."""


class Asked(Struct):
    call_id: str
    reason: Literal["needs_approval", "unknown_outcome"]


class Decided(Struct):
    """A person's answer. It holds for one attempt at the call, unless `always` is set."""

    call_id: str
    attempt: int
    approved: bool
    always: bool = False
    message: str | None = None
    result: str | list[Item] | None = None
    """Stands in for the outcome of a call that was started and never finished."""


class Started(Struct):
    call_id: str


class Done(Struct):
    call_id: str
    item: Item
    output: Any = None
    """What the tool returned."""
    custom_data: dict[str, Any] | None = None
    agent: Agent[Any] | None = None
    """The target, if the call is a handoff that takes place."""


class Nested(Struct):
    """An entry of the run that an agent tool makes for this call."""

    call_id: str
    entry: Entry


class Checked(Struct):
    kind: CheckKind
    result: Any


class Paused(Struct):
    """Calls wait for approval. `store` lets the open turn into the session as it stands."""

    store: bool


class Salvaged(Struct):
    """The run failed in an open turn, whose finished calls go into the session."""

    withheld: str | None
    """Replaces their outputs, if an output guardrail has yet to see them."""


class Continued(Struct):
    """The turn is closed, and the same agent goes on."""

    correction: str | None = None
    """Tells the model why its output was refused. The session gets neither."""


class Dropped(Struct):
    """The open turn was unusable, and never joins the history."""


class HandedOff(Struct):
    """The turn is closed, and `agent` takes over. The rest is a filter's result, if any."""

    agent: Agent[Any]
    input: str | list[Item] | None = None
    earlier: list[RunItem] = []
    kept: list[RunItem] = []
    shown: list[RunItem] | None = None


class Proposed(Struct):
    """A final output that awaits the output guardrails."""

    agent: Agent[Any]
    output: Any
    text: str | None = None
    """What `output` was parsed from."""
    message: Item | None = None
    """An error handler's answer, to add to the history."""


class Withheld(Struct):
    """An output guardrail tripped: `message` replaces the open turn's tool outputs."""

    message: str


class Finished(Struct):
    """The proposed output is accepted."""


class Saving(Struct):
    """A session write begins, with `repeated` calls from an earlier write ahead of it."""

    key: str
    """Random, so that two copies of a paused run do not mistake each other's writes."""
    repeated: list[Item] = []


class Saved(Struct):
    """The session confirmed the write."""


class Spent(Struct):
    """Usage that no `Responded` shows: a run made by a callback, or an unusable answer."""

    by: str
    usage: Usage


class Snapshot(Struct):
    """The context of a durable run, without the fields that `private` names."""

    context: Any
    private: list[str] = []


Entry: TypeAlias = (
    Begun
    | Added
    | Admitted
    | Responded
    | Asked
    | Decided
    | Started
    | Done
    | Nested
    | Checked
    | Paused
    | Salvaged
    | Continued
    | Dropped
    | HandedOff
    | Proposed
    | Withheld
    | Finished
    | Saving
    | Saved
    | Spent
    | Snapshot
)
