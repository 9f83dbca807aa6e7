"""Reads a Chat Completions reply. A whole message is read as a stream of one delta."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from batonpass.base import jsonio
from batonpass.base.errors import ModelBehaviorError
from batonpass.base.jsonio import Json
from batonpass.history.items import Item
from batonpass.history.response import ModelResponse
from batonpass.models.assembly import Assembly, Text, as_text, cut_off
from batonpass.models.endpoint import HTTPCall
from batonpass.models.function_offer import parsed_arguments
from batonpass.models.interface import ModelRequest

_REASONING_PARTS = {"reasoning_content": "summary_text", "reasoning": "reasoning_text"}
# Opaque state that a server wants back, on the message and on each call.
_MESSAGE_STATE = ("reasoning_details", "thinking_blocks", "extra_content")
_CALL_STATE = ("extra_content", "provider_specific_fields")
# Finish reasons: OpenAI's, and those of Mistral, Zhipu, DeepSeek and vLLM.
_FAILED = ("error", "network_error", "abort")
_INCOMPLETE = {
    "length": "max_output_tokens",
    "model_length": "max_output_tokens",
    "model_context_window_exceeded": "model_context_window_exceeded",
    "repetition": "repetition",
    "content_filter": "content_filter",
    "sensitive": "content_filter",
    "insufficient_system_resource": "insufficient_system_resource",
}


@dataclass(slots=True)
class _ToolCall:
    id: str | None
    index: int | None
    name: str = ""
    early_pieces: list[str] = field(default_factory=list)
    """Arguments that came before the name."""
    arguments: Text | None = None
    state: Json = field(default_factory=dict)
    named_last: bool = False
    """Whether its latest delta gave the name again and nothing else."""

    def is_whole(self) -> bool:
        pieces = self.arguments.pieces if self.arguments else []
        closed = bool(pieces) and pieces[-1].rstrip().endswith("}")
        return closed and parsed_arguments("".join(pieces)) is not None


class ChatReader:
    def __init__(
        self, call: HTTPCall, request: ModelRequest, origin: str, answer_tool: str | None
    ) -> None:
        self._call, self._origin = call, origin
        self._assembly = Assembly(request, call.body["model"], answer_tool)
        self._message: Item | None = None
        self._text: Text | None = None
        self._refusal: Text | None = None
        self._reasoning: Item | None = None
        self._thought: Text | None = None
        self._state: Json = {}
        self._calls: list[_ToolCall] = []
        self._finish_reason: str | None = None
        self._usage: Json | None = None

    def read_whole(self, body: Json) -> None:
        if not body.get("choices"):
            raise ModelBehaviorError(f"The reply has no choices: {body}")
        choice = body["choices"][0]
        message = dict(choice["message"].items())
        calls = [call | {"index": n} for n, call in enumerate(message.get("tool_calls") or ())]
        self._read_chunks(
            [body | {"choices": [choice | {"delta": message | {"tool_calls": calls}}]}]
        )
        self._call.finished = True

    def read_events(self, events: list[Json]) -> list[Json]:
        self._read_chunks(events)
        return self._assembly.take_events()

    def finish(self) -> tuple[list[Json], ModelResponse]:
        if not (self._finish_reason or self._call.finished):
            raise cut_off()
        ending = (self._finish_reason or "").partition(":")[0]  # Gemini adds a detail after it
        if ending in _FAILED:
            raise ModelBehaviorError(
                f"The provider failed in the middle of the model's answer ({ending})."
            )
        reason = _INCOMPLETE.get(ending)
        if reason == "content_filter" and not (self._message or self._calls):
            self._read_delta({"refusal": "Response withheld by the provider's content filter."})
        self._keep_state()
        events, answer = self._assembly.finish(_counts(self._usage), self._usage, reason)
        # Reasoning belongs before what it led to, in whatever order the deltas came.
        events[-1]["response"]["output"].sort(key=lambda item: item["type"] != "reasoning")
        return events, answer

    def _read_chunks(self, chunks: list[Json]) -> None:
        if reply_id := next(filter(None, (chunk.get("id") for chunk in chunks)), None):
            self._assembly.provider_data.setdefault("response_id", reply_id)
        for chunk in chunks:
            self._usage = chunk.get("usage") or self._usage
            for choice in chunk.get("choices") or ():
                if choice.get("index"):
                    continue
                if delta := choice.get("delta"):
                    text = self._text
                    if text and len(delta) == 1 and type(piece := delta.get("content")) is str:
                        if piece:
                            text.write(piece)
                    else:
                        self._read_delta(delta)
                if logprobs := choice.get("logprobs"):
                    self._read_logprobs(logprobs.get("content") or [])
                self._finish_reason = choice.get("finish_reason") or self._finish_reason

    def _read_delta(self, delta: Json) -> None:
        for name, part_type in _REASONING_PARTS.items():
            if (piece := delta.get(name)) and isinstance(piece, str):
                self._think(name, part_type, piece)
                break  # some servers send the same text in both
        for name in _MESSAGE_STATE:
            if value := delta.get(name):
                self._state[name] = _extended(self._state.get(name), value)
        if piece := _text_in(delta.get("content")):
            self._text = self._text or self._open_part("output_text")
            self._text.write(piece)
        if piece := delta.get("refusal"):
            self._refusal = self._refusal or self._open_part("refusal")
            self._refusal.write(piece)
        if self._text and (notes := delta.get("annotations")):
            cited = [note["url_citation"] for note in notes if note.get("url_citation")]
            citations = [{"type": "url_citation", **citation} for citation in cited]
            self._text.part["annotations"] = self._text.part["annotations"] + citations
        for part in delta.get("tool_calls") or ():
            self._read_call(part)

    def _read_logprobs(self, tokens: list[Json]) -> None:
        if self._text and tokens:
            self._text.part["logprobs"] = self._text.part["logprobs"] or []
            self._text.part["logprobs"] += [_with_bytes(token) for token in tokens]
            if self._assembly.events and "logprobs" in self._assembly.events[-1]:
                self._assembly.events[-1]["logprobs"] = tokens

    def _think(self, name: str, part_type: str, piece: str) -> None:
        if self._thought is None:
            self._reasoning = self._reasoning or self._assembly.open_reasoning()
            self._reasoning["provider_data"].update(origin=self._origin, text_field=name)
            self._thought = self._assembly.open_part(self._reasoning, part_type)
        self._thought.write(piece)

    def _stop_thinking(self) -> None:
        if self._thought and self._thought.part["type"] == "summary_text":
            self._assembly.close(self._thought)
            self._thought = None

    def _open_part(self, part_type: str) -> Text:
        self._stop_thinking()
        self._message = self._message or self._assembly.open_message()
        return self._assembly.open_part(self._message, part_type)

    def _read_call(self, part: Json) -> None:
        function = part.get("function") or {}
        name, piece = function.get("name") or "", function.get("arguments")
        if not isinstance(piece, str):
            piece = "" if piece is None else jsonio.encode_text(piece)
        call = self._continued_by(part, name, piece)
        if call is None:
            inherited = self._calls[-1].name if self._calls and self._calls[-1].named_last else ""
            call = _ToolCall(part.get("id"), part.get("index"))
            name = name or (inherited if piece else "")
            self._calls.append(call)
        call.named_last = bool(name and call.name and not piece)
        call.id = call.id or part.get("id")
        call.state.update({each: part[each] for each in _CALL_STATE if part.get(each)})
        if name and not call.arguments:
            self._stop_thinking()
            call.name, call.arguments = name, self._assembly.open_call(call.id, name)
            piece = "".join([*call.early_pieces, piece])
        if piece and call.arguments:
            call.arguments.write(piece)
        elif piece:
            call.early_pieces.append(piece)

    def _continued_by(self, part: Json, name: str, piece: str) -> _ToolCall | None:
        """The call that a delta adds to. Servers omit, repeat and misuse both ids and indexes."""
        call_id, index = part.get("id"), part.get("index")
        placed = [call for call in self._calls if index is None or call.index in (None, index)]
        if not placed:
            return None
        same_id = [call for call in placed if call_id and call.id == call_id]
        call = (same_id or placed)[-1]
        if call_id and call.id and not same_id and (name or call.is_whole()):
            return None
        if name and call.name and name != call.name:
            return None
        starts_over = (name or call.named_last) and piece.lstrip().startswith("{")
        return None if starts_over and call.is_whole() else call

    def _keep_state(self) -> None:
        for call in self._calls:
            if call.arguments is None and call.early_pieces:
                raise ModelBehaviorError("The model made a tool call that names no tool.")
            if call.arguments and call.state:
                call.arguments.item["provider_data"].update(origin=self._origin, fields=call.state)
        if self._state:
            self._reasoning = self._reasoning or self._assembly.open_reasoning()
            self._reasoning["provider_data"].update(origin=self._origin, fields=self._state)


def _text_in(content: Any) -> str:
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content)
    return as_text(content or "")


def _with_bytes(token: Json) -> Json:
    """The Responses format has no null `bytes`."""
    rivals = [
        rival | {"bytes": rival.get("bytes") or []} for rival in token.get("top_logprobs") or ()
    ]
    return token | {"bytes": token.get("bytes") or [], "top_logprobs": rivals}


def _extended(held: Any, more: Any) -> Any:
    """Joins the fragments of a streamed list of blocks. A signature ends its block."""
    if not (isinstance(held, list) and isinstance(more, list)):
        return more
    for fragment in more:
        last = held[-1]
        same = all(last.get(name) == fragment.get(name) for name in ("type", "index"))
        if not same or last.get("signature") or "data" in fragment:
            held.append(fragment)
            continue
        for name, value in fragment.items():
            if value and name in ("text", "summary", "thinking"):
                last[name] = (last.get(name) or "") + value
            elif value:
                last[name] = value
    return held


def _counts(usage: Json | None) -> Json | None:
    if not usage:
        return None
    cache_hits = {"cached_tokens": usage.get("prompt_cache_hit_tokens")}  # DeepSeek's spelling
    return {
        "input_tokens": usage.get("prompt_tokens"),
        "input_tokens_details": usage.get("prompt_tokens_details") or cache_hits,
        "output_tokens": usage.get("completion_tokens"),
        "output_tokens_details": usage.get("completion_tokens_details"),
        "total_tokens": usage.get("total_tokens"),
    }
