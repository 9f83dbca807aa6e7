"""A conversation as JSON Lines: one item on each line, in UTF-8."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from batonpass.base import jsonio
from batonpass.base.errors import UserError
from batonpass.history.items import Item

_ROLES = ("user", "assistant", "system", "developer")
_REQUIRED_TEXT = {
    "function_call": ("call_id", "name", "arguments"),
    "function_call_output": ("call_id",),
}


def to_jsonl(items: Iterable[Item]) -> bytes:
    return b"".join(jsonio.encode(item) + b"\n" for item in items)


def from_jsonl(data: bytes, source: str) -> list[Item]:
    """Raises UserError, naming the line, unless every line that is not blank is an item."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{source}, line {line}: this is not UTF-8. Save it as UTF-8.") from None
    items = []
    # Not splitlines, which also splits at characters that JSON allows inside a string.
    for number, line_text in enumerate(text.replace("\r\n", "\n").split("\n"), 1):
        if not line_text.strip():
            continue
        try:
            item = jsonio.decode(line_text)
        except ValueError as error:
            problem: str | None = f"this is not JSON ({getattr(error, 'msg', error)})"
        else:
            problem = _problem(item)
        if problem:
            raise UserError(
                f"{source}, line {number}: {problem}. Nothing was imported. Each line must be one "
                'item, such as {"role": "user", "content": "Hello"}.'
            )
        items.append(item)
    return items


def _problem(item: Any) -> str | None:
    """Why a provider would refuse `item`, and with it every later message of the session."""
    if not isinstance(item, dict):
        return "this is not a JSON object"
    kind = item.get("type", "message")
    if not isinstance(kind, str) or not kind:
        return '"type" must be a name'
    if kind == "function_call_output" and not isinstance(item.get("output"), str | list):
        return '"output" must be text or a list of parts'
    if kind != "message":
        missing = [
            key for key in _REQUIRED_TEXT.get(kind, ()) if not isinstance(item.get(key), str)
        ]
        return f'a {kind} needs "{missing[0]}", as text' if missing else None
    if item.get("role") not in _ROLES:
        return f'"role" must be one of {", ".join(_ROLES)}'
    if item.get("tool_calls"):
        return '"tool_calls" belongs to Chat Completions; write function_call items instead'
    content = item.get("content")
    if isinstance(content, list) and all(isinstance(part, dict) for part in content):
        return None
    return None if isinstance(content, str) else '"content" must be text or a list of parts'
