"""An eval's report, for the terminal."""

from collections.abc import Callable

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from batonpass.cli.printing import brief, duration
from batonpass.cli.terminal import printable
from batonpass.evals.report import Difference, Outcome, Report, agents_first

_MEASURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "right_tool": ("Right tool", "{:.1%}".format),
    "errors": ("Errors", "{:.1%}".format),
    "calls": ("Model calls", "{:.2f}".format),
    "tokens": ("Tokens", "{:,.0f}".format),
    "seconds": ("Latency", duration),
}
_WIDEST_MATRIX = 10


def print_report(report: Report) -> None:
    """The misses come first, so that the figures are what stays on the screen."""
    console = Console()
    if report.misses:
        console.print(Text("Misses", "bold"))
    for miss in report.misses:
        console.print(_miss(miss), soft_wrap=True)
    console.print(_confusion(report.confusion), "", _figures(report))
    if comparison := report.comparison:
        console.print("", _comparison(comparison))


def _miss(miss: Outcome) -> Text:
    tools = f" · called {', '.join(miss.tools)}" if miss.tools else ""
    return Text("\n  ").join(
        [
            Text("✗ ", "red") + brief(miss.input, "default"),
            brief(miss.problem, "red"),
            brief(" → ".join(miss.path) + tools),
            brief(f"{miss.source} · {miss.trace_id or 'not traced'}", "dim"),
        ]
    ) + Text("\n")


def _confusion(confusion: dict[str, dict[str, int]]) -> Table:
    reached = sorted({*confusion}.union(*confusion.values()), key=agents_first)
    if len(reached) > _WIDEST_MATRIX:
        table = _table("Expected", "Reached")
        for expected, counts in confusion.items():
            table.add_row(brief(expected), brief(", ".join(f"{k} {n}" for k, n in counts.items())))
        return table
    table = _table("Expected \\ reached", *reached)
    for expected, counts in confusion.items():
        cells = (
            Text(str(counts[name]), "green" if name == expected else "red")
            if name in counts
            else Text("·", "dim")
            for name in reached
        )
        table.add_row(brief(expected), *cells)
    return table


def _table(first: str, *others: str) -> Table:
    columns = (Column(brief(name), justify="right", overflow="fold") for name in others)
    return Table(Column(Text(first), overflow="fold"), *columns, box=None, pad_edge=False)


def _figures(report: Report) -> Table:
    runs, cost, (low, high) = len(report.outcomes), report.per_case, report.interval
    counted = "cases" if runs == report.cases else f"runs of {report.cases:,} cases"
    stood_in = [f"{tool} ×{count}" for tool, count in report.stood_in.items()]
    rows = {
        "Accuracy": f"{report.accuracy:.1%} · {runs - len(report.misses):,} of {runs:,} {counted}"
        f" · 95% interval {low:.1%} to {high:.1%}",
        "Per case": f"{cost['calls']:.2f} model calls · {cost['tokens']:,.0f} tokens"
        f" ({cost['input_tokens']:,.0f} in, {cost['output_tokens']:,.0f} out)",
        "Latency": f"median {duration(cost['median_seconds'])}"
        f" · 95th percentile {duration(cost['p95_seconds'])}",
        "Triage": f"{report.triage_share:.0%} of the tokens went to {report.agent}",
        "Model": report.model,
        "Stood in for": ", ".join(stood_in) or "no tool call",
        "Left out": ", ".join(report.left_out),
        "Run for real": ", ".join(report.run_tools),
    }
    table = Table.grid(Column(style="bold", no_wrap=True), Column(overflow="fold"), padding=(0, 2))
    for title, text in rows.items():
        if text:
            table.add_row(title, Text(printable(text)))
    return table


def _comparison(comparison: dict[str, Difference]) -> Table:
    table = _table("Per case", "Split", "Merged")
    table.add_column("Better")
    for measure, (title, shown) in _MEASURES.items():
        each = comparison[measure]
        chance = "p < 0.001" if each.p_value < 0.001 else f"p = {each.p_value:.3f}"
        verdict = Text(each.better or "within noise", "bold" if each.better else "")
        table.add_row(title, shown(each.split), shown(each.merged), verdict + f" ({chance})")
    return table
