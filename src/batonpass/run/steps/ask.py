"""Opens a turn: the input guardrails, the model call, and the reading of its answer."""

from __future__ import annotations

import asyncio
import time
from typing import TYPE_CHECKING, Any

from batonpass import tracing
from batonpass.agent.handoff_tool import Handoff
from batonpass.agent.hosted import HostedMCPTool
from batonpass.base import jsonio
from batonpass.base.callbacks import cancel
from batonpass.base.errors import ModelBehaviorError
from batonpass.base.log import logger
from batonpass.history.items import Item
from batonpass.history.pairing import call_id_of, is_call
from batonpass.journal.entries import Admitted, Callee, Link, Responded, Spent
from batonpass.models.call import call_model, is_chain_lost
from batonpass.run import run_spans as spans
from batonpass.run.sinks import trace as records
from batonpass.run.sinks.session import save
from batonpass.run.steps import guardrails
from batonpass.run.steps.request import Draft, draft_request
from batonpass.run.toolset import Toolset, make_offer

if TYPE_CHECKING:
    from batonpass.history.response import ModelResponse
    from batonpass.models.interface import ModelRequest
    from batonpass.run.run import Run


async def open_turn(run: Run) -> Toolset:
    """Asks the model. Nothing of its answer is streamed or acted on before the input has passed."""
    journal = run.journal
    due, input = guardrails.due_on_input(run)
    alongside = [guardrail for guardrail in due if guardrail.run_in_parallel]
    if len(alongside) < len(due):
        await _check_input(run, [each for each in due if not each.run_in_parallel], input)
    if journal.pending_input:
        start = journal.starting_agent
        due = start.input_guardrails + (run.config.input_guardrails or [])
        due += [each for each in run.agent.input_guardrails if each not in due]
        await _check_input(run, due, journal.pending_input)
        journal.append(Admitted())
    if not alongside:
        _admit(run)
    if not journal.start_hooks_fired:
        if run.hooks:
            await run.hooks.on_agent_start(run.hook_context(), run.agent)
        if run.agent.hooks:
            await run.agent.hooks.on_start(run.hook_context(), run.agent)

    question = _Question(run)
    try:
        if alongside:
            await question.ask_beside(guardrails.start_input_checks(run, alongside, input))
        else:
            await question.ask()
        journal.append(question.read_answer())
    except BaseException:
        if question.response:
            journal.append(Spent(run.agent.name, question.response.usage))
        raise
    await run.commit()
    return question.offer


async def _check_input(run: Run, due: list[Any], input: Any) -> None:
    await guardrails.await_verdicts(run, "input", guardrails.start_input_checks(run, due, input))


def _admit(run: Run) -> None:
    if run.journal.unadmitted is not None:
        run.journal.append(Admitted())


class _Question:
    """One model call."""

    offer: Toolset
    _draft: Draft
    _request: ModelRequest

    def __init__(self, run: Run) -> None:
        self._run = run
        self._cleared: asyncio.Event | None = None
        self.response: ModelResponse | None = None

    async def ask_beside(self, checks: guardrails.Checks) -> None:
        self._cleared = asyncio.Event()
        asking = asyncio.create_task(self.ask())
        try:
            await guardrails.await_verdicts(self._run, "input", checks)
            _admit(self._run)
            self._cleared.set()
        except BaseException:
            await cancel(asking)
            raise
        await asking
        await save(self._run)

    async def ask(self) -> None:
        run, agent, context = self._run, self._run.agent, self._run.context
        self.offer = await make_offer(run)
        self._draft, self._request = await draft_request(run, self.offer)
        run.spend("requests")
        await save(run)
        instructions, input = self._request.system_instructions, self._request.input
        for hooks in run.all_hooks():
            await hooks.on_llm_start(context, agent, instructions, input)  # type: ignore[arg-type]
        self.response = response = await self._recorded_call()
        context.usage.add(response.usage)
        run.count_usage(agent.name, response.usage)
        for hooks in reversed(run.all_hooks()):
            await hooks.on_llm_end(context, agent, response)

    async def _recorded_call(self) -> ModelResponse:
        started, response = time.time(), None
        try:
            response = await self._call()
            return response
        finally:
            if not self._run.config.tracing_disabled and tracing.is_recording():
                records.model_call(self._run, self._draft, self._request, response, started)

    async def _call(self) -> ModelResponse:
        run, draft = self._run, self._draft
        on_event = None
        if run.stream:
            on_event = self._send_once_cleared if self._cleared else run.stream.send
        try:
            return await call_model(draft.model, self._request, on_event)
        except Exception as error:
            has_own_copy = draft.previous_response_id and not run.journal.provider_holds_more
            if not (has_own_copy and is_chain_lost(error)):
                raise
        logger.info("The provider no longer has the previous response; sending the history.")
        self._draft, self._request = await draft_request(run, self.offer, chained=False)
        return await call_model(self._draft.model, self._request, on_event)

    async def _send_once_cleared(self, event: Any) -> None:
        assert self._cleared and self._run.stream
        await self._cleared.wait()
        await self._run.stream.send(event)

    def read_answer(self) -> Responded:
        """Refuses a response that cannot be acted on, before any of its calls has run."""
        journal, draft, response = self._run.journal, self._draft, self.response
        assert response
        items, callees = response.items, {}
        made: dict[str, Item] = {}
        for item in filter(is_call, items):
            call_id = call_id_of(item)
            earlier = call_id and (journal.calls_made.get(call_id) or made.get(call_id))
            if not call_id or (earlier and _invocation(earlier) != _invocation(item)):
                raise ModelBehaviorError(
                    f"The model called {item.get('name')!r} with the id {call_id!r}, which is "
                    "missing or belongs to a different call."
                )
            made[call_id], callees[call_id] = item, self._callee(item)
        instructions: str | None = draft.instructions or ""
        fixed = self._run.agent.instructions
        if instructions == (journal.instructions if callable(fixed) else fixed or ""):
            instructions = None
        is_kept_whole = len(made.keys() - journal.calls_made.keys()) == sum(map(is_call, items))
        link = self._link(response, len(items)) if is_kept_whole else None
        return Responded(response, callees, link, instructions, draft.injected, draft.unseen)

    def _callee(self, call: Item) -> Callee:
        run, name = self._run, call.get("name") or call["type"]
        if call["type"] == "mcp_approval_request":
            if any(isinstance(tool, HostedMCPTool) for tool in self.offer.tools):
                return Callee("mcp_approval")
        elif call["type"] == "function_call":
            option = self.offer.find(name)
            if isinstance(option, Handoff):
                return Callee("handoff")
            if option:
                return Callee("function", option.description, option.origin)
            if run.config.tool_not_found_behavior == "return_error_to_model":
                return Callee("missing")
        spans.note_error("Tool not found", tool_name=name)
        raise ModelBehaviorError(f"Tool {name} not found in agent {run.agent.name}")

    def _link(self, response: ModelResponse, answered: int) -> Link | None:
        """What the provider holds now, if a later request can build on it."""
        journal, scope = self._run.journal, self._draft.model.chain_scope
        if scope is None or not self._draft.follows_history:
            return None
        held = len(journal.history) + answered
        if journal.begun.conversation_id:
            return Link(None, scope, held)
        forgets = self._request.model_settings.store is False and not journal.provider_holds_more
        return (
            Link(response.response_id, scope, held)
            if response.response_id and not forgets
            else None
        )


def _invocation(call: Item) -> tuple[Any, Any]:
    try:
        return call.get("name"), jsonio.decode(call.get("arguments") or "{}")
    except ValueError:
        return call.get("name"), call["arguments"]
