"""Handlers that turn certain failures into a final output."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeAlias

from typing_extensions import TypedDict

from batonpass.agent.context import RunContextWrapper, TContext

if TYPE_CHECKING:
    from batonpass.agent.agent import Agent
    from batonpass.base.errors import AgentsException
    from batonpass.history.items import TResponseInputItem
    from batonpass.history.response import ModelResponse
    from batonpass.history.run_items import RunItem


@dataclass
class RunErrorData:
    """The run so far. `output` is `new_items` as input items; `history` is the input and those."""

    input: str | list[TResponseInputItem]
    new_items: list[RunItem]
    history: list[TResponseInputItem]
    output: list[TResponseInputItem]
    raw_responses: list[ModelResponse]
    last_agent: Agent[Any]


@dataclass
class RunErrorHandlerInput(Generic[TContext]):
    error: AgentsException
    context: RunContextWrapper[TContext]
    run_data: RunErrorData


@dataclass
class RunErrorHandlerResult:
    final_output: Any
    include_in_history: bool = True


RunErrorHandler: TypeAlias = Callable[[RunErrorHandlerInput[TContext]], Any]
"""Returns a `RunErrorHandlerResult`, the output alone, or None to let the error be raised."""


class RunErrorHandlers(TypedDict, Generic[TContext], total=False):
    max_turns: RunErrorHandler[TContext]
    model_refusal: RunErrorHandler[TContext]
    invalid_final_output: RunErrorHandler[TContext]
