"""Reads a Messages reply, whole or streamed."""

from __future__ import annotations

from batonpass.base import jsonio
from batonpass.base.errors import ModelBehaviorError
from batonpass.base.jsonio import Json
from batonpass.history.response import ModelResponse
from batonpass.models.anthropic.anthropic_messages import AnthropicTranscript
from batonpass.models.assembly import Assembly, Text, cut_off
from batonpass.models.endpoint import HTTPCall
from batonpass.models.interface import ModelRequest

_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "input_json_delta": "partial_json",
}
_INCOMPLETE = {
    "max_tokens": "max_output_tokens",
    "model_context_window_exceeded": "model_context_window_exceeded",
    "pause_turn": "pause_turn",
}


class MessagesReader:
    def __init__(
        self,
        call: HTTPCall,
        request: ModelRequest,
        transcript: AnthropicTranscript,
        answer_tool: str | None,
    ) -> None:
        self._call, self._transcript = call, transcript
        self._assembly = Assembly(request, call.body["model"], answer_tool)
        self._blocks: dict[int, Text] = {}
        self._latest: Text | None = None
        self._prose: Text | None = None
        self._stop_reason: str | None = None
        self._usage: Json = {}

    def read_whole(self, body: Json) -> None:
        if body.get("content") is None:
            raise ModelBehaviorError(f"The reply has no content: {body}")
        self._read_message(body)
        for index, block in enumerate(body["content"]):
            self._open_block(index, block)
        last = self._latest
        if self._stop_reason in _INCOMPLETE and last and last.field == "arguments" and last.pieces:
            # The server closes the arguments that it cut short. They must not pass for whole.
            last.pieces[-1] = last.pieces[-1][:-1]
        self._call.finished = True

    def read_events(self, events: list[Json]) -> list[Json]:
        for event in events:
            kind = event.get("type")
            if kind == "content_block_delta":
                if text := self._blocks.get(event["index"]):
                    self._read_delta(text, event["delta"])
            elif kind == "content_block_start":
                self._open_block(event["index"], event["content_block"])
            elif kind == "message_start":
                self._read_message(event["message"])
            elif kind == "message_delta":
                self._read_message(event["delta"] | {"usage": event.get("usage")})
            elif kind == "message_stop":
                self._call.finished = True
        return self._assembly.take_events()

    def finish(self) -> tuple[list[Json], ModelResponse]:
        if not (self._stop_reason or self._call.finished):
            raise cut_off()
        if refused := self._stop_reason == "refusal":
            refusal = self._assembly.open_part(self._assembly.open_message(), "refusal")
            refusal.write("The provider declined to continue this answer.")
        reason = _INCOMPLETE.get(self._stop_reason or "")
        events, answer = self._assembly.finish(_counts(self._usage), self._usage, reason)
        if refused:  # which may have come in the middle of a call's arguments
            output = events[-1]["response"]["output"]
            output[:] = [item for item in output if item["type"] != "function_call"]
        return events, answer

    def _read_message(self, message: Json) -> None:
        if message.get("id"):
            self._assembly.provider_data["response_id"] = message["id"]
        self._stop_reason = message.get("stop_reason") or self._stop_reason
        counts = message.get("usage") or {}
        self._usage |= {name: count for name, count in counts.items() if count is not None}

    def _open_block(self, index: int, block: Json) -> None:
        kind, assembly = block["type"], self._assembly
        if kind == "text":
            # Citations split one answer into many blocks.
            text = self._prose or assembly.open_part(assembly.open_message(), "output_text")
            piece = block.get("text")
        elif kind == "tool_use":
            text = assembly.open_call(block.get("id"), block["name"])
            piece = block.get("input") and jsonio.encode_text(block["input"])
        elif kind in ("thinking", "redacted_thinking"):
            item = assembly.open_reasoning()
            sealed = {name: value for name, value in block.items() if name != "thinking"}
            transcript = self._transcript
            item["provider_data"].update(
                origin=transcript.origin, prefix=transcript.digest(), block=sealed
            )
            text, piece = assembly.open_part(item, "summary_text"), block.get("thinking")
        else:
            return
        self._blocks[index] = self._latest = text
        self._prose = text if kind == "text" else None
        if piece:
            text.write(piece)

    def _read_delta(self, text: Text, delta: Json) -> None:
        if name := _DELTA_FIELDS.get(delta["type"]):
            if piece := delta[name]:
                text.write(piece)
        elif delta["type"] == "signature_delta":
            block = text.item["provider_data"]["block"]
            block["signature"] = (block.get("signature") or "") + delta["signature"]


def _counts(usage: Json) -> Json:
    """Anthropic's `input_tokens` leaves out what was read from or written to the cache."""
    read, written = (
        usage.get("cache_read_input_tokens", 0),
        usage.get("cache_creation_input_tokens", 0),
    )
    thought = usage.get("output_tokens_details", {}).get("thinking_tokens")
    return {
        "input_tokens": usage.get("input_tokens", 0) + read + written,
        "input_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
        "output_tokens": usage.get("output_tokens"),
        "output_tokens_details": {"reasoning_tokens": thought},
    }
