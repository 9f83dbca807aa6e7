"""What an eval found. Every figure is computed from the outcomes."""

from __future__ import annotations

import math
import time
from collections import Counter, defaultdict
from operator import gt, lt
from statistics import fmean, median
from typing import Any, Literal

import msgspec
from msgspec import Struct

from batonpass.evals.statistics import sign_test, wilson_interval

VERSION = 1
TRIPWIRE, ERROR = "(tripwire)", "(error)"
"""The two places besides an agent where a case can end."""


class Outcome(Struct, kw_only=True):
    """One run of one case."""

    case: int
    """The case's position in its list, from 0."""
    source: str
    input: str
    expected: str
    actual: str
    problem: str | None
    """Why this is a miss; None if the case passed."""
    right_tool: bool
    """Whether the tools called fit the case, whichever agent called them."""
    path: list[str]
    tools: list[str]
    stood_in: list[str]
    calls: int
    input_tokens: int
    output_tokens: int
    tokens_by_agent: dict[str, int]
    seconds: float
    trace_id: str | None

    @property
    def passed(self) -> bool:
        return self.problem is None

    @property
    def errors(self) -> int:
        return int(self.actual == ERROR)

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class Difference(Struct):
    """One measure of the split and the merged agents, as means over the same cases."""

    split: float
    merged: float
    p_value: float
    better: Literal["split", "merged"] | None
    """The side that did better on more cases; None if that is within noise."""


_MEASURES = "right_tool", "errors", "calls", "tokens", "seconds"


class Report(Struct, kw_only=True):
    """The outcomes of an eval, in the order of its cases."""

    agent: str
    model: str
    outcomes: list[Outcome]
    merged: list[Outcome]
    """Those of the merged agent, if it was compared."""
    left_out: list[str]
    """The hosted tools that were removed, and the callbacks that were skipped."""
    run_tools: list[str]
    ended_at: float = msgspec.field(default_factory=time.time)

    @property
    def accuracy(self) -> float:
        """The share of runs that passed, from 0 to 1. An error is a miss."""
        return fmean(outcome.passed for outcome in self.outcomes)

    @property
    def cases(self) -> int:
        return len({outcome.case for outcome in self.outcomes})

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% interval of `accuracy`. Repeats of a case are alike, and do not narrow it."""
        return wilson_interval(self.accuracy, self.cases)

    @property
    def misses(self) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if not outcome.passed]

    @property
    def confusion(self) -> dict[str, dict[str, int]]:
        """By expected agent, how many runs ended where."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for outcome in self.outcomes:
            counts[outcome.expected][outcome.actual] += 1
        return {expected: dict(counts[expected]) for expected in sorted(counts, key=agents_first)}

    @property
    def triage_share(self) -> float:
        """The share of all tokens that the starting agent spent."""
        spent = sum(outcome.tokens_by_agent.get(self.agent, 0) for outcome in self.outcomes)
        return spent / (sum(sum(each.tokens_by_agent.values()) for each in self.outcomes) or 1)

    @property
    def per_case(self) -> dict[str, float]:
        """The mean cost of a run, and the median and 95th percentile of its latency."""
        seconds = sorted(outcome.seconds for outcome in self.outcomes)
        names = "calls", "tokens", "input_tokens", "output_tokens", "seconds"
        return {name: fmean(getattr(each, name) for each in self.outcomes) for name in names} | {
            "median_seconds": median(seconds),
            "p95_seconds": seconds[math.ceil(0.95 * len(seconds)) - 1],
        }

    @property
    def stood_in(self) -> dict[str, int]:
        """By tool, how many calls got a stand-in result."""
        return dict(Counter(tool for each in self.outcomes for tool in each.stood_in).most_common())

    @property
    def comparison(self) -> dict[str, Difference] | None:
        """The split agents against the merged one: right_tool, errors, calls, tokens, seconds."""
        return {name: self._difference(name) for name in _MEASURES} if self.merged else None

    def _difference(self, measure: str) -> Difference:
        split, merged = _means_by_case(self.outcomes, measure), _means_by_case(self.merged, measure)
        beats = gt if measure == "right_tool" else lt
        wins, losses = sum(map(beats, split, merged)), sum(map(beats, merged, split))
        chance = sign_test(wins, losses)
        better: Any = None if chance >= 0.05 else "split" if wins > losses else "merged"
        return Difference(fmean(split), fmean(merged), chance, better)

    def to_json(self) -> dict[str, Any]:
        """The figures and the outcomes, as `batonpass eval --json` prints them."""
        figures = "accuracy", "interval", "cases", "confusion", "per_case", "triage_share"
        names = *figures, "stood_in", "comparison", "misses", *self.__struct_fields__
        whole = {"version": VERSION} | {name: getattr(self, name) for name in names}
        return msgspec.to_builtins(whole)  # type: ignore[no-any-return]


def agents_first(name: str) -> tuple[bool, str]:
    return name in (TRIPWIRE, ERROR), name


def _means_by_case(outcomes: list[Outcome], measure: str) -> list[float]:
    values = defaultdict(list)
    for outcome in outcomes:
        values[outcome.case].append(getattr(outcome, measure))
    return [fmean(repeats) for repeats in values.values()]
