"""A paused run: answer what it waits for, save it, and pass it to `Runner.run` to go on."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Generic, cast

from batonpass.agent.boundary import Boundary
from batonpass.agent.context import RunContextWrapper, TContext
from batonpass.agent.names import legal_name
from batonpass.base import jsonio
from batonpass.base.errors import UserError
from batonpass.base.log import logger
from batonpass.history.items import TResponseInputItem, to_items
from batonpass.journal import context_snapshot as context_state
from batonpass.journal.approvals import Approvals
from batonpass.journal.codec import Codec, usage_from_json, usage_to_json
from batonpass.journal.entries import Added
from batonpass.journal.journal import Journal

if TYPE_CHECKING:
    from batonpass.agent.agent import Agent
    from batonpass.history.run_items import ToolApprovalItem
    from batonpass.run.sinks.recorder import JournalStore

_FORMAT = "batonpass/1"


class RunState(Generic[TContext]):
    """Get one from `result.to_state()`, or from `RunState.from_string`."""

    def __init__(
        self,
        context: RunContextWrapper[TContext],
        original_input: str | list[TResponseInputItem],
        starting_agent: Agent[Any],
        max_turns: int | None = 10,
        *,
        conversation_id: str | None = None,
        previous_response_id: str | None = None,
        auto_previous_response_id: bool = False,
    ) -> None:
        input = original_input if isinstance(original_input, str) else to_items(original_input)
        self._context, self._max_turns = context, max_turns
        self._journal = Journal(starting_agent, input)
        self._server = previous_response_id, auto_previous_response_id, conversation_id
        self._store: JournalStore | None = None
        self._boundary: Boundary | None = None
        self._missing_private: list[str] = []
        context._approvals = self._approvals = Approvals(self._journal)

    @property
    def context(self) -> TContext:
        """The context that the run will go on with."""
        return self._context.context

    def get_interruptions(self) -> list[ToolApprovalItem]:
        """The calls that the run paused on, answered or not."""
        return [request for _, _, request in self._journal.asked_calls()]

    def approve(self, approval_item: ToolApprovalItem, always_approve: bool = False) -> None:
        """Lets the call run; with `always_approve`, this agent's later calls of the tool too."""
        self._approvals.decide(approval_item, True, always=always_approve)

    def reject(
        self,
        approval_item: ToolApprovalItem,
        always_reject: bool = False,
        *,
        rejection_message: str | None = None,
    ) -> None:
        """Refuses the call. The model is told `rejection_message`, if one is given."""
        self._approvals.decide(
            approval_item, False, always=always_reject, message=rejection_message
        )

    def resolve(self, approval_item: ToolApprovalItem, output: Any) -> None:
        """Supplies the result of a call whose outcome is unknown, so that it does not run again."""
        self._approvals.resolve(approval_item, output)

    @property
    def pending_input(self) -> list[TResponseInputItem]:
        """A copy of the input that `add_input` holds for the next model call."""
        return cast("list[TResponseInputItem]", jsonio.copy(self._journal.pending_input))

    def add_input(self, input: str | list[TResponseInputItem]) -> None:
        """Adds input for the next model call. Input guardrails check it first."""
        if self._journal.finished or not self._journal.entries:
            raise UserError(
                "Input can only be added to a run that is under way. "
                "Begin a new run, with result.to_input_list() or a session."
            )
        if self._journal.turn and self._may_end_on_a_tool():
            raise UserError(
                f"Agent {self._journal.agent.name!r} may end the run on a tool's result, and the "
                "model would never see this input. Finish the run, then begin a new one."
            )
        self._journal.append(Added(jsonio.copy(to_items(input))))

    def _may_end_on_a_tool(self) -> bool:
        behavior = self._journal.agent.tool_use_behavior
        if not isinstance(behavior, dict):
            return behavior != "run_llm_again"
        final = set(map(legal_name, behavior["stop_at_tool_names"]))
        return any(call.name in final for call in self._journal.open_turn.calls.values())

    def clear_pending_input(self) -> None:
        if self._journal.pending_input:
            self._journal.append(Added(None))

    def to_json(
        self,
        *,
        context_serializer: Callable[[Any], Mapping[str, Any]] | None = None,
        strict_context: bool = False,
        include_tracing_api_key: bool = False,
    ) -> dict[str, Any]:
        """The state as JSON values. `Private` fields and API keys are always left out.

        A context that JSON cannot hold is left out with a warning, unless `context_serializer`
        converts it. With `strict_context`, any context but a mapping needs that function.
        """
        journal, wrapper = self._journal, self._context
        boundary = Boundary(wrapper.context, self._boundary, redact=True)
        codec = Codec(journal.starting_agent, boundary)
        saved = {
            "$schemaVersion": _FORMAT,
            "max_turns": self._max_turns,
            "usage": usage_to_json(wrapper.usage),
            "context": boundary.masked(self._saved_context(context_serializer, strict_context)),
            "private": self._missing_private or context_state.private_paths(wrapper.context),
            "tool_input": context_state.to_json_value(wrapper.tool_input, lenient=True),
            "journal": list(map(codec.encode, journal.entries)),
        }
        if not isinstance(wrapper.context, Mapping | None):
            saved["context_type"] = type(wrapper.context).__name__
        if not journal.entries:
            saved["unbegun"] = {"input": journal.input, "server": self._server}
        return cast("dict[str, Any]", jsonio.copy(saved))

    def _saved_context(self, serializer: Any, strict: bool) -> Any:
        context = self.context
        if context is not None and not isinstance(context, Mapping):
            if serializer:
                return context_state.to_json_value(serializer(context))
            if strict:
                raise UserError("With strict_context, this context needs a context_serializer.")
        try:
            return context_state.snapshot(context).context
        except UserError as error:
            if strict:
                raise
            logger.warning("%s It is left out: resume with context_override=.", error)
            return {}

    def to_string(
        self,
        *,
        context_serializer: Callable[[Any], Mapping[str, Any]] | None = None,
        strict_context: bool = False,
        include_tracing_api_key: bool = False,
    ) -> str:
        """`to_json`, as text."""
        saved = self.to_json(context_serializer=context_serializer, strict_context=strict_context)
        return jsonio.encode_text(saved)

    @staticmethod
    async def from_string(
        initial_agent: Agent[Any],
        state_string: str,
        *,
        context_override: Any = None,
        context_deserializer: Callable[[Any], Any] | None = None,
        strict_context: bool = False,
    ) -> RunState[Any]:
        """`from_json`, for the text that `to_string` made."""
        try:
            saved = jsonio.decode(state_string.removeprefix("\ufeff"))
        except ValueError as error:
            raise UserError(f"This saved state is not JSON: {error}") from None
        return await RunState.from_json(
            initial_agent,
            saved,
            context_override=context_override,
            context_deserializer=context_deserializer,
            strict_context=strict_context,
        )

    @staticmethod
    async def from_json(
        initial_agent: Agent[Any],
        state_json: dict[str, Any],
        *,
        context_override: Any = None,
        context_deserializer: Callable[[Any], Any] | None = None,
        strict_context: bool = False,
    ) -> RunState[Any]:
        """Restores a state. `initial_agent` is the agent that began the run.

        The context is `context_override`, else what `context_deserializer` makes of the saved
        one, else the saved one as plain JSON values.
        """
        saved = jsonio.copy(_checked(state_json))
        context = saved["context"]
        if context_override is not None:
            context = context_override
        elif context_deserializer and context is not None:
            context = context_deserializer(context)
        elif strict_context and (kind := saved.get("context_type")):
            raise UserError(f"With strict_context, the saved {kind} needs a context_deserializer.")
        if isinstance(context, RunContextWrapper):
            context = context.context
        usage = usage_from_json(saved["usage"])
        wrapper = RunContextWrapper(context, usage, tool_input=saved["tool_input"])
        unbegun = saved.get("unbegun", {"input": "", "server": (None, False, None)})
        state = RunState(wrapper, unbegun["input"], initial_agent, saved["max_turns"])
        state._server, state._missing_private = tuple(unbegun["server"]), saved["private"]
        Codec(initial_agent).read(saved["journal"], into=state._journal)
        return state


def _checked(saved: Any) -> dict[str, Any]:
    version = saved.get("$schemaVersion") if isinstance(saved, dict) else None
    if version == _FORMAT:
        needed = {"max_turns", "usage", "context", "private", "tool_input", "journal"}
        if missing := needed - set(saved):
            raise UserError(f"This saved state is damaged: it lacks {', '.join(sorted(missing))}.")
        return cast("dict[str, Any]", saved)
    if version is None:
        raise UserError("This is not a saved run state. Pass what to_json() or to_string() made.")
    if str(version).startswith("batonpass/"):
        raise UserError(
            f"This state is in a newer format, {version}. Upgrade batonpass to open it."
        )
    raise UserError(
        f"This state was saved by the OpenAI Agents SDK (schema {version}), whose format "
        "batonpass does not read. Finish that run with the SDK that paused it."
    )
