"""Models reached through LiteLLM, for the providers that have no prefix here."""

from __future__ import annotations

from importlib import import_module
from typing import Any

from batonpass.base import jsonio
from batonpass.base.extras import needs_extra
from batonpass.base.jsonio import Json
from batonpass.models.chat.chat_model import (
    OpenAIChatCompletionsModel,
    ShouldReplayReasoningContent,
)
from batonpass.models.client_endpoint import without_credentials
from batonpass.models.defaults import get_default_model
from batonpass.models.endpoint import Batches, Endpoint, HTTPCall
from batonpass.models.interface import Model, ModelProvider
from batonpass.models.vendors import Vendor

# LiteLLM has its own table of each provider's quirks.
_LITELLM = Vendor(name="litellm", schema_with_tools=True, strict_flag=False, stream_usage=True)


class LitellmModel(OpenAIChatCompletionsModel):
    """`model` is a name that LiteLLM knows, such as "bedrock/...". Needs the `litellm` extra."""

    def __init__(
        self,
        model: str,
        base_url: str | None = None,
        api_key: str | None = None,
        should_replay_reasoning_content: ShouldReplayReasoningContent | None = None,
    ) -> None:
        self.base_url, self.api_key = base_url, api_key
        endpoint = _LitellmEndpoint(base_url, api_key)
        super().__init__(model, endpoint, should_replay_reasoning_content, vendor=_LITELLM)


class LitellmProvider(ModelProvider):
    """Hands every model name to LiteLLM, which finds keys in the environment."""

    def get_model(self, model_name: str | None) -> Model:
        return LitellmModel(model_name or get_default_model())


class _LitellmEndpoint(Endpoint):
    def __init__(self, base_url: str | None, api_key: str | None) -> None:
        with needs_extra("litellm", "LitellmModel"):
            self._litellm = import_module("litellm")
        self.base_url = without_credentials(base_url or "litellm")
        self._access = {"base_url": base_url, "api_key": api_key}

    async def post(self, call: HTTPCall) -> Json:
        return (await self._complete(call)).model_dump(warnings=False)  # type: ignore[no-any-return]

    async def stream(self, call: HTTPCall) -> Batches:
        chunks = await self._complete(call)
        try:
            async for chunk in chunks:
                yield [chunk.model_dump(warnings=False)]
        finally:
            if close := getattr(chunks, "aclose", None):
                await close()

    def _secrets(self) -> list[str]:
        return [self._access["api_key"] or ""]

    async def _complete(self, call: HTTPCall) -> Any:
        retries = {} if call.may_retry else {"num_retries": 0, "max_retries": 0}
        arguments = self._access | retries | call.arguments() | jsonio.copy(call.body)
        return await self._litellm.acompletion(**arguments)
