"""One answer, written as each wire format would send it, whole or streamed."""

import json
import re
from dataclasses import dataclass, field


@dataclass
class Answer:
    text: str = ""
    calls: list = field(default_factory=list)  # (name, arguments) or (name, arguments, call id)
    reasoning: str = ""
    cut_short: bool = False  # by the token limit


def render(answer, request, number):
    """The reply to the `number`th request: a body, or a list of events if it asked to stream."""
    calls = [
        (name, given if isinstance(given, str) else json.dumps(given), *ids, f"call_{number}_{n}")
        for n, (name, given, *ids) in enumerate(answer.calls)
    ]
    whole, streamed = _FORMATS[request.path.partition("?")[0].rpartition("/")[2]]
    body = whole(answer, [call[:3] for call in calls], number, request.body.get("model", "m"))
    return list(streamed(body)) if request.body.get("stream") else body


def improvise(request):
    """Plain text, or a value that fits the schema if the request asks for typed output."""
    body = request.body
    for tool in body.get("tools", []):
        tool = tool.get("function", tool)
        if tool.get("name") == "final_output":
            schema = tool.get("parameters") or tool["input_schema"]
            return Answer(calls=[("final_output", _example(schema, schema))])
    wanted = (
        body.get("text", {}).get("format")
        or body.get("response_format", {}).get("json_schema")
        or body.get("output_config", {}).get("format")
    )
    if wanted:
        return json.dumps(_example(wanted["schema"], wanted["schema"]))
    return "This is an answer."


def _example(schema, root):
    if "$ref" in schema:
        return _example(root["$defs"][schema["$ref"].rpartition("/")[2]], root)
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return _example(options[-1], root)
    if "const" in schema or "enum" in schema:
        return schema.get("enum", [schema.get("const")])[0]
    if schema.get("type") == "object":
        return {name: _example(part, root) for name, part in schema.get("properties", {}).items()}
    number = schema.get("minimum", 1)
    plain = {"string": "text", "integer": number, "number": number, "boolean": False, "array": []}
    return plain.get(schema.get("type"))


def _pieces(text):
    return re.findall(r"\S+\s*|\s+", text)


def _response(answer, calls, number, model):
    output = []
    if answer.reasoning:
        summary = [{"type": "summary_text", "text": answer.reasoning}]
        state = {"summary": summary, "encrypted_content": f"sealed_{number}"}
        output.append({"id": f"rs_{number}", "type": "reasoning", **state})
    if answer.text:
        part = {"type": "output_text", "text": answer.text, "annotations": [], "logprobs": []}
        message = {"type": "message", "role": "assistant", "status": "completed"}
        output.append({"id": f"msg_{number}", **message, "content": [part]})
    for n, (name, arguments, call_id) in enumerate(calls):
        call = {"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments}
        output.append({"id": f"fc_{number}_{n}", **call, "status": "completed"})
    return {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": 1,
        "model": model,
        "status": "incomplete" if answer.cut_short else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if answer.cut_short else None,
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": 10,
            "input_tokens_details": {"cached_tokens": 4, "cache_write_tokens": 0},
            "output_tokens": 5,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": 15,
        },
    }


def _response_events(response):
    def events():
        yield "created", {"response": response | {"status": "in_progress", "output": []}}
        for index, item in enumerate(response["output"]):
            yield "output_item.added", {"output_index": index, "item": item}
            place = {"item_id": item["id"], "output_index": index}
            for part in item.get("content", []):
                for piece in _pieces(part["text"]):
                    delta = {"content_index": 0, "delta": piece, "logprobs": []}
                    yield "output_text.delta", place | delta
            for piece in _pieces(item.get("arguments", "")):
                yield "function_call_arguments.delta", place | {"delta": piece}
            yield "output_item.done", {"output_index": index, "item": item}
        yield response["status"], {"response": response}

    for number, (kind, fields) in enumerate(events()):
        yield {"type": f"response.{kind}", "sequence_number": number, **fields}


def _completion(answer, calls, number, model):
    message = {"role": "assistant", "content": answer.text or None}
    if answer.reasoning:
        message["reasoning_content"] = answer.reasoning
    if calls:
        message["tool_calls"] = [
            {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for name, arguments, call_id in calls
        ]
    reason = "length" if answer.cut_short else "tool_calls" if calls else "stop"
    counts = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    return {
        "id": f"chatcmpl_{number}",
        "object": "chat.completion",
        "created": 1,
        "model": model,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": counts | {"prompt_tokens_details": {"cached_tokens": 4}},
    }


def _completion_chunks(completion):
    (choice,) = completion["choices"]
    message = choice["message"]
    deltas = [{"role": "assistant"}]
    for name in ("reasoning_content", "content"):
        deltas += [{name: piece} for piece in _pieces(message.get(name) or "")]
    for index, call in enumerate(message.get("tool_calls", [])):
        parts = [call | {"function": call["function"] | {"arguments": ""}}]
        parts += [
            {"function": {"arguments": each}} for each in _pieces(call["function"]["arguments"])
        ]
        deltas += [{"tool_calls": [part | {"index": index}]} for part in parts]
    chunk = completion | {"object": "chat.completion.chunk", "usage": None}
    for delta in deltas:
        yield chunk | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield chunk | {"choices": [], "usage": completion["usage"]}
    yield "[DONE]"


def _message(answer, calls, number, model):
    content = []
    if answer.reasoning:
        signed = {"thinking": answer.reasoning, "signature": f"signed_{number}"}
        content.append({"type": "thinking", **signed})
    if answer.text:
        content.append({"type": "text", "text": answer.text})
    for name, arguments, call_id in calls:
        use = {"id": call_id, "name": name, "input": json.loads(arguments or "{}")}
        content.append({"type": "tool_use", **use})
    return {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": content,
        "stop_reason": "max_tokens" if answer.cut_short else "tool_use" if calls else "end_turn",
        "usage": {
            "input_tokens": 6,
            "cache_read_input_tokens": 4,
            "cache_creation_input_tokens": None,
            "output_tokens": 5,
        },
    }


def _message_events(message):
    opening = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | opening}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        kind = block["type"]
        if kind == "tool_use":
            empty, pieces = (
                {"input": {}},
                _pieces(json.dumps(block["input"]) if block["input"] else ""),
            )
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        else:
            empty = {name: "" for name in block if name != "type"}
            deltas = [
                {"type": f"{name}_delta", name: piece}
                for name in empty
                for piece in _pieces(block[name])
            ]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"delta": {"stop_reason": message["stop_reason"]}, "usage": {"output_tokens": 5}}
    yield {"type": "message_delta", **ending}
    yield {"type": "message_stop"}


_FORMATS = {
    "responses": (_response, _response_events),
    "completions": (_completion, _completion_chunks),
    "messages": (_message, _message_events),
}
