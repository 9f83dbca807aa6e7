"""What the current run must keep out of traces and logs."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Privacy:
    masker: Callable[[], Callable[[str], str] | None] | None = None
    """Asked each time, because a context may gain its first `Private` field in mid-run."""

    withhold_content: bool = False
    """Set under an encrypted session: a trace may hold names, times and counts, and no text."""

    @property
    def mask(self) -> Callable[[str], str] | None:
        """Replaces the values of the context's private fields in a text; None if it has none."""
        return self.masker() if self.masker else None


current_privacy: ContextVar[Privacy | None] = ContextVar("batonpass_privacy", default=None)
