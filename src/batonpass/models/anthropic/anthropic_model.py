"""The Messages model, and the body of its requests."""

from __future__ import annotations

from dataclasses import replace

from batonpass.agent.model_settings import ModelSettings
from batonpass.base.jsonio import Json
from batonpass.base.openai_types import to_dict
from batonpass.models.anthropic.anthropic_messages import FORMAT_NAME, AnthropicTranscript
from batonpass.models.anthropic.anthropic_reader import MessagesReader
from batonpass.models.credentials import endpoint_of, url_of
from batonpass.models.endpoint import HTTPCall, HttpEndpoint
from batonpass.models.function_offer import FunctionOffer
from batonpass.models.interface import ModelRequest
from batonpass.models.remote import Reader, RemoteModel
from batonpass.models.schemas import anthropic_enforces
from batonpass.models.vendors import VENDORS

DEFAULT_MAX_TOKENS = 16_384
"""The API requires a limit. A thinking budget is added to this one."""

_VENDOR = VENDORS["anthropic"]
_CHOICES = {"auto": "auto", "required": "any", "none": "none"}


class AnthropicModel(RemoteModel):
    """A model on a Messages server. With neither `base_url` nor `api_key`, variables give both."""

    def __init__(
        self,
        model: str,
        *,
        base_url: str | None = None,
        api_key: str | None = None,
    ) -> None:
        if base_url or api_key:
            endpoint = HttpEndpoint(url_of(_VENDOR, base_url), api_key, _VENDOR)
        else:
            endpoint = endpoint_of(_VENDOR, f"anthropic/{model}")
        super().__init__(model, endpoint, _VENDOR)

    def prepare(self, request: ModelRequest, stream: bool) -> tuple[HTTPCall, Reader]:
        self.check_no_server_state(request, FORMAT_NAME)
        settings, offer = request.model_settings, FunctionOffer.of(request, FORMAT_NAME)
        output_config = _ask_for_output(offer)
        # No tool is marked strict: the API caps strict tools at 20 and their grammar at an
        # unpublished size, and the run checks every call's arguments anyway.
        tools = [
            {"name": name, "description": description, "input_schema": {"type": "object", **schema}}
            for name, description, schema, _ in offer.functions
        ]
        transcript = AnthropicTranscript(offer.instructions, tools, request.input, self.origin)
        thinking = _thinking(settings, output_config)
        if thinking and thinking.get("type") == "enabled" and transcript.resumes_without_thinking():
            thinking = None  # budgeted thinking cannot be switched on in the middle of a turn
        body = {
            "model": self.model,
            "system": transcript.system,
            "messages": transcript.messages,
            "tools": tools or None,
            "tool_choice": _tool_choice(offer.tool_choice, settings) if tools else None,
            "thinking": thinking,
            "output_config": output_config or None,
            "max_tokens": settings.max_tokens or _default_max_tokens(thinking),
            "temperature": settings.temperature,
            "top_p": settings.top_p,
            "stream": stream or None,
        }
        sent = {name: value for name, value in body.items() if value is not None}
        call = HTTPCall("messages", sent, _without_thinking(settings))
        return call, MessagesReader(call, request, transcript, offer.answer_tool)


def _ask_for_output(offer: FunctionOffer) -> Json:
    if offer.output is None:
        return {}
    schema = offer.output.json_schema()
    if offer.output.is_strict_json_schema() and anthropic_enforces(schema):
        return {"format": {"type": "json_schema", "schema": schema}}
    offer.answer_by_tool(force=_VENDOR.forces_tools)
    return {}


def _tool_choice(choice: str | None, settings: ModelSettings) -> Json | None:
    serial = settings.parallel_tool_calls is False and choice != "none"
    if choice is None and not serial:
        return None
    kind = _CHOICES.get(choice or "auto")
    param: Json = {"type": kind} if kind else {"type": "tool", "name": choice}
    return param | {"disable_parallel_tool_use": True} if serial else param


def _thinking(settings: ModelSettings, output_config: Json) -> Json | None:
    """The program's own `thinking`, or else what `reasoning.effort` amounts to."""
    effort = to_dict(settings.reasoning or {}).get("effort")
    if effort not in (None, "none"):
        output_config["effort"] = "low" if effort == "minimal" else effort
    given = {**(settings.extra_args or {}), **(settings.extra_body or {})}.get("thinking")
    return given or ({"type": "adaptive"} if "effort" in output_config else None)


def _without_thinking(settings: ModelSettings) -> ModelSettings:
    """The extras to lay over a body whose `thinking` has been settled."""
    if not (settings.extra_args or settings.extra_body):
        return settings
    extra_args, extra_body = (
        {name: value for name, value in (extra or {}).items() if name != "thinking"}
        for extra in (settings.extra_args, settings.extra_body)
    )
    return replace(settings, extra_args=extra_args, extra_body=extra_body)


def _default_max_tokens(thinking: Json | None) -> int:
    return DEFAULT_MAX_TOKENS + int((thinking or {}).get("budget_tokens", 0))
