"""Keeps the values of `Private` context fields from models, traces, logs and errors."""

from __future__ import annotations

import enum
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar

from batonpass.agent.private import leaves, private_fields
from batonpass.base.errors import ContextLeakError
from batonpass.base.jsonio import map_text

T = TypeVar("T")

_PLACEHOLDER = "[private: {}]"
# Kana, ideographs and hangul: two such characters are already a name.
_CJK = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff]")


def text_form(value: Any) -> str:
    """`value` as a prompt would show it; empty for None, True and False, which are everywhere."""
    if hasattr(value, "get_secret_value"):
        value = value.get_secret_value()
    if isinstance(value, enum.Enum):
        value = value.value
    if value is None or isinstance(value, bool):
        return ""
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def spellings(text: str) -> tuple[str, ...]:
    """The ways `text` may appear in another; none if it is too short to tell from chance."""
    if len(text) < (2 if _CJK.search(text) else 4):
        return ()
    if text.isascii() and text.isalnum():
        return (text,)
    # Twice over, since a tool may put a dump inside a dump.
    once = _escaped(text)
    return tuple({text, *once, *(twice for each in once for twice in _escaped(each))})


def _escaped(text: str) -> set[str]:
    quoted = json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text), ascii(text)
    # repr() escapes apostrophes only in a text that also has a double quote.
    return {each[1:-1] for each in quoted} | {repr(f'"{text}')[2:-1]}


def texts_in(value: Any) -> Iterator[str]:
    return (leaf for _, leaf in leaves(value) if isinstance(leaf, str))


class _Secret(NamedTuple):
    spelling: str
    field: str
    text: str


class Boundary:
    """Watches a run's context and those of the runs around it. Safe on any thread."""

    def __init__(self, context: Any, outer: Boundary | None, redact: bool) -> None:
        self._contexts: list[Any] = list(outer._contexts) if outer else []
        if context is not None and not any(context is each for each in self._contexts):
            self._contexts.append(context)
        self._redact = redact
        self._seen: set[tuple[str, str]] = set(outer._seen) if outer else set()
        self._known: list[_Secret] = outer._known if outer else []

    def masker(self) -> Callable[[str], str] | None:
        """Masks, in a text, the values that are private now; None if there are none."""
        secrets = self._secrets()
        return partial(_masked, secrets=secrets) if secrets else None

    def _secrets(self) -> list[_Secret]:
        """Spellings, past and present, with their fields. Longest first, to leave no remainder."""
        for context in self._contexts:
            for field, value in private_fields(context).items():
                for _, leaf in leaves(value):
                    if (key := (field, text_form(leaf))) not in self._seen:
                        found = [*self._known, *(_Secret(each, *key) for each in spellings(key[1]))]
                        self._known = sorted(found, key=lambda secret: -len(secret.spelling))
                        self._seen.add(key)
        return self._known

    def masked(self, value: T) -> T:
        """Text or JSON-like `value`, for saving."""
        mask = self.masker()
        return map_text(value, mask) if mask else value

    def unmasked(self, value: T) -> T:
        """The inverse of `masked`, for the private fields that are text."""
        fields = [each for context in self._contexts for each in private_fields(context).items()]

        def restore(text: str) -> str:
            for field, secret in fields:
                text = text.replace(_PLACEHOLDER.format(field), text_form(secret))
            return text

        return map_text(value, restore) if fields else value

    @property
    def is_watching(self) -> bool:
        return bool(self._contexts)

    def guard(self, value: T, channel: str, shown: Callable[[], Any] | None = None) -> T:
        """`value`, which is bound for a model, if it is safe; else it is redacted or refused.

        `shown` gives what the model already has from the user, which cannot leak to it.
        """
        if not (value and self._contexts) or not (secrets := self._secrets()):
            return value
        leaks = _found_in(texts_in(value), secrets)
        if leaks and shown:
            known = {secret.text for secret in _found_in(texts_in(shown()), secrets)}
            leaks = [leak for leak in leaks if leak.text not in known]
        if not leaks:
            return value
        if not self._redact:
            raise ContextLeakError(leaks[0].field, channel)
        redacted: T = map_text(value, lambda text: _masked(text, leaks))
        return redacted

    def mask_error(self, error: BaseException) -> None:
        """Masks `error` and those behind it in place, and cuts off any that cannot be masked."""
        secrets, pending, seen = self._secrets(), [error], set()
        while pending:
            current = pending.pop()
            seen.add(id(current))
            _mask_fields(current, secrets)
            for link in ("__cause__", "__context__"):
                if (behind := getattr(current, link)) is None or id(behind) in seen:
                    continue
                _mask_fields(behind, secrets)
                if _found_in([str(behind)], secrets):
                    setattr(current, link, None)
                else:
                    pending.append(behind)


def _found_in(texts: Iterable[str], secrets: list[_Secret]) -> list[_Secret]:
    text = "\0".join(texts)
    return [secret for secret in secrets if secret.spelling in text]


def _masked(text: str, secrets: list[_Secret]) -> str:
    for spelling, field, _ in secrets:
        text = text.replace(spelling, _PLACEHOLDER.format(field))
    return text


def _mask_fields(error: BaseException, secrets: list[_Secret]) -> None:
    def masked(value: Any) -> Any:
        return _masked(str(value), secrets) if _found_in([str(value)], secrets) else value

    error.args = tuple(map(masked, error.args))
    for name in ("message", "filename", "strerror"):
        if isinstance(text := getattr(error, name, None), str) and masked(text) != text:
            with suppress(AttributeError):  # a property, which reads `args`
                setattr(error, name, masked(text))
