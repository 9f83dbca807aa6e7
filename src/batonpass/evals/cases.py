"""A case: what a user says, and where that should lead."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

import msgspec
from msgspec import Struct

from batonpass.base import jsonio
from batonpass.base.errors import UserError
from batonpass.history.items import Item, is_user_message, text_of, to_items


class Case(Struct, frozen=True, omit_defaults=True):
    """One routing test."""

    input: str | list[Item]
    expected_agent: str | None = None
    """The agent that should answer, or be used as a tool. Ignored if a tripwire is expected."""
    expected_tools: list[str] | None = None
    """Tools that must be called, in any order and among others. An empty list forbids all."""
    expected_tripwire: bool | str = False
    """Whether a guardrail should trip, or the name of the one that should."""
    context: dict[str, Any] | None = None
    history: list[Item | str] = []
    """Earlier turns: input items, or texts that alternate between the user and the assistant."""
    tool_results: dict[str, Any] = {}
    """By tool name, what the model gets instead of the usual stand-in result."""
    source: str = ""
    """Where the case was read from, such as "cases.csv, line 4"."""

    @property
    def items(self) -> list[Item]:
        earlier = [
            {"role": "assistant" if at % 2 else "user", "content": turn}
            if isinstance(turn, str)
            else turn
            for at, turn in enumerate(self.history)
        ]
        return earlier + to_items(self.input)

    @property
    def text(self) -> str:
        """The user's last message."""
        return next((text_of(item) for item in self.items[::-1] if is_user_message(item)), "")


FIELDS = Case.__struct_fields__[:-1]
_BY_LETTERS = {name.replace("_", ""): name for name in FIELDS} | {"earlierturns": "history"}
_JSON_FIELDS = ("context", "history", "tool_results")
_YES, _NO = ("true", "yes", "y", "1", "是"), ("false", "no", "n", "0", "否")


def field_name(heading: object) -> str:
    """The field that a heading means: "Expected Agent" and "expectedAgent" are the same."""
    letters = re.sub(r"[\s_-]+", "", str(heading)).lower()
    return _BY_LETTERS.get(letters, letters)


def check_headings(headings: Iterable[object], source: str) -> None:
    """Other columns are the author's notes, unless one looks like a misspelt field."""
    seen: set[str] = set()
    for heading in headings:
        name = field_name(heading)
        if name in seen and name in FIELDS:
            raise UserError(f"{source}: {name} is given twice. Remove or rename one.")
        seen.add(name)
        if name not in FIELDS and (close := get_close_matches(name, FIELDS, 1, 0.88)):
            raise UserError(f"{source}: {heading!r} is not a field. Did you mean {close[0]}?")


def to_case(row: object, source: str) -> Case:
    """The case in one row of a file, whose values may all be text."""
    if not isinstance(row, Mapping):
        raise UserError(f"{source}: a case is an object with input and expected_agent.")
    given = {field_name(key): value for key, value in row.items() if not _is_blank(value)}
    if "input" not in given:
        raise UserError(f"{source}: there is no input. Fill it in, or delete the row.")
    fields = {name: _parsed(name, given[name], source) for name in FIELDS if name in given}
    try:
        case = msgspec.convert({**fields, "source": source}, Case)
    except msgspec.ValidationError as error:
        raise UserError(f"{source}: {str(error).replace('`$.', '`')}.") from None
    if not (case.expected_agent or case.expected_tripwire):
        raise UserError(
            f"{source}: there is no expected_agent. Name the agent that should answer, "
            "set expected_tripwire, or delete the row."
        )
    return case


def _is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _parsed(name: str, value: Any, source: str) -> Any:
    if type(value) in (int, float) and name not in _JSON_FIELDS:
        value = str(value)
    if not isinstance(value, str):
        return value
    text = value.strip()
    if name in _JSON_FIELDS or (name == "expected_tools" and text.startswith("[")):
        try:
            return jsonio.decode(text)
        except ValueError as error:
            raise UserError(f"{source}: {name} must be JSON ({error}).") from None
    if name == "expected_tools":
        return [tool.strip() for tool in re.split(r"[,;|\n，；、]", text) if tool.strip()]
    if name == "expected_tripwire" and text.lower() in _YES + _NO:
        return text.lower() in _YES
    return text
