"""The stream of Responses events that would have delivered a finished response."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from batonpass.history.items import Item
from batonpass.history.response import ModelResponse

ResponseEvent = dict[str, Any]


def events_of(response: ModelResponse) -> Iterator[ResponseEvent]:
    for number, event in enumerate(_response_events(response)):
        yield {**event, "sequence_number": number}


def _event(kind: str, **fields: Any) -> ResponseEvent:
    return {**fields, "type": f"response.{kind}"}


def _response_events(response: ModelResponse) -> Iterator[ResponseEvent]:
    begun: dict[str, Any] = {
        "id": response.response_id,
        "created_at": 0.0,
        "model": "scripted-model",
        "object": "response",
        "output": [],
        "parallel_tool_calls": False,
        "tool_choice": "none",
        "tools": [],
        "top_p": None,
        "status": "in_progress",
        "usage": None,
    }
    yield _event("created", response=begun)
    yield _event("in_progress", response=begun)
    for index, item in enumerate(response.items):
        for event in _item_events(item):
            yield {**event, "output_index": index}
    ended = begun | {"output": response.items, "usage": response.usage.token_counts()}
    if reason := response.incomplete_reason:
        cut_short = {"status": "incomplete", "incomplete_details": {"reason": reason}}
        yield _event("incomplete", response=ended | cut_short)
    else:
        yield _event("completed", response=ended | {"status": "completed"})


def _item_events(item: Item) -> Iterator[ResponseEvent]:
    unwritten: Item = {}
    writing: Iterator[ResponseEvent] = iter(())
    match item.get("type"):
        case "message":
            unwritten, writing = {"content": []}, _message_events(item)
        case "function_call":
            unwritten, writing = {"arguments": ""}, _argument_events(item)
        case "reasoning":
            unwritten = {"summary": [], "content": [], "encrypted_content": None}
            writing = _reasoning_events(item)
    yield _event("output_item.added", item=item | unwritten | {"status": "in_progress"})
    for event in writing:
        yield {**event, "item_id": item.get("id") or item.get("call_id")}
    yield _event("output_item.done", item=item)


def _message_events(message: Item) -> Iterator[ResponseEvent]:
    for index, part in enumerate(message["content"]):
        at = {"content_index": index}
        if part["type"] == "refusal":
            yield _event("content_part.added", part=part | {"refusal": ""}, **at)
            yield _event("refusal.delta", delta=part["refusal"], **at)
            yield _event("refusal.done", refusal=part["refusal"], **at)
        else:
            blank = {"annotations": [], "text": "", "logprobs": []}
            yield _event("content_part.added", part=part | blank, **at)
            yield _event("output_text.delta", delta=part["text"], logprobs=[], **at)
            for number, note in enumerate(part.get("annotations") or ()):
                yield _event(
                    "output_text.annotation.added", annotation=note, annotation_index=number, **at
                )
            yield _event("output_text.done", text=part["text"], logprobs=[], **at)
        yield _event("content_part.done", part=part, **at)


def _argument_events(call: Item) -> Iterator[ResponseEvent]:
    yield _event("function_call_arguments.delta", delta=call["arguments"])
    yield _event("function_call_arguments.done", arguments=call["arguments"], name=call["name"])


def _reasoning_events(reasoning: Item) -> Iterator[ResponseEvent]:
    for index, part in enumerate(reasoning.get("summary") or ()):
        yield _event("reasoning_summary_part.added", part=part | {"text": ""}, summary_index=index)
        yield _event("reasoning_summary_text.delta", delta=part["text"], summary_index=index)
        yield _event("reasoning_summary_text.done", text=part["text"], summary_index=index)
        yield _event("reasoning_summary_part.done", part=part, summary_index=index)
    for index, part in enumerate(reasoning.get("content") or ()):
        yield _event("reasoning_text.delta", delta=part["text"], content_index=index)
        yield _event("reasoning_text.done", text=part["text"], content_index=index)
