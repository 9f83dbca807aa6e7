"""Tells the local trace store what each model call saw."""

from __future__ import annotations

import time
from functools import partial
from typing import TYPE_CHECKING, Any

from batonpass import tracing
from batonpass.agent.tool import FunctionTool
from batonpass.history.items import Item, to_items
from batonpass.history.origins import left_out, match_sources
from batonpass.models.call import model_name
from batonpass.run.exposure import request_exposure
from batonpass.tracing.records import HandoffRecord, ModelCallRecord, RunRecord

if TYPE_CHECKING:
    from batonpass.history.response import ModelResponse
    from batonpass.models.interface import ModelRequest
    from batonpass.run.request import Draft
    from batonpass.run.run import Run


def run_begun(run: Run) -> None:
    begun = run.journal.begun
    tracing.record(
        RunRecord(
            begun.key,
            run.outer.journal.begun.key if run.outer else None,
            begun.agent.name,
            to_items(begun.input) if run.traces_content else [],
            getattr(run.session, "session_id", None),
        )
    )


def model_call(
    run: Run, draft: Draft, request: ModelRequest, response: ModelResponse | None, started: float
) -> None:
    shown, schema, context = run.traces_content, request.output_schema, run.context.context
    exposure = partial(request_exposure, context, draft.instructions, draft.items, draft.origins)
    tracing.record(
        ModelCallRecord(
            run_key=run.journal.begun.key,
            agent=run.agent.name,
            model=model_name(draft.model),
            started_at=started,
            ended_at=time.time(),
            instructions=draft.instructions if shown else None,
            input=draft.items if shown else [],
            origins=draft.origins if shown else [],
            held=draft.held,
            previous_response_id=draft.previous_response_id,
            tools=describe_tools(request),
            settings=request.model_settings.to_traceable_dict(),
            output_schema=schema.json_schema() if schema and not schema.is_plain_text() else None,
            exposure=None if context is None else exposure,
            output=response.items if response and shown else [],
            response_id=response.response_id if response else None,
            usage=response.usage if response else None,
            provider=getattr(draft.model, "provider_name", ""),
        )
    )


def describe_tools(request: ModelRequest) -> list[dict[str, Any]]:
    """The tools and handoffs of a request, in no provider's format."""
    tools = [
        {
            "name": tool.name,
            "kind": tool.origin.type.value,
            "description": tool.description,
            "parameters": tool.params_json_schema,
        }
        if isinstance(tool, FunctionTool)
        else {"name": tool.name, "kind": "hosted"}
        for tool in request.tools
    ]
    return tools + [
        {
            "name": handoff.tool_name,
            "kind": "handoff",
            "description": handoff.tool_description,
            "parameters": handoff.input_json_schema,
        }
        for handoff in request.handoffs
    ]


def filtered_handoff(run: Run, source: str, before: list[Item]) -> None:
    gone = left_out(match_sources(run.journal.history, before), before)
    dropped = [before[at] for at in gone] if run.traces_content else []
    tracing.record(HandoffRecord(run.journal.begun.key, source, run.agent.name, dropped))
