"""The entry points."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from copy import copy
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, Unpack

from batonpass.agent.agent import Agent
from batonpass.agent.context import RunContextWrapper, TContext
from batonpass.agent.hooks import RunHooks
from batonpass.base.errors import UserError
from batonpass.history.items import TResponseInputItem, to_items
from batonpass.journal.context_snapshot import require_private
from batonpass.journal.journal import Journal
from batonpass.run.blocking import run_blocking
from batonpass.run.config import DEFAULT_MAX_TURNS, RunConfig
from batonpass.run.lifetime import execute
from batonpass.run.result import RunResult, result_of
from batonpass.run.run import Run
from batonpass.run.sinks.live_feed import EventStream
from batonpass.run.state import RunState
from batonpass.run.streamed_result import RunResultStreaming

if TYPE_CHECKING:
    from batonpass.run.error_handlers import RunErrorHandlers
    from batonpass.run.sinks.recorder import JournalStore
    from batonpass.sessions.protocol import Session

RunInput: TypeAlias = str | list[TResponseInputItem] | RunState[Any]


class RunOptions(TypedDict, total=False):
    """The keyword arguments of `Runner.run`."""

    context: Any
    max_turns: int | None
    hooks: RunHooks[Any, Any] | None
    run_config: RunConfig | None
    error_handlers: RunErrorHandlers[Any] | None
    previous_response_id: str | None
    auto_previous_response_id: bool
    conversation_id: str | None
    session: Session | None
    run_id: str | None
    store: JournalStore | None


run_adapter: ContextVar[Callable[[Agent[Any], RunOptions], Agent[Any]] | None] = ContextVar(
    "batonpass_run_adapter", default=None
)
"""Swaps the agent and edits the options of each run that begins, even one a guardrail makes.

Evals and replays set it, to put in their stand-ins.
"""


class Runner:
    """Runs an agent until it, or one that it hands off to, gives a final output."""

    @classmethod
    async def run(
        cls,
        starting_agent: Agent[TContext],
        input: RunInput,
        *,
        context: TContext | None = None,
        max_turns: int | None = DEFAULT_MAX_TURNS,
        hooks: RunHooks[TContext, Any] | None = None,
        run_config: RunConfig | None = None,
        error_handlers: RunErrorHandlers[TContext] | None = None,
        previous_response_id: str | None = None,
        auto_previous_response_id: bool = False,
        conversation_id: str | None = None,
        session: Session | None = None,
        run_id: str | None = None,
        store: JournalStore | None = None,
    ) -> RunResult:
        """Runs to the end, or until a call needs approval.

        Args:
            starting_agent: The agent that gets the input.
            input: The user's text, a list of items, or the `RunState` of a paused run.
            context: Your object, shared by all callbacks and never sent to a model.
            max_turns: The most model calls, over all agents. None is no limit.
            hooks: Callbacks on the run's progress.
            run_config: Options for all of the run's agents.
            error_handlers: Turn certain failures into a final output.
            previous_response_id: Continues a conversation that the provider holds.
            auto_previous_response_id: Sends the provider only what it does not yet hold.
            conversation_id: An OpenAI conversation to read and extend.
            session: Keeps the conversation between runs.
            run_id: With `store`, makes the run durable: the same call again continues it.
            store: A `RunStore`.
        """
        run = prepare(**_arguments(locals()))
        await execute(run)
        return result_of(run)

    @classmethod
    def run_sync(
        cls,
        starting_agent: Agent[TContext],
        input: RunInput,
        *,
        context: TContext | None = None,
        max_turns: int | None = DEFAULT_MAX_TURNS,
        hooks: RunHooks[TContext, Any] | None = None,
        run_config: RunConfig | None = None,
        error_handlers: RunErrorHandlers[TContext] | None = None,
        previous_response_id: str | None = None,
        auto_previous_response_id: bool = False,
        conversation_id: str | None = None,
        session: Session | None = None,
        run_id: str | None = None,
        store: JournalStore | None = None,
    ) -> RunResult:
        """`run`, for code that is not async. Inside a running event loop, it blocks that loop."""
        return run_blocking(cls.run(**_arguments(locals())))

    @classmethod
    def run_streamed(
        cls,
        starting_agent: Agent[TContext],
        input: RunInput,
        context: TContext | None = None,
        max_turns: int | None = DEFAULT_MAX_TURNS,
        hooks: RunHooks[TContext, Any] | None = None,
        run_config: RunConfig | None = None,
        previous_response_id: str | None = None,
        auto_previous_response_id: bool = False,
        conversation_id: str | None = None,
        session: Session | None = None,
        *,
        error_handlers: RunErrorHandlers[TContext] | None = None,
        run_id: str | None = None,
        store: JournalStore | None = None,
    ) -> RunResultStreaming:
        """Starts `run` in the background. Read `stream_events()` or `stream_text()`."""
        return RunResultStreaming(prepare(**_arguments(locals())), EventStream())


def _arguments(parameters: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in parameters.items() if name != "cls"}


def prepare(
    starting_agent: Agent[Any], input: RunInput | Journal, **options: Unpack[RunOptions]
) -> Run:
    """A run that is ready to execute. A combination that cannot work is refused here."""
    if not isinstance(starting_agent, Agent):
        raise UserError(f"A run starts with an Agent, not a {type(starting_agent).__name__}.")
    if adapt := run_adapter.get():
        starting_agent = adapt(starting_agent, options)
    config = options.get("run_config") or RunConfig()
    config = RunConfig(**config) if isinstance(config, dict) else config
    context, answers = options.get("context"), None
    if isinstance(input, RunState):
        journal, context = input._journal, _continued_context(input, context)
        _inherit(input, options)
        if journal.begun.run_id:  # the store has the last word on a durable run
            journal, answers = Journal(journal.starting_agent, journal.begun.input), journal
            context = RunContextWrapper(context.context)
    elif isinstance(input, Journal):
        journal = input
    else:
        journal = Journal(starting_agent, input if isinstance(input, str) else to_items(input))

    run = Run(journal, _wrapped(context, journal), config)
    run.answers, run.max_turns = answers, options.get("max_turns", DEFAULT_MAX_TURNS)
    run.hooks, run.error_handlers = options.get("hooks"), options.get("error_handlers") or {}
    run.previous_response_id = options.get("previous_response_id")
    run.auto_previous_response_id = options.get("auto_previous_response_id", False)
    run.conversation_id, run.session = options.get("conversation_id"), options.get("session")
    run.run_id, run.store = options.get("run_id"), options.get("store")
    _check_options(run)
    return run


def _continued_context(state: RunState[Any], given: Any) -> RunContextWrapper[Any]:
    wrapper = state._context
    if given is not None:
        wrapper.context = given.context if isinstance(given, RunContextWrapper) else given
    require_private(wrapper.context, state._missing_private)
    return wrapper


def _inherit(state: RunState[Any], options: RunOptions) -> None:
    """A paused run goes on under the options that it began with."""
    if options.get("max_turns") == DEFAULT_MAX_TURNS:
        options["max_turns"] = state._max_turns
    if not state._journal.entries and any(state._server):
        response_id, options["auto_previous_response_id"], conversation_id = state._server
        options["previous_response_id"], options["conversation_id"] = response_id, conversation_id
    if run_id := state._journal.begun.run_id:
        options["run_id"], options["store"] = run_id, options.get("store") or state._store
    elif options.get("store"):
        raise UserError(
            "A run is durable from its start or not at all. Pass store= when it begins."
        )


def _wrapped(context: Any, journal: Journal) -> RunContextWrapper[Any]:
    if not isinstance(context, RunContextWrapper):
        return RunContextWrapper(context)
    if context._approvals is None or context._approvals.journal is journal:
        return context
    # Another run's wrapper: share its object and usage, and leave its approvals alone.
    return copy(context)


def _check_options(run: Run) -> None:
    if run.hooks is not None and not isinstance(run.hooks, RunHooks):
        raise TypeError(f"hooks must be a RunHooks instance, not {type(run.hooks).__name__}.")
    if run.conversation_id and (run.previous_response_id or run.session is not None):
        raise UserError(
            "conversation_id cannot be combined with previous_response_id or a session. "
            "Choose one; OpenAIConversationsSession is a session kept in a conversation."
        )
    if (run.run_id is None) != (run.store is None) or run.run_id == "":
        raise UserError('A durable run needs both run_id="..." and store=RunStore(...).')
