"""A conversation as JSON Lines: one item on each line, in UTF-8."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from batonpass.base import jsonio
from batonpass.base.errors import UserError
from batonpass.history.items import Item

_ROLES = ("user", "assistant", "system", "developer")
_NAMED_BY = {"function_call": ("call_id", "name"), "function_call_output": ("call_id",)}
_CONTENT_IN = {"message": "content", "function_call_output": "output"}


def to_jsonl(items: Iterable[Item]) -> bytes:
    return b"".join(jsonio.encode(item) + b"\n" for item in items)


def from_jsonl(data: bytes, source: str) -> list[Item]:
    """Raises UserError, naming the line, unless every line that is not blank is an item."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        number = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{source}, line {number}: this is not UTF-8. Save it as UTF-8.") from None
    if text.lstrip().startswith("["):
        raise UserError(f"{source} is a JSON array. Put each item on a line: jq -c '.[]' does it.")
    items = []
    # Not splitlines, which also splits at characters that JSON allows inside a string.
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            items.append(jsonio.decode(line))
            problem = _problem(items[-1])
        except ValueError as error:
            problem = f"this is not JSON ({getattr(error, 'msg', error)})"
        if problem:
            raise UserError(
                f"{source}, line {number}: {problem}. Nothing was imported. Each line must be one "
                'item, such as {"role": "user", "content": "Hello"}.'
            )
    if not items:
        raise UserError(f"{source} is empty. Check that the export succeeded.")
    return items


def _problem(item: Any) -> str | None:
    """Why a provider would refuse `item`, and with it every later message of the session."""
    if not isinstance(item, dict):
        return "this is not a JSON object"
    kind = item.get("type", "message")
    if not isinstance(kind, str) or not kind:
        return '"type" must be a name'
    for key in _NAMED_BY.get(kind, ()):
        if not (item.get(key) and isinstance(item[key], str)):
            return f'a {kind} needs "{key}", as text'
    if kind == "function_call" and not isinstance(item.get("arguments"), str):
        return '"arguments" must be text that holds JSON'
    if kind == "message" and item.get("role") not in _ROLES:
        return f'"role" must be one of {", ".join(_ROLES)}'
    if item.get("tool_calls"):
        return '"tool_calls" belongs to Chat Completions; write function_call items instead'
    if (key := _CONTENT_IN.get(kind, "")) and not _is_content(item.get(key)):
        return f'"{key}" must be text or a list of parts'
    return None


def _is_content(value: Any) -> bool:
    if isinstance(value, list):
        return all(isinstance(part, dict) for part in value)
    return isinstance(value, str)
