"""What the current run must keep out of traces and logs."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Privacy:
    mask: Callable[[str], str] | None = None
    """Replaces the values of the context's `Private` fields in a text; None if it has none."""

    withhold_content: bool = False
    """Set under an encrypted session: a trace may hold names, times and counts, and no text."""


current_privacy: ContextVar[Privacy | None] = ContextVar("batonpass_privacy", default=None)
