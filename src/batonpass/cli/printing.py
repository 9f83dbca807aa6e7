"""Stored values, as commands print them."""

from datetime import datetime
from typing import Any

import click
from rich.text import Text

from batonpass.base import jsonio
from batonpass.cli.terminal import printable
from batonpass.history.items import Item, text_of
from batonpass.history.pairing import is_call, is_result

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


def clock(time: datetime | None) -> str:
    return time.astimezone().strftime("%Y-%m-%d %H:%M:%S") if time else "-"


def describe_item(item: Item) -> str:
    if is_call(item):
        line = f"call: {item.get('name', item['type'])}({item.get('arguments', '')})"
    else:
        label = "result" if is_result(item) else item.get("role") or item.get("type")
        line = f"{label}: {text_of(item)}"
    return line.replace("\n", "\n    ")  # so that no text can pass for an item of its own
