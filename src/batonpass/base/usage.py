"""Token counts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


class _Details:
    """Stands in for the `openai` type of the same name, which is slow to import."""

    def model_dump(self, **_: Any) -> dict[str, int]:
        return dict(vars(self))

    def __eq__(self, other: object) -> bool:
        return all(getattr(other, name, None) == count for name, count in vars(self).items())


@dataclass(eq=False)
class InputTokensDetails(_Details):
    cached_tokens: int = 0
    cache_write_tokens: int = 0


@dataclass(eq=False)
class OutputTokensDetails(_Details):
    reasoning_tokens: int = 0


def _count(source: Any, name: str) -> int:
    is_mapping = type(source) is dict or isinstance(source, Mapping)  # the first test is quicker
    return (source.get(name) if is_mapping else getattr(source, name, 0)) or 0


@dataclass
class RequestUsage:
    """The tokens of one model call."""

    input_tokens: int
    output_tokens: int
    total_tokens: int
    input_tokens_details: InputTokensDetails
    output_tokens_details: OutputTokensDetails


@dataclass
class Usage:
    """Requests and tokens. Input counts include cached tokens, output counts reasoning."""

    requests: int = 0
    input_tokens: int = 0
    input_tokens_details: Any = field(default_factory=InputTokensDetails)
    output_tokens: int = 0
    output_tokens_details: Any = field(default_factory=OutputTokensDetails)
    total_tokens: int = 0
    request_usage_entries: list[RequestUsage] = field(default_factory=list)

    def __post_init__(self) -> None:
        given = self.input_tokens_details
        if type(given) is not InputTokensDetails:
            self.input_tokens_details = InputTokensDetails(
                _count(given, "cached_tokens"), _count(given, "cache_write_tokens")
            )
        given = self.output_tokens_details
        if type(given) is not OutputTokensDetails:
            self.output_tokens_details = OutputTokensDetails(_count(given, "reasoning_tokens"))

    def add(self, other: Usage) -> None:
        """Adds `other` to these counts, keeping a line for each of its requests."""
        self.requests += other.requests or 0
        self.input_tokens += other.input_tokens or 0
        self.output_tokens += other.output_tokens or 0
        self.total_tokens += other.total_tokens or 0
        mine, theirs = self.input_tokens_details, other.input_tokens_details
        if theirs.cached_tokens or theirs.cache_write_tokens:
            self.input_tokens_details = InputTokensDetails(
                mine.cached_tokens + theirs.cached_tokens,
                mine.cache_write_tokens + theirs.cache_write_tokens,
            )
        if reasoning := other.output_tokens_details.reasoning_tokens:
            self.output_tokens_details = OutputTokensDetails(
                self.output_tokens_details.reasoning_tokens + reasoning
            )
        if other.request_usage_entries:
            self.request_usage_entries.extend(other.request_usage_entries)
        elif other.requests == 1 and other.total_tokens:
            self.request_usage_entries.append(
                RequestUsage(
                    other.input_tokens,
                    other.output_tokens,
                    other.total_tokens,
                    theirs,
                    other.output_tokens_details,
                )
            )

    @classmethod
    def of_request(cls, counts: Mapping[str, Any] | None) -> Usage:
        """One request, from a Responses-format `usage` object. Absent and null counts are 0."""
        counts = counts or {}
        sent, received = counts.get("input_tokens") or 0, counts.get("output_tokens") or 0
        total = counts.get("total_tokens") or sent + received
        details = counts.get("input_tokens_details"), counts.get("output_tokens_details")
        return cls(1, sent, details[0], received, details[1], total)

    def token_counts(self) -> dict[str, Any]:
        """These counts as a Responses-format `usage` object."""
        return {
            "input_tokens": self.input_tokens,
            "input_tokens_details": self.input_tokens_details.model_dump(),
            "output_tokens": self.output_tokens,
            "output_tokens_details": self.output_tokens_details.model_dump(),
            "total_tokens": self.total_tokens,
        }
