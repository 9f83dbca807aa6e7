"""A run in progress: its journal, and the live things around it that are not saved."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from batonpass.agent.boundary import Boundary
from batonpass.agent.context import AgentHookContext, RunContextWrapper
from batonpass.base.privacy import Privacy, current_privacy
from batonpass.journal.approvals import Approvals
from batonpass.journal.entries import Spent
from batonpass.run.budget import Meter
from batonpass.sessions.access import cipher_of

if TYPE_CHECKING:
    from batonpass.agent.agent import Agent
    from batonpass.agent.hooks import AgentHooks, RunHooks
    from batonpass.base.usage import Usage
    from batonpass.journal.journal import Journal
    from batonpass.models.interface import Model
    from batonpass.run.config import RunConfig
    from batonpass.run.error_handlers import RunErrorHandlers
    from batonpass.run.sinks.live_feed import EventStream
    from batonpass.run.sinks.recorder import JournalStore, Recorder
    from batonpass.run.toolset import Toolset
    from batonpass.sessions.access import SessionAccess
    from batonpass.sessions.protocol import Session
    from batonpass.tracing import AgentSpanData, Span, Trace

current_run: ContextVar[Run | None] = ContextVar("batonpass_run", default=None)


class Run:
    boundary: Boundary
    ended: bool

    def __init__(
        self, journal: Journal, context: RunContextWrapper[Any], config: RunConfig
    ) -> None:
        self.journal, self.context, self.config = journal, context, config
        self.max_turns: int | None = None
        self.hooks: RunHooks[Any, Any] | None = None
        self.error_handlers: RunErrorHandlers[Any] = {}
        self.previous_response_id: str | None = None
        self.auto_previous_response_id = False
        self.conversation_id: str | None = None
        self.session: Session | None = None
        self.store: JournalStore | None = None
        self.run_id: str | None = None
        self.answers: Journal | None = None
        """For a durable run: the caller's copy of its journal, which may hold new verdicts."""
        self.stream: EventStream | None = None

        outer = current_run.get()
        self.outer = outer if outer and not outer.ended else None
        """The run in whose tool, guardrail or hook this one runs."""
        self.ended = self.stop_after_turn = False
        self.approvals = context._approvals = Approvals(journal)
        redact = config.on_context_leak == "redact"
        self.boundary = Boundary(
            context.context, self.outer.boundary if self.outer else None, redact
        )
        self.turn_number = 0
        self.access: SessionAccess | None = None
        self.recorder: Recorder | None = None
        self.meters: list[Meter] = []
        self.models: dict[str | None, Model] = {}
        self.model_memo: dict[object, Any] = {}
        self.trace: Trace | None = None
        self.agent_span: Span[AgentSpanData] | None = None
        self.traces_content = config.trace_include_sensitive_data

    @property
    def agent(self) -> Agent[Any]:
        return self.journal.agent

    def all_hooks(self) -> list[RunHooks[Any, Any] | AgentHooks[Any, Any]]:
        """The run's, then the current agent's."""
        return [hooks for hooks in (self.hooks, self.journal.agent.hooks) if hooks]

    def hook_context(self) -> AgentHookContext[Any]:
        context = self.context
        made = AgentHookContext(
            context.context, context.usage, context.turn_input, context.tool_input
        )
        made._approvals = self.approvals
        return made

    def describe_agent(self, offer: Toolset) -> None:
        """Completes the agent's span with what only a turn's offer shows."""
        if self.agent_span:
            data = self.agent_span.span_data
            data.tools = [tool.name for tool in offer.tools]
            data.handoffs = [handoff.agent_name for handoff in offer.handoffs]

    def settle_privacy(self) -> Privacy | None:
        """What traces and logs must leave out, given the context, the session and outer runs."""
        outer = current_privacy.get()
        withhold = bool(outer and outer.withhold_content)
        withhold = withhold or (self.session is not None and cipher_of(self.session) is not None)
        self.traces_content = self.traces_content and not withhold
        if self.boundary.is_watching:
            return Privacy(self.boundary.masker, withhold)
        return Privacy(None, True) if withhold else None

    def start_meters(self) -> None:
        self.meters = list(self.outer.meters) if self.outer else []
        inherited = self.outer and self.outer.config.budget is self.config.budget
        if self.config.budget and not inherited:
            self.meters.append(Meter(self.config.budget, self.journal))

    def spend(self, limit: str) -> None:
        """Takes one request or tool call from every budget, or raises `BudgetExceeded`."""
        for meter in self.meters:
            meter.check(limit)
            if limit == "requests":
                meter.check("tokens")
        for meter in self.meters:
            meter.count(limit, 1)

    def count_usage(self, by: str, usage: Usage) -> None:
        """Tells the budgets, and those outer runs whose journals do not hold this one's."""
        for meter in self.meters:
            meter.count("tokens", usage.total_tokens)
        run = self
        while run.outer and not run.outer.ended:
            if not run.journal.parent:
                run.outer.journal.append(Spent(by, usage))
            run = run.outer

    async def commit(self) -> None:
        """In a durable run, returns once the journal so far is on disk."""
        if self.recorder:
            await self.recorder.commit()
