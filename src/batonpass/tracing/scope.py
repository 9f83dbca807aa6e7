"""The trace and the span that the running code is inside."""

from __future__ import annotations

from contextvars import ContextVar, Token
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from batonpass.tracing.spans import Span
    from batonpass.tracing.traces import Trace

T = TypeVar("T")

current_trace: ContextVar[Trace | None] = ContextVar("batonpass_trace", default=None)
current_span: ContextVar[Span[Any] | None] = ContextVar("batonpass_span", default=None)


def leave(token: Token[T]) -> None:
    try:  # noqa: SIM105  # `suppress` would cost a fifth of a span
        token.var.reset(token)
    except ValueError:
        pass  # A generator was closed from another task, whose scope this never entered.


class Scope:
    """The two variables, for providers and spans of one's own."""

    get_current_span = staticmethod(current_span.get)
    set_current_span = staticmethod(current_span.set)
    reset_current_span = staticmethod(leave)
    get_current_trace = staticmethod(current_trace.get)
    set_current_trace = staticmethod(current_trace.set)
    reset_current_trace = staticmethod(leave)
