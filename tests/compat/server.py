"""A scripted model server for both SDKs. It uses only the standard library, which they share."""

import json
import threading
from collections import defaultdict
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {
    "input_tokens": 10,
    "input_tokens_details": {"cached_tokens": 2, "cache_write_tokens": 0},
    "output_tokens": 5,
    "output_tokens_details": {"reasoning_tokens": 1},
    "total_tokens": 15,
}
CHAT_USAGE = {
    "prompt_tokens": 10,
    "prompt_tokens_details": {"cached_tokens": 2},
    "completion_tokens": 5,
    "completion_tokens_details": {"reasoning_tokens": 1},
    "total_tokens": 15,
}
_ID_PREFIXES = {"message": "msg", "function_call": "fc", "reasoning": "rs"}


def say(text):
    return message({"type": "output_text", "text": text, "annotations": [], "logprobs": []})


def refuse(text):
    return message({"type": "refusal", "refusal": text})


def message(*parts):
    return {"type": "message", "role": "assistant", "status": "completed", "content": list(parts)}


def call(name, arguments=None, call_id=None):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    return {"type": "function_call", "name": name, "arguments": text, "call_id": call_id}


def think(text="hmm"):
    return {"type": "reasoning", "summary": [{"type": "summary_text", "text": text}]}


@dataclass
class Fail:
    """An HTTP error, which may be retried at once."""

    status: int = 400
    code: str | None = None


@dataclass
class CutShort:
    """An answer that stops at the token limit."""

    text: str


STALL = object()
"""No answer until the scenario ends."""


class Script:
    """The replies that each model has still to give, and the requests that it has had."""

    def __init__(self):
        self.replies = defaultdict(list)
        self.requests = defaultdict(list)
        self.headers = []
        self.stalled = threading.Event()
        self.ended = threading.Event()


class Server(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = Script()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request, client_address):
        """A cancelled run hangs up, which is no error."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        script = self.server.script
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        model = body.get("model", "none")
        script.requests[model].append({**body, "path": self.path})
        script.headers.append({name.lower(): value for name, value in self.headers.items()})
        tag = f"{model}{len(script.requests[model])}"
        reply = script.replies[model].pop(0) if script.replies[model] else Fail(400, "no_script")
        if reply is STALL:
            script.stalled.set()
            script.ended.wait()
            self.close_connection = True
        elif isinstance(reply, Fail):
            error = {"message": "scripted failure", "type": "error", "code": reply.code}
            self._send(reply.status, "application/json", json.dumps({"error": error}))
        else:
            chat = self.path.startswith("/v1/chat")
            cut = isinstance(reply, CutShort)
            output = _numbered(reply.text if cut else reply, tag)
            whole, events = (_chat if chat else _responses)(output, tag, cut)
            if body.get("stream"):
                lines = [json.dumps(event) for event in events] + ["[DONE]"] * chat
                self._send(200, "text/event-stream", "".join(f"data: {x}\n\n" for x in lines))
            else:
                self._send(200, "application/json", json.dumps(whole))

    def _send(self, status, content_type, text):
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", len(text))
        self.send_header("X-Request-Id", "req_1")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        self.wfile.write(text.encode())


def _numbered(reply, tag):
    """The reply's items, with ids that say which request they answer."""
    items = []
    for position, given in enumerate(reply if isinstance(reply, list) else [reply]):
        item = say(given) if isinstance(given, str) else given
        place = f"{tag}_{position}"
        item = {"id": f"{_ID_PREFIXES.get(item['type'], 'item')}_{place}", **item}
        if item.get("call_id", "") is None:
            item["call_id"] = place
        items.append(item)
    return items


def _responses(output, tag, cut):
    status = "incomplete" if cut else "completed"
    begun = {"id": f"resp_{tag}", "object": "response", "created_at": 0, "model": "m", "output": []}
    begun |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    whole = begun | {"output": output, "usage": USAGE, "status": status}
    if cut:
        whole["incomplete_details"] = {"reason": "max_output_tokens"}
    events = [{"type": "response.created", "response": begun}]
    for index, item in enumerate(output):
        at = {"output_index": index}
        events.append({"type": "response.output_item.added", "item": item, **at})
        if item["type"] == "message":
            delta = "".join(part.get("text", "") for part in item["content"])
            text = {"item_id": item["id"], "content_index": 0, "delta": delta, "logprobs": []}
            events.append({"type": "response.output_text.delta", **text, **at})
        events.append({"type": "response.output_item.done", "item": item, **at})
    events.append({"type": f"response.{status}", "response": whole})
    return whole, [event | {"sequence_number": n} for n, event in enumerate(events)]


def _chat(output, tag, cut):
    reply = {"role": "assistant"}
    for item in output:
        if item["type"] == "function_call":
            calls = reply.setdefault("tool_calls", [])
            function = {"name": item["name"], "arguments": item["arguments"]}
            calls.append({"id": item["call_id"], "type": "function", "function": function})
        elif item["type"] == "reasoning":
            reply["reasoning_content"] = item["summary"][0]["text"]
        elif "refusal" in item["content"][0]:
            reply["refusal"] = item["content"][0]["refusal"]
        else:
            reply["content"] = item["content"][0]["text"]
    finish = "length" if cut else "tool_calls" if "tool_calls" in reply else "stop"
    base = {"id": f"chat_{tag}", "created": 0, "model": "m", "object": "chat.completion"}
    choice = {"index": 0, "finish_reason": finish}
    whole = base | {"choices": [choice | {"message": reply}], "usage": CHAT_USAGE}

    deltas = [{key: value} for key, value in reply.items() if key != "tool_calls"]
    deltas += [
        {"tool_calls": [each | {"index": index}]}
        for index, each in enumerate(reply.get("tool_calls", []))
    ]
    base["object"] = "chat.completion.chunk"
    chunks = [base | {"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks.append(base | {"choices": [choice | {"delta": {}}]})
    return whole, [*chunks, base | {"choices": [], "usage": CHAT_USAGE}]
