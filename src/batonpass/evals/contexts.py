"""Making a run's context from the fields that a case gives."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from typing import Any, TypeAlias, get_args

from batonpass.agent.agent import Agent
from batonpass.agent.tool_arguments import describe_problems
from batonpass.base.errors import UserError

ContextFactory: TypeAlias = Callable[..., Any]
"""A class or function that takes a context's fields as keyword arguments."""


class _Fields(dict[str, Any]):
    """Stands in for a context of unknown type: `context.plan` and `context["plan"]` both work."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"The case's context has no field {name!r}.")
        return self[name]

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


def make_context(
    agent: Agent[Any], factory: ContextFactory | None, fields: dict[str, Any] | None
) -> Any:
    """A new context, from `factory` or else the type in `Agent[ThatType](...)`."""
    if factory:
        return _built(factory, fields or {})
    declared, *_ = *get_args(getattr(agent, "__orig_class__", None)), Any
    if declared in (Any, type(None)) or not isinstance(declared, type):
        return None if fields is None else _Fields(deepcopy(fields))
    if fields is None:
        with suppress(UserError):  # the route may well not depend on it
            return _built(declared, {})
        return None
    return _built(declared, fields)


def _built(factory: ContextFactory, fields: dict[str, Any]) -> Any:
    from pydantic import PydanticUserError, TypeAdapter, ValidationError

    try:
        if dataclasses.is_dataclass(factory):
            if unknown := fields.keys() - {each.name for each in dataclasses.fields(factory)}:
                raise TypeError(f"it has no field {min(unknown)!r}")
            with suppress(PydanticUserError):  # raised for a field that JSON cannot describe
                return TypeAdapter(factory).validate_python(deepcopy(fields))
        return factory(**deepcopy(fields))
    except Exception as error:
        problem = describe_problems(error) if isinstance(error, ValidationError) else error
        name = getattr(factory, "__name__", "the factory")
        raise UserError(f"The context cannot be made with {name}: {problem}.") from error
