"""`batonpass traces to-case`: a stored run as a case for `batonpass eval`."""

from pathlib import Path

import click

from batonpass.cli.printing import json_option, print_json
from batonpass.cli.terminal import printable


@click.command("to-case")
@click.argument("trace_id", default="last")
@click.option("--expected-agent", metavar="NAME", help="The agent that should have answered.")
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Add the case to this .csv, .jsonl or .yaml file, instead of printing it.",
)
@click.option("--encoding", default="utf-8", show_default=True, help="Of that file.")
@json_option
def command(
    trace_id: str, expected_agent: str | None, output: Path | None, encoding: str, as_json: bool
) -> None:
    """Turn a misrouted run into an eval case, as a line of JSON."""
    from batonpass.evals.case_files import append_case  # the other `traces` commands do without
    from batonpass.evals.traced_runs import StoredTrace, case_from

    case = case_from(StoredTrace(trace_id), expected_agent)
    if output:
        append_case(output, case, encoding)
        click.echo(printable(f"Added to {output}: {case['note']}."), err=True)
    if as_json or not output:
        print_json(case)
    if not expected_agent:
        click.echo("Fill in expected_agent, or give --expected-agent.", err=True)
