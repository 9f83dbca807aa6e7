"""Prompts that are stored with OpenAI."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NotRequired, TypeAlias, TypedDict

from batonpass.base.callbacks import MaybeAwaitable

if TYPE_CHECKING:
    from batonpass.agent.agent import Agent
    from batonpass.agent.context import RunContextWrapper


class Prompt(TypedDict):
    """Names a stored prompt, and fills in its variables."""

    id: str
    version: NotRequired[str]
    variables: NotRequired[dict[str, Any]]


@dataclass
class GenerateDynamicPromptData:
    """What a function that chooses a prompt gets."""

    context: RunContextWrapper[Any]
    agent: Agent[Any]


DynamicPromptFunction: TypeAlias = Callable[[GenerateDynamicPromptData], MaybeAwaitable[Prompt]]
