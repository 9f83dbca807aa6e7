"""Runs a turn's function tools side by side, through one pipeline."""

from __future__ import annotations

import asyncio
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from batonpass import tracing
from batonpass.agent.context import ToolContext
from batonpass.agent.tool import FunctionTool, FunctionToolCustomDataContext
from batonpass.agent.tool import default_tool_error_function as default_error
from batonpass.agent.tool_arguments import InvalidToolArguments, parse_arguments
from batonpass.agent.tool_guardrail import (
    ToolInputGuardrailData,
    ToolInputGuardrailResult,
    ToolOutputGuardrailData,
    ToolOutputGuardrailResult,
)
from batonpass.agent.tool_output import render_output
from batonpass.base import jsonio
from batonpass.base.callbacks import gather, is_being_cancelled, resolved
from batonpass.base.errors import (
    AgentsException,
    BudgetExceeded,
    RunAborted,
    ToolInputGuardrailTripwireTriggered,
    ToolOutputGuardrailTripwireTriggered,
    ToolTimeoutError,
    UserError,
)
from batonpass.history.items import call_output
from batonpass.journal.entries import Checked, Done
from batonpass.run import run_spans as spans
from batonpass.run.steps import tool_kind as calls

if TYPE_CHECKING:
    from batonpass.journal.open_turn import Call
    from batonpass.run.run import Run
    from batonpass.run.toolset import Toolset

current_call: ContextVar[ToolCall | None] = ContextVar("batonpass_call", default=None)


class NestedRunPaused(RunAborted):
    """An agent tool's run waits for a person, so its call stays open."""


async def settle_tool_calls(run: Run, offer: Toolset) -> None:
    """Afterwards each call has its result, or waits for a person."""
    if open_calls := run.journal.open_turn.open_tool_calls():
        slots = calls.concurrency_limit(run)
        refusals = await gather([_settle(run, offer, call, slots) for call in open_calls])
        if refusal := next(filter(None, refusals), None):
            raise refusal


async def _settle(
    run: Run, offer: Toolset, call: Call, slots: AbstractAsyncContextManager[Any]
) -> BudgetExceeded | None:
    """A spent budget is returned and not raised, so that the calls which it allowed can finish."""
    if call.callee.kind == "mcp_approval":
        await calls.settle_mcp_approval(run, offer, call)
    elif isinstance(tool := calls.find_option(run, offer, call), FunctionTool):
        try:
            async with slots:
                await ToolCall(run, call, tool).settle()
        except BudgetExceeded as refusal:
            return refusal
    else:
        await calls.answer_missing(run, call)
    return None


class ToolCall:
    def __init__(self, run: Run, call: Call, tool: FunctionTool) -> None:
        self.run, self.call, self.tool = run, call, tool
        journal = run.journal
        self._context = ToolContext.from_agent_context(
            run.context,
            call.id,
            call.item,
            run.agent,
            tool_name=tool.name,
            tool_arguments=call.arguments,
            run_config=run.config,
        )
        self._context.idempotency_key = f"{journal.begun.key}-{call.id}"

    async def settle(self) -> None:
        run, name = self.run, self.tool.name
        with tracing.function_span(name, disabled=run.config.tracing_disabled) as span:
            tracing.note_call_id(span, self.call.id)
            if run.traces_content:
                span.span_data.input = self.call.arguments
            try:
                if await self._is_cleared():
                    await self._execute()
            except NestedRunPaused:
                return
            except asyncio.CancelledError:
                spans.note_error("Function span cancelled")
                raise
            except Exception as error:
                spans.note_error(
                    "Error running tool", tool_name=name, error=spans.error_text(run, error)
                )
                if isinstance(error, AgentsException):
                    raise
                raise UserError(f"Error running tool {name}: {error}") from error
            if run.traces_content and self.call.done:
                span.span_data.output = self.call.done.output

    async def _is_cleared(self) -> bool:
        """If not, the call now has a result or waits for a person."""
        run, call = self.run, self.call
        verdict = run.journal.verdict_on(call)
        if verdict and not verdict.approved:
            await calls.answer_refused(run, call, verdict)
            return False
        if not verdict and await self._must_ask():
            execution = run.config.tool_execution
            checks_first = execution and execution.pre_approval_tool_input_guardrails
            if call.request or not checks_first or await self._input_passes():
                calls.ask(run, call)
            return False
        return await self._input_passes()

    async def _must_ask(self) -> bool:
        call, rule = self.call, self.tool.needs_approval
        if call.attempts:
            return not self.tool.idempotent
        if call.request or rule is True:
            return True
        if rule is False:
            return False
        if not callable(rule):
            raise UserError(f"needs_approval of tool {call.name!r} must be a bool or a function.")
        try:
            arguments = parse_arguments(call.arguments)
            if self.tool.alters_arguments and self.tool.alters_arguments(call.arguments):
                return True  # the rule would judge "900", and the tool would get 900
        except InvalidToolArguments:
            return True
        return bool(await resolved(rule(self.run.context, arguments, call.id)))

    async def _input_passes(self) -> bool:
        for guardrail in self.tool.tool_input_guardrails or ():
            verdict = await guardrail.run(ToolInputGuardrailData(self._context, self.run.agent))
            self.run.journal.append(
                Checked("tool_input", ToolInputGuardrailResult(guardrail, verdict))
            )
            if verdict.behavior["type"] == "raise_exception":
                raise ToolInputGuardrailTripwireTriggered(guardrail, verdict)
            if verdict.behavior["type"] == "reject_content":
                calls.answer(self.run, self.call, verdict.behavior["message"])
                return False
        return True

    async def _execute(self) -> None:
        run, agent, tool, context = self.run, self.run.agent, self.tool, self._context
        if not self.call.attempts:
            run.spend("tool_calls")
        async with calls.recorded(run, self.call, tool.takes_context):
            for hooks in () if self.call.nested else run.all_hooks():
                await hooks.on_tool_start(context, agent, tool)
            await calls.start(run, self.call)
            done = await self._result_of(await self._checked(await self._invoke()))
            try:
                for hooks in run.all_hooks():
                    await hooks.on_tool_end(context, agent, tool, done.output)
            finally:
                run.journal.append(done)  # the effect happened, even if a hook then fails

    async def _invoke(self) -> Any:
        tool, context = self.tool, self._context
        current_call.set(self)  # this task ends with the call
        try:
            if tool.timeout_seconds is None:
                return await tool.on_invoke_tool(context, self.call.arguments)
            return await self._invoke_within(tool.timeout_seconds)
        except asyncio.CancelledError as error:
            if is_being_cancelled():
                raise
            # Something that the tool awaited was cancelled, and the run was not.
            return default_error(context, RuntimeError(error))

    async def _invoke_within(self, seconds: float) -> Any:
        tool = self.tool
        try:
            async with asyncio.timeout(seconds) as deadline:
                return await tool.on_invoke_tool(self._context, self.call.arguments)
        except TimeoutError:
            if not deadline.expired():
                raise
        error = ToolTimeoutError(tool.name, seconds)
        if tool.timeout_behavior == "raise_exception":
            raise error
        if tool.timeout_error_function:
            return await resolved(tool.timeout_error_function(self._context, error))
        return str(error)

    async def _checked(self, output: Any) -> Any:
        for guardrail in self.tool.tool_output_guardrails or ():
            data = ToolOutputGuardrailData(self._context, self.run.agent, output)
            verdict = await guardrail.run(data)
            result = ToolOutputGuardrailResult(guardrail, verdict)
            self.run.journal.append(Checked("tool_output", result))
            if verdict.behavior["type"] == "raise_exception":
                raise ToolOutputGuardrailTripwireTriggered(guardrail, verdict)
            if verdict.behavior["type"] == "reject_content":
                return verdict.behavior["message"]
        return output

    async def _result_of(self, output: Any) -> Done:
        call, tool = self.call, self.tool
        rendered = self.run.boundary.guard(
            render_output(output, tool), f"tool:{tool.name}", shown=lambda: call.arguments
        )
        item, data = call_output(call.id, rendered), None
        if tool.custom_data_extractor:
            about = FunctionToolCustomDataContext(self._context, tool, output, jsonio.copy(item))
            extracted = await resolved(tool.custom_data_extractor(about))
            data = jsonio.copy(extracted) if extracted else None
        return Done(call.id, item, output, data)
