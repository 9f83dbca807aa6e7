"""From a model's name to a `Model`. Looking one up reads the environment and costs no more."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Literal

from batonpass.base.errors import UserError
from batonpass.models import defaults
from batonpass.models.client_endpoint import ClientEndpoint
from batonpass.models.credentials import (
    configured_models,
    endpoint_of,
    key_of,
    no_key_error,
    shared_endpoint,
    url_of,
)
from batonpass.models.endpoint import Endpoint
from batonpass.models.interface import Model, ModelProvider
from batonpass.models.remote import RemoteModel
from batonpass.models.responses import OpenAIResponsesModel
from batonpass.models.vendors import VENDORS

if TYPE_CHECKING:
    from openai import AsyncOpenAI

__all__ = ["MultiProvider", "MultiProviderMap", "OpenAIProvider", "configured_models"]

_OPENAI = VENDORS["openai"]


class OpenAIProvider(ModelProvider):
    """Models on OpenAI's server, or on any compatible one at `base_url`.

    What is not given comes from the `set_default_openai_*` functions, then from the environment.
    """

    def __init__(
        self,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        websocket_base_url: str | None = None,
        openai_client: AsyncOpenAI | None = None,
        organization: str | None = None,
        project: str | None = None,
        use_responses: bool | None = None,
        use_responses_websocket: bool | None = None,
        strict_feature_validation: bool = False,
        agent_registration: Any = None,
        responses_websocket_options: Any = None,
        buffer_streamed_tool_calls: bool = False,
    ) -> None:
        if use_responses_websocket or agent_registration:
            raise UserError("batonpass has neither the websocket transport nor agent registration.")
        if openai_client is not None and (api_key or base_url):
            raise UserError("Give either `openai_client`, or `api_key` and `base_url`, not both.")
        self._client = None if openai_client is None else ClientEndpoint(openai_client)
        self._key, self._base_url = api_key, base_url and str(base_url)
        self._organization, self._project = organization, project
        self._use_responses, self._strict = use_responses, strict_feature_validation

    def get_model(self, model_name: str | None) -> Model:
        name, endpoint = model_name or defaults.get_default_model(), self._endpoint(model_name)
        model: RemoteModel
        if defaults.chosen.use_responses if self._use_responses is None else self._use_responses:
            model = OpenAIResponsesModel(name, endpoint, model_is_explicit=bool(model_name))
        else:
            from batonpass.models.chat import OpenAIChatCompletionsModel

            model = OpenAIChatCompletionsModel(name, endpoint, None, self._strict)
        model.default_settings = defaults.shared_default_settings(name)
        return model

    def _endpoint(self, model_name: str | None) -> Endpoint:
        own = self._key or self._base_url or self._organization or self._project
        if client := self._client or (None if own else defaults.chosen.client):
            return client
        key = self._key or defaults.chosen.key or key_of(_OPENAI)
        if not (key or self._base_url):
            raise no_key_error(model_name, _OPENAI)
        return shared_endpoint(
            self._base_url or url_of(_OPENAI),
            key,
            _OPENAI,
            self._organization or os.environ.get("OPENAI_ORG_ID"),
            self._project or os.environ.get("OPENAI_PROJECT_ID"),
        )


class MultiProviderMap:
    """Providers by the prefix that selects them."""

    def __init__(self) -> None:
        self._providers: dict[str, ModelProvider] = {}

    def has_prefix(self, prefix: str) -> bool:
        return prefix in self._providers

    def get_mapping(self) -> dict[str, ModelProvider]:
        return self._providers.copy()

    def set_mapping(self, mapping: dict[str, ModelProvider]) -> None:
        self._providers = mapping

    def get_provider(self, prefix: str) -> ModelProvider | None:
        return self._providers.get(prefix)

    def add_provider(self, prefix: str, provider: ModelProvider) -> None:
        self._providers[prefix] = provider

    def remove_provider(self, prefix: str) -> None:
        del self._providers[prefix]


class MultiProvider(ModelProvider):
    """Chooses a provider by the prefix of the model's name. No prefix means OpenAI.

    `provider_map` adds prefixes or replaces ours. For a gateway whose own names have prefixes,
    the two "model_id" modes pass "openai/..." and other vendors' names to it unchanged.
    """

    def __init__(
        self,
        *,
        provider_map: MultiProviderMap | None = None,
        openai_api_key: str | None = None,
        openai_base_url: str | None = None,
        openai_client: AsyncOpenAI | None = None,
        openai_organization: str | None = None,
        openai_project: str | None = None,
        openai_use_responses: bool | None = None,
        openai_use_responses_websocket: bool | None = None,
        openai_strict_feature_validation: bool = False,
        openai_websocket_base_url: str | None = None,
        openai_prefix_mode: Literal["alias", "model_id"] = "alias",
        unknown_prefix_mode: Literal["error", "model_id"] = "error",
        openai_agent_registration: Any = None,
        openai_responses_websocket_options: Any = None,
        openai_buffer_streamed_tool_calls: bool = False,
    ) -> None:
        if openai_prefix_mode not in ("alias", "model_id"):
            raise UserError('openai_prefix_mode must be "alias" or "model_id".')
        if unknown_prefix_mode not in ("error", "model_id"):
            raise UserError('unknown_prefix_mode must be "error" or "model_id".')
        self.provider_map = provider_map
        self.openai_provider = OpenAIProvider(
            api_key=openai_api_key,
            base_url=openai_base_url,
            openai_client=openai_client,
            organization=openai_organization,
            project=openai_project,
            use_responses=openai_use_responses,
            use_responses_websocket=openai_use_responses_websocket,
            strict_feature_validation=openai_strict_feature_validation,
            agent_registration=openai_agent_registration,
        )
        self._openai_prefix_mode, self._unknown_prefix_mode = (
            openai_prefix_mode,
            unknown_prefix_mode,
        )

    def get_model(self, model_name: str | None) -> Model:
        model_name = model_name or os.environ.get("BATONPASS_MODEL") or None
        if model_name is None or ("/" not in model_name and model_name != "local"):
            return self.openai_provider.get_model(model_name)
        prefix, _, name = model_name.partition("/")
        if self.provider_map and (provider := self.provider_map.get_provider(prefix)):
            return provider.get_model(name)
        if prefix == "openai":
            alias = self._openai_prefix_mode == "alias"
            return self.openai_provider.get_model(name if alias else model_name)
        if prefix == "litellm":
            from batonpass.models.litellm import LitellmModel

            return LitellmModel(name)
        if self._unknown_prefix_mode == "model_id":
            return self.openai_provider.get_model(model_name)
        if prefix == "local":
            from batonpass.models.local import LocalModel

            return LocalModel(model_name)
        return _vendor_model(prefix, name)

    async def aclose(self) -> None:
        added = self.provider_map.get_mapping().values() if self.provider_map else ()
        for provider in {id(provider): provider for provider in added}.values():
            await provider.aclose()


def _vendor_model(prefix: str, name: str) -> Model:
    vendor = VENDORS.get(prefix)
    if vendor is None:
        raise UserError(
            f"Unknown prefix: {prefix}. The prefixes are {', '.join(VENDORS)}, litellm and local. "
            f'If "{prefix}/{name}" is the name on your OpenAI-compatible server, put "openai/" '
            "before it."
        )
    if not name:
        raise UserError(f'Name a model after "{prefix}/".')
    if vendor.format == "messages":
        from batonpass.models.anthropic import AnthropicModel

        return AnthropicModel(name)
    from batonpass.models.chat import OpenAIChatCompletionsModel

    adapter = OpenAIResponsesModel if vendor.format == "responses" else OpenAIChatCompletionsModel
    return adapter(name, endpoint_of(vendor, f"{prefix}/{name}"), vendor=vendor)
