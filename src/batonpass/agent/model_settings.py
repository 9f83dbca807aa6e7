"""The settings of a model call."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

from batonpass.agent.retry import ModelRetryBackoffSettings, ModelRetrySettings
from batonpass.base import jsonio

if TYPE_CHECKING:
    from openai.types.shared import Reasoning
else:
    Reasoning = Any  # pydantic reads these annotations when a program's model has settings in it

T = TypeVar("T")

_EXTRAS = ("extra_query", "extra_body", "extra_headers", "extra_args")  # these may hold keys
_FLOATS = ("temperature", "top_p", "frequency_penalty", "presence_penalty", "timeout")
_INTEGERS = ("max_tokens", "top_logprobs")
_CHOICES = {"truncation": ("auto", "disabled"), "verbosity": ("low", "medium", "high")}


@dataclass
class MCPToolChoice:
    """Forces a call to one tool of a hosted MCP server."""

    server_label: str
    name: str


ToolChoice: TypeAlias = Literal["auto", "required", "none"] | str | MCPToolChoice | None


class _Reasoning(dict[str, Any]):
    """A dict that also reads like `openai`'s `Reasoning`, which is slow to import."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("_", "model_")):
            raise AttributeError(name)
        return self.get(name)

    def __eq__(self, other: object) -> bool:
        dump = getattr(other, "model_dump", None)
        return super().__eq__(dump(exclude_none=True) if dump else other)

    def model_dump(self, **_: Any) -> dict[str, Any]:
        return dict(self)


@dataclass
class ModelSettings:
    """Optional parameters of a model call. None leaves the choice to the provider."""

    temperature: float | None = None
    top_p: float | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    tool_choice: ToolChoice = None
    """"auto", "required", "none", or the name of the tool to call."""
    parallel_tool_calls: bool | None = None
    truncation: Literal["auto", "disabled"] | None = None
    max_tokens: int | None = None
    reasoning: Reasoning | dict[str, Any] | None = None
    verbosity: Literal["low", "medium", "high"] | None = None
    metadata: dict[str, str] | None = None
    store: bool | None = None
    prompt_cache_retention: Literal["in_memory", "24h"] | None = None
    include_usage: bool | None = None
    """Whether to ask a Chat Completions server for token counts at the end of a stream."""
    response_include: list[str] | None = None
    top_logprobs: int | None = None
    extra_query: Mapping[str, Any] | None = field(default=None, repr=False)
    extra_body: Mapping[str, Any] | None = field(default=None, repr=False)
    """Fields laid over the request's body."""
    extra_headers: Mapping[str, Any] | None = field(default=None, repr=False)
    extra_args: dict[str, Any] | None = field(default=None, repr=False)
    """More arguments of the provider's `create` call."""
    retry: ModelRetrySettings | None = None
    context_management: list[Any] | None = None
    prompt_cache_options: Any = None
    preserve_raw_usage: bool | None = None
    """Keeps the provider's own usage object as `ModelResponse.raw_usage`."""
    timeout: float | None = None
    """The seconds that one attempt may take, to the end of its answer."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None:
                setattr(self, name, _checked(name, value))

    def resolve(self, override: ModelSettings | dict[str, Any] | None) -> ModelSettings:
        """These settings with the fields that `override` sets laid over them."""
        if override is None:
            return self
        override = to_model_settings(override)
        merged = _overlay(self, override)
        if self.extra_args and override.extra_args is not None:
            merged.extra_args = self.extra_args | override.extra_args
        return merged

    def to_json_dict(self) -> dict[str, Any]:
        return {each.name: _to_json(getattr(self, each.name)) for each in fields(self)}

    def to_traceable_dict(self) -> dict[str, Any]:
        """`to_json_dict` without the fields that may hold secrets."""
        return {
            name: None if value is None else _to_json(value)
            for name, value in vars(self).items()
            if name in _TRACEABLE
        }


_NAMES = frozenset(each.name for each in fields(ModelSettings))
_TRACEABLE = _NAMES - {*_EXTRAS, "preserve_raw_usage"}


def to_model_settings(value: ModelSettings | Mapping[str, Any]) -> ModelSettings:
    if isinstance(value, ModelSettings):
        return value
    if not isinstance(value, Mapping):
        kind = type(value).__name__
        raise TypeError(f"model_settings must be a ModelSettings instance or a dict, got {kind}")
    if unknown := value.keys() - _NAMES:
        raise TypeError(
            f"Unknown model settings: {', '.join(sorted(unknown))}. "
            "Put a provider's own parameters in `extra_args` or `extra_body`."
        )
    return ModelSettings(**value)


def _checked(name: str, value: Any) -> Any:
    if name in _FLOATS or name in _INTEGERS:
        return _number(name, value)
    if name in _CHOICES and value not in _CHOICES[name]:
        raise ValueError(f"ModelSettings.{name} must be one of {_CHOICES[name]}, not {value!r}.")
    if name == "reasoning" and not hasattr(value, "model_dump"):
        if not isinstance(value, Mapping):
            raise ValueError('ModelSettings.reasoning takes a dict, such as {"effort": "low"}.')
        return _Reasoning(value)
    if name == "tool_choice" and not isinstance(value, str | MCPToolChoice):
        if not (isinstance(value, Mapping) and value.keys() == {"server_label", "name"}):
            raise ValueError(
                'ModelSettings.tool_choice takes "auto", "required", "none" or a tool\'s name.'
            )
        return MCPToolChoice(**value)
    if name == "retry" and isinstance(value, ModelRetrySettings):
        return value
    if name in (*_EXTRAS, "retry") and not isinstance(value, Mapping):
        raise ValueError(f"ModelSettings.{name} takes a dict, not a {type(value).__name__}.")
    return ModelRetrySettings(**value) if name == "retry" else value


def _number(name: str, value: Any) -> float:
    """Text is accepted, as settings often come from environment variables."""
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    kind = int if name in _INTEGERS else float
    if not math.isfinite(number) or kind(number) != number:
        raise ValueError(f"ModelSettings.{name} must be a finite {kind.__name__}, not {value!r}.")
    if name == "timeout" and number <= 0:
        raise ValueError("ModelSettings.timeout must be above 0; None means no limit.")
    return kind(number)


def _overlay(base: T, override: T) -> T:
    merged = object.__new__(type(base))  # both sides were checked when they were made
    vars(merged).update(vars(base))
    for name, value in vars(override).items():
        if value is None:
            continue
        below = getattr(base, name, None)
        if below and isinstance(value, ModelRetrySettings | ModelRetryBackoffSettings):
            value = _overlay(below, value)
        setattr(merged, name, value)
    return merged


def _to_json(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, ModelRetrySettings):
        return value.to_json_dict()
    if isinstance(value, MCPToolChoice):
        return asdict(value)
    if isinstance(value, Mapping):
        return {key: _to_json(item) for key, item in value.items()}
    try:
        return jsonio.copy(value)
    except TypeError:
        return repr(value)
