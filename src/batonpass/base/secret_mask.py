"""Finds private values in a text, and replaces them, in time linear in the text and the values."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import compress, count
from typing import NamedTuple

PLACEHOLDER = "[private: {}]"

# Kana, ideographs and hangul: two such characters are already a name.
# Compiled on first use, since that takes several milliseconds.
_CJK = "[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff]"
_NEVER_ESCAPED = re.compile(r"[ !#-&(-\[\]-~]*")
# pydantic's errors quote the two ends of a long input, and these are copied into other messages.
_SHORTENED_INPUT = re.compile(r"input_value=(.{16,25})\.\.\.(.{16,25}), input_type=")
_SHORTEST_PART = 6
# Up to this many, one `str.find` for each is quicker than a pass over the text in Python.
_FEW_NEEDLES = 128
_PREFIX = 4


def is_too_short(text: str) -> bool:
    """Whether a match for `text` could not be told from chance."""
    return len(text) < 4 and (len(text) < 2 or text.isascii() or not re.search(_CJK, text))


def spellings(text: str) -> tuple[str, ...]:
    """The ways in which `text` may appear in another: as it is, and escaped."""
    if _NEVER_ESCAPED.fullmatch(text):
        return (text,)
    # Twice over, since a tool may put a dump inside a dump.
    once = _escaped(text)
    twice = [again for each in once for again in _escaped(each)]
    return tuple(dict.fromkeys([text, *once, *twice]))


def _escaped(text: str) -> list[str]:
    quoted = json.dumps(text), json.dumps(text, ensure_ascii=False), repr(text), ascii(text)
    # repr() escapes apostrophes only in a text that also has a double quote.
    forms = [each[1:-1] for each in quoted] + [repr(f'"{text}')[2:-1]]
    forms.append(repr(text.encode(errors="backslashreplace"))[2:-1])
    return list(dict.fromkeys(forms))


class TextSearch:
    """Looks for many strings at once. One thread may add while another searches."""

    __slots__ = ("_indexed", "_lengths", "_needles")

    def __init__(self, needles: Iterable[str] = ()) -> None:
        self._needles = dict.fromkeys(needles)
        self._lengths: dict[int, dict[tuple[str, ...], set[int]]] = {}
        """By the width of a prefix, then by the prefix: the lengths of the needles that have it."""
        self._indexed = 0

    def add(self, needle: str) -> None:
        self._needles[needle] = None

    def found_in(self, text: str) -> list[str]:
        if len(self._needles) <= _FEW_NEEDLES:
            return [needle for needle in tuple(self._needles) if needle in text]
        return list(dict.fromkeys(needle for _, needle in self._scan(text)))

    def occurrences(self, text: str) -> Iterator[tuple[int, str]]:
        """Each position at which a needle begins, overlapping ones included, in no order."""
        if len(self._needles) > _FEW_NEEDLES:
            yield from self._scan(text)
            return
        for needle in self.found_in(text):
            at = -1
            while (at := text.find(needle, at + 1)) >= 0:
                yield at, needle

    def _scan(self, text: str) -> Iterator[tuple[int, str]]:
        self._update_index()
        for width, lengths in tuple(self._lengths.items()):
            windows = zip(*(text[shift:] for shift in range(width)), strict=False)
            for at in compress(count(), map(lengths.__contains__, windows)):
                for length in tuple(lengths[tuple(text[at : at + width])]):
                    if (piece := text[at : at + length]) in self._needles:
                        yield at, piece

    def _update_index(self) -> None:
        if self._indexed == len(self._needles):
            return
        needles = list(self._needles)
        for needle in needles[self._indexed :]:
            prefix = tuple(needle[:_PREFIX])
            self._lengths.setdefault(len(prefix), {}).setdefault(prefix, set()).add(len(needle))
        self._indexed = len(needles)


class SecretSpelling(NamedTuple):
    spelling: str
    field: str
    text: str


class SecretMask:
    """Private values, which are only ever added to. Called on a text, it replaces them.

    It is false while it has none. One thread may add while another masks.
    """

    __slots__ = ("_by_spelling", "_copied", "_identity", "_search", "secrets")

    def __init__(self, secrets: Iterable[SecretSpelling] = ()) -> None:
        self.secrets: list[SecretSpelling] = []
        self._by_spelling: dict[str, SecretSpelling] = {}
        self._search = TextSearch()
        self._identity = object()
        self._copied: tuple[object, int] = None, 0
        """Which mask last copied this one's secrets, and how many there were."""
        for secret in secrets:
            self.add(secret)

    def __len__(self) -> int:
        return len(self.secrets)

    def add(self, secret: SecretSpelling) -> None:
        first = self._by_spelling.setdefault(secret.spelling, secret)
        self._search.add(secret.spelling)
        if first is secret:
            self.secrets.append(secret)

    def including(self, other: Callable[[str], str] | None) -> Callable[[str], str] | None:
        """Takes over the secrets of `other`, and returns what masks both; None if nothing need."""
        if isinstance(other, SecretMask):
            reader, copied = other._copied
            start = copied if reader is self._identity else 0
            new = other.secrets[start:]
            for secret in new:
                if secret.spelling not in self._by_spelling:
                    self.add(secret)
            other._copied = self._identity, start + len(new)
        elif other:
            return lambda text: self(other(text))
        return self or None

    def found_in(self, text: str) -> list[SecretSpelling]:
        found = [self._by_spelling[each] for each in self._search.found_in(text)]
        if "input_value=" in text:
            found += [secret for _, _, secret in self._shortened(text)]
        return found

    def __call__(self, text: str) -> str:
        if len(self.secrets) <= _FEW_NEEDLES and not self.found_in(text):
            return text
        return self._replace(text, lambda secret: PLACEHOLDER.format(self.name_of(secret)))

    def name_of(self, secret: SecretSpelling) -> str:
        """The secret's field, whose path may pass through a key that is itself private."""
        return self._replace(secret.field, lambda _: "*")

    def _replace(self, text: str, replacement: Callable[[SecretSpelling], str]) -> str:
        spans = [
            (at, at + len(spelling), self._by_spelling[spelling])
            for at, spelling in self._search.occurrences(text)
        ]
        if "input_value=" in text:
            spans += self._shortened(text)
        pieces: list[str] = []
        done = 0
        for start, end, secret in sorted(spans, key=lambda span: (span[0], -span[1])):
            if start >= done:  # values that overlap become one placeholder, leaving no remainder
                pieces += text[done:start], replacement(secret)
            done = max(done, end)
        return "".join([*pieces, text[done:]])

    def _shortened(self, text: str) -> Iterator[tuple[int, int, SecretSpelling]]:
        for match in _SHORTENED_INPUT.finditer(text):
            head, tail = match.groups()
            starts = tuple(head[at:] for at in range(len(head) - _SHORTEST_PART + 1))
            ends = tuple(tail[:at] for at in range(_SHORTEST_PART, len(tail) + 1))
            for secret in self.secrets:
                if secret.spelling.startswith(starts) or secret.spelling.endswith(ends):
                    yield match.start(1), match.end(2), secret
                    break
