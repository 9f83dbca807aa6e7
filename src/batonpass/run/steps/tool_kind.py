"""Settles a turn's calls: each is cleared to run, started, and given a result."""

from __future__ import annotations

import asyncio
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from batonpass.agent.hosted import HostedMCPTool, MCPToolApprovalRequest
from batonpass.base.callbacks import resolved
from batonpass.base.errors import UserError
from batonpass.base.log import logger
from batonpass.base.openai_types import to_output_item
from batonpass.history.items import Item, call_output
from batonpass.history.turns import REJECTED
from batonpass.journal.entries import Asked, Decided, Done, Started
from batonpass.run.config import ToolErrorFormatterArgs
from batonpass.run.toolset import Option, Toolset, declared_option

if TYPE_CHECKING:
    from batonpass.journal.open_turn import Call
    from batonpass.run.run import Run

_OUTCOME_UNKNOWN = "The call was interrupted, and it is not known whether it took effect."


def find_option(run: Run, offer: Toolset, call: Call) -> Option | None:
    """The tool or handoff that `call` is for; None if it may no longer run."""
    if call.callee.kind == "missing":
        return None
    if option := offer.find(call.name):
        return option
    if not (option := declared_option(run.agent, call.name)):
        raise UserError(
            f"The saved run has an unfinished call of {call.name!r}, which agent "
            f"{run.agent.name!r} no longer has. Add it back to go on with this run."
        )
    # It was enabled when the model called it. A wait for approval may outlast that permission.
    return None if call.request and call.request.reason == "needs_approval" else option


def ask(run: Run, call: Call) -> None:
    if not call.request:
        run.journal.append(Asked(call.id, "unknown_outcome" if call.attempts else "needs_approval"))


def answer(run: Run, call: Call, text: str | list[Item]) -> None:
    """Gives `call` a result without running anything."""
    text = run.boundary.guard(text, f"tool:{call.name}", shown=lambda: call.arguments)
    run.journal.append(Done(call.id, call_output(call.id, text), text))


async def answer_missing(run: Run, call: Call) -> None:
    default = f"Tool '{call.name}' not found."
    answer(run, call, await _worded(run, call, "tool_not_found", default))


async def answer_refused(run: Run, call: Call, verdict: Decided) -> None:
    text = verdict.message if verdict.result is None else verdict.result
    if text is None and call.attempts:
        text = _OUTCOME_UNKNOWN
    if text is None:
        text = await _worded(run, call, "approval_rejected", REJECTED)
    answer(run, call, text)


async def _worded(run: Run, call: Call, kind: Any, default: str) -> str:
    if not (formatter := run.config.tool_error_formatter):
        return default
    try:
        arguments = ToolErrorFormatterArgs(
            kind, "function", call.name, call.id, default, run.context
        )
        text = await resolved(formatter(arguments))
    except Exception as error:
        logger.error("tool_error_formatter raised %s; using the default.", type(error).__name__)
        return default
    return text if isinstance(text, str) else default


def recorded(run: Run, call: Call, takes_context: bool) -> AbstractAsyncContextManager[Any]:
    """Surrounds a call and its `Done`. In a durable run, both are on disk when it ends."""
    return run.recorder.recording(call, takes_context) if run.recorder else nullcontext()


async def start(run: Run, call: Call) -> None:
    run.journal.append(Started(call.id))
    await run.commit()


async def settle_mcp_approval(run: Run, offer: Toolset, call: Call) -> None:
    """The provider runs a hosted MCP tool itself, and only asks whether it may."""
    servers = [tool for tool in offer.tools if isinstance(tool, HostedMCPTool)]
    label = call.item.get("server_label")
    server = next((each for each in servers if each.tool_config["server_label"] == label), None)
    if verdict := run.journal.verdict_on(call):
        approved, reason = verdict.approved, verdict.message
    elif server and server.on_approval_request:
        request = MCPToolApprovalRequest(run.context, to_output_item(call.item))
        decision = await resolved(server.on_approval_request(request))
        approved, reason = decision["approve"], decision.get("reason")
    else:
        return ask(run, call)
    item: Item = {"approval_request_id": call.id, "approve": approved}
    item["type"] = "mcp_approval_response"
    if reason and not approved:
        item["reason"] = run.boundary.guard(reason, f"tool:{call.name}")
    return run.journal.append(Done(call.id, item))


def concurrency_limit(run: Run) -> AbstractAsyncContextManager[Any]:
    execution = run.config.tool_execution
    limit = execution and execution.max_function_tool_concurrency
    return asyncio.Semaphore(limit) if limit else nullcontext()
