"""Stored values, as commands print them."""

from typing import Any

import click
from rich.text import Text

from batonpass.base import jsonio
from batonpass.cli.terminal import printable

_BRIEF_CHARS = 160

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON and nothing else.")


def printable_json(value: Any) -> bytes:
    text = jsonio.encode_text(value)
    for character in set(text):  # JSON escapes the C0 controls only, and a terminal obeys more
        if printable(character) != character:
            text = text.replace(character, f"\\u{ord(character):04x}")
    return text.encode()


def print_json(value: Any) -> None:
    click.echo(printable_json(value))


def brief(text: object, style: str = "") -> Text:
    """The start of a text, on one line."""
    line = printable(str(text)[: _BRIEF_CHARS + 1]).replace("\n", " ")
    return Text(line if len(line) <= _BRIEF_CHARS else line[:_BRIEF_CHARS] + "…", style)


def duration(seconds: float) -> str:
    if seconds < 0.001:
        return "<1 ms"
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"
