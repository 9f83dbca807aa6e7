"""Cuts private values out of a context's public texts, and puts them back."""

from __future__ import annotations

import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import combinations, islice, product
from typing import Any

from batonpass.agent.boundary import Boundary
from batonpass.agent.private_texts import PrivateTexts
from batonpass.base.secret_mask import SecretMask, spellings
from batonpass.journal.context.snapshot import Quote, TextNode

_SURROGATE = re.compile("([\ud800-\udfff])")
# Each try costs one slow hash.
_MAX_TRIES = 32
_MAX_CHOICES = 5_000


def _source(quote: Quote) -> int | str:
    return quote.field if quote.number is None else quote.number


def _texts(value: Any) -> list[str]:
    return sorted(set(PrivateTexts(value).texts))


class Quoter:
    def __init__(self, boundary: Boundary) -> None:
        self._boundary = boundary
        self._mask, self._known = SecretMask(), 0
        self._free: set[str] = set()
        self._hashed: tuple[set[str], str] = set(), ""
        self._moved: dict[tuple[int | str, int], str] = {}
        self.salt = os.urandom(16).hex()

    def refresh(self) -> None:
        """Takes in the values that have become private."""
        self._mask = self._boundary.masker() or self._mask
        if len(self._mask) != self._known:
            self._known, self._free = len(self._mask), set()

    def cut(self, text: str, found: list[tuple[Quote, str]]) -> str | TextNode:
        """`text` without private values. Each is added to `found`, with the quote in its place."""
        if text in self._free:
            return text
        parts: list[str | int | Quote] = [text]
        for secret in sorted(self._mask.found_in(text), key=lambda each: -len(each.spelling)):
            quote = Quote(self.safe_path(secret.field))
            if secret.spelling not in text:  # only a piece of it, which cannot be put back
                return TextNode([Quote(quote.field, spelling=None)])
            quote.spelling = sorted(spellings(secret.text)).index(secret.spelling)
            before, parts = parts, _split(parts, secret.spelling, quote)
            if parts != before:
                found.append((quote, secret.text))
        for surrogate in set(_SURROGATE.findall(text)):
            parts = _split(parts, surrogate, ord(surrogate))
        if parts != [text]:
            return TextNode([part for part in parts if part != ""])
        self._free.add(text)
        return text

    def safe_path(self, path: str) -> str:
        """A path holds dict keys, and a key may be a private value."""
        for secret in sorted(self._mask.found_in(path), key=lambda each: -len(each.spelling)):
            path = path.replace(secret.spelling, "*")
        return path

    def link(self, found: list[tuple[Quote, str]], private: Mapping[int, Any]) -> None:
        """Points each quote at one of the `private` values, the earliest that holds its text."""
        sources: dict[str, tuple[int, int]] = {}
        for number, value in private.items():
            for nth, text in enumerate(_texts(value)):
                sources.setdefault(text, (number, nth))
        for quote, text in found:
            if text in sources:
                quote.number, quote.nth = sources[text]
            else:
                quote.nth = self._texts_of(quote.field).index(text)

    def _texts_of(self, field: str) -> list[str]:
        secrets = self._mask.secrets
        return sorted({each.text for each in secrets if self.safe_path(each.field) == field})

    def resolve(self, quote: Quote, private: Mapping[int, Any]) -> tuple[str, str]:
        """The quoted text, and its spelling there. Raises `LookupError` if there is none."""
        if quote.spelling is None:
            raise LookupError
        source = _source(quote)
        text = self._moved.get((source, quote.nth)) or self._texts_in(source, private)[quote.nth]
        return text, sorted(spellings(text))[quote.spelling]

    def _texts_in(self, source: int | str, private: Mapping[int, Any]) -> list[str]:
        return self._texts_of(source) if isinstance(source, str) else _texts(private[source])

    def locate(
        self, quotes: Iterable[Quote], private: Mapping[int, Any], hashed: str, likely: set[str]
    ) -> None:
        """Finds the texts that give `hashed`: rotating one text of a value moves the others."""
        self._moved = {}
        wanted: dict[int | str, set[int]] = defaultdict(set)
        for quote in quotes:
            if quote.spelling is None or not (quote.number is None or quote.number in private):
                return
            wanted[_source(quote)].add(quote.nth)
        places = [(source, nth) for source, nths in wanted.items() for nth in sorted(nths)]
        choices = [
            _choices(self._texts_in(source, private), sorted(nths), likely)
            for source, nths in wanted.items()
        ]
        for choice in islice(product(*choices), _MAX_TRIES if places else 0):
            texts = [text for each in choice for text in each]
            if self.hash(texts) == hashed:
                self._moved = dict(zip(places, texts, strict=True))
                return

    def hash(self, texts: Iterable[str]) -> str:
        """One slow, salted hash of all the quoted values, so that guessing at them is costly."""
        if (quoted := set(texts)) != self._hashed[0]:
            data, salt = json.dumps(sorted(quoted)).encode(), self.salt.encode()
            hashed = hashlib.scrypt(data, salt=salt, n=2**14, r=8, p=2, dklen=8)
            self._hashed = quoted, hashed.hex()
        return self._hashed[1]

    def use_salt(self, salt: str) -> None:
        self.salt, self._hashed = salt or self.salt, (set(), "")


def _choices(texts: list[str], nths: list[int], likely: set[str]) -> list[list[str]]:
    """What `nths` may mean now: the `likely` texts first, and then the nearest."""

    def rank(picked: tuple[int, ...]) -> tuple[bool, int]:
        distance = sum(abs(at - nth) for at, nth in zip(picked, nths, strict=True))
        return not likely.issuperset(texts[at] for at in picked), distance

    picks = set(islice(combinations(range(len(texts)), len(nths)), _MAX_CHOICES))
    for shift in range(-2, 3):  # which a long list of texts would put past the limit
        if nths[0] + shift >= 0 and nths[-1] + shift < len(texts):
            picks.add(tuple(nth + shift for nth in nths))
    return [[texts[at] for at in picked] for picked in sorted(sorted(picks), key=rank)[:_MAX_TRIES]]


def _split(parts: list[str | int | Quote], at: str, filler: int | Quote) -> list[str | int | Quote]:
    split: list[str | int | Quote] = []
    for part in parts:
        first, *rest = part.split(at) if isinstance(part, str) else [part]
        split.append(first)
        for piece in rest:
            split += [filler, piece]
    return split
