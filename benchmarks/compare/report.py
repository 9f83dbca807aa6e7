"""Medians and ratios, as Markdown tables."""

from collections import Counter
from collections.abc import Iterator
from statistics import median

from benchmarks.compare.contest import CONTENDERS, Sample
from benchmarks.compare.workloads import WORKLOADS

Results = dict[str, dict[str, list[Sample]]]
"""By workload, then by contender."""

OURS = "batonpass", "batonpass+traces"
EARLIER = "earlier", "earlier+traces"
OTHER_PEERS = "pydantic-ai", "agno"
_MEASURES = {"cpu_ms": "CPU, ms", "wall_ms": "Wall time, ms", "peak_mb": "Peak memory, MB"}


def medians(samples: dict[str, list[Sample]], measure: str) -> dict[str, float]:
    return {name: median(each[measure] for each in taken) for name, taken in samples.items()}


def figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.{2 if value < 10 else 1 if value < 100 else 0}f}"


def times(value: float | None, base: float | None) -> str:
    return f"{value / base:.1f}x" if value and base else ""


def report(results: Results) -> str:
    tables = [_ratios(results), *(_measured(results, measure) for measure in _MEASURES)]
    tables += _change(results), _growth(results), _soak(results), _profile(results)
    return "\n\n".join(filter(None, map(_markdown, tables)))


def _ratios(results: Results) -> Iterator[list[str]]:
    yield ["Times less CPU", "than openai-agents", "traces on", "than the best other", "traces on"]
    for name, samples in results.items():
        cpu = medians(samples, "cpu_ms")
        best_other = min((cpu[other] for other in OTHER_PEERS if other in cpu), default=None)
        peers = cpu.get("openai-agents"), best_other
        if any(cells := [times(peer, cpu.get(ours)) for peer in peers for ours in OURS]):
            yield [WORKLOADS[name].title, *cells]


def _measured(results: Results, measure: str) -> Iterator[list[str]]:
    contenders = [name for name in CONTENDERS if any(name in each for each in results.values())]
    yield [_MEASURES[measure], *contenders]
    for name, samples in results.items():
        values = medians(samples, measure)
        yield [WORKLOADS[name].title, *(figure(values.get(each)) for each in contenders)]


def _change(results: Results) -> Iterator[list[str]]:
    yield ["CPU, as a share of the earlier commit's", "traces off", "traces on"]
    for name, samples in results.items():
        cpu = medians(samples, "cpu_ms")
        pairs = [(cpu.get(now), cpu.get(then)) for now, then in zip(OURS, EARLIER, strict=True)]
        if any(cells := [f"{now / then:.2f}" if now and then else "" for now, then in pairs]):
            yield [WORKLOADS[name].title, *cells]


def _growth(results: Results) -> Iterator[list[str]]:
    shown = [*OURS, "aiohttp"]
    yield ["Growth at ten times the size", "bytes sent", *(f"CPU of {name}" for name in shown)]
    for name, large in results.items():
        if small := results.get(WORKLOADS[name].grown_from):
            cells = [("sent_kb", "batonpass"), *(("cpu_ms", contender) for contender in shown)]
            growth = [
                times(medians(large, measure).get(who), medians(small, measure).get(who))
                for measure, who in cells
            ]
            yield [WORKLOADS[name].title, *growth]


def _soak(results: Results) -> Iterator[list[str]]:
    samples = results.get("soak", {})
    yield ["Peak memory, MB", *samples]
    for number, taken in enumerate(zip(*samples.values(), strict=True), 1):
        runs = number * WORKLOADS["soak"].repeats
        yield [f"After {runs:,} runs", *(figure(each["peak_mb"]) for each in taken)]


def _profile(results: Results) -> Iterator[list[str]]:
    counts = {}
    for name, samples in results.items():
        taken = (Counter(each.get("profile")) for each in samples.get("batonpass", ()))
        if total := sum(taken, Counter()):
            counts[WORKLOADS[name].title] = total
    yield ["Share of CPU", *counts]
    for package, _ in sum(counts.values(), Counter()).most_common():
        yield [package, *(f"{each[package] / each.total():.0%}" for each in counts.values())]


def _markdown(table: Iterator[list[str]]) -> str:
    header, *rows = table
    rows = rows and [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        f"| {' | '.join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])} |"
        for label, *cells in rows
    )
