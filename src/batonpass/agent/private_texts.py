"""Which texts inside a marked value are private.

All of them, if it is data. But clients and connections are marked too, to keep them out of saved
state, and they are full of words such as "https" that must not stop a run.
"""

from __future__ import annotations

import enum
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any

from batonpass.agent.object_layout import SCALAR_TYPES, ObjectLayout, layout_for, public_members
from batonpass.agent.private import computed_value

_MAX_OBJECTS = 5_000  # that declare no fields: they may lead anywhere
_CLIENT_DEPTH = 4
_CLIENT_MEMBERS = 50
# SQLAlchemy's attributes that lead to hundreds of objects, and to no credential.
_WIRING = frozenset({"dialect", "_dialect", "dispatch", "_compiled_cache"})

_COMMON_WORDS = frozenset(
    {"http", "https", "http/1.1", "json", "text", "html", "utf-8", "utf8", "ascii", "latin-1"}
    | {"iso-8859-1", "gzip", "post", "basic", "bearer", "localhost", "127.0.0.1", "default"}
    | {"none", "null", "true", "false", "auto", "application/json", "text/plain", "keep-alive"}
)
_SETTING_NAME = re.compile(
    r"(^|_)(timeout|port|retries|encoding|charset|scheme|protocol|format|mode|level|version)$", re.I
)
_CREDENTIAL_NAME = re.compile(
    r"(token|secret|password|passwd|pwd|passphrase|credential|authorization|cookie|dsn"
    r"|(api|access|secret|private|signing|license).?key|(^|[_-])(auth|pin))s?$",
    re.I,
)
_COUNT_NAME = re.compile(r"\w*(max|min|num|total|input|output|prompt|completion)_tokens$")
# Letters and digits mixed, in one word of ten characters or in a run of twelve.
_TOKEN = re.compile(
    r"^(?=[\w+=-]*\d)(?=[\w+=-]*[a-z])[\w+=-]{10,}$|\b(?=[a-z]{0,64}\d)(?=\d{0,64}[a-z])[a-z\d]{12}",
    re.I | re.A,
)
_CREDENTIAL_INSIDE = re.compile(r"^(?:Bearer|Basic|Token) (\S+)$|://[^/\s:@]*:([^/\s@]+)@")
# A word in lower case, a small number, or an address with no user and no query.
_CLIENT_SETTING = re.compile(r"[a-z_]+|\d{1,5}(\.\d+)?|\w+://[\w.:/-]*")


class _Within(enum.IntEnum):
    """What a value was found in, from the most private to the least."""

    DATA = 0
    OBJECT = 1
    """An object that declares no fields: all but its settings."""
    OWN_CLIENT = 2
    """The attributes of a client that the application wrote: all but plain words too."""
    CLIENT = 3
    """A library's client, or anything deeper in one's own: only credentials."""


def text_form(value: Any) -> str:
    """`value` as a prompt would show it; empty for None, True and False, which are everywhere."""
    if type(value) is str:
        return value
    if layout_for(value).is_secret:
        value = value.get_secret_value()
    if isinstance(value, enum.Enum):
        value = value.value
    if value is None or isinstance(value, bool):
        return ""
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value).decode(errors="backslashreplace")
    return str(value)


class PrivateTexts:
    """The private texts in one marked value."""

    def __init__(self, marked: Any) -> None:
        self.texts: list[str] = []
        self.is_complete = True
        self._pending: list[tuple[Any, str | None, _Within, int]] = []
        """A value, the name that it is kept under, where it is, and how deep inside a client."""
        self._add_marked(marked)
        seen: set[tuple[int, _Within]] = set()
        allowance = _MAX_OBJECTS
        for value, name, within, depth in self._pending:
            try:
                layout = layout_for(value)
                if layout.is_value:
                    self._add_text(text_form(value), name, within)
                elif layout.is_secret:
                    self._add_marked(value.get_secret_value())
                elif layout.is_runtime:
                    if within is _Within.DATA:
                        self._add_text(str(value), name, within)
                elif (id(value), within) not in seen:
                    seen.add((id(value), within))
                    allowance -= within is not _Within.DATA
                    if allowance >= 0 or within is _Within.DATA:
                        self._open(value, layout, name, within, depth)
                    else:
                        self.is_complete = False
            except Exception:
                self.is_complete = False

    def _add_marked(self, value: Any) -> None:
        self._pending.append((value, None, _Within.DATA, 0))

    def _add_text(self, text: str, name: str | None, within: _Within) -> None:
        if not text or (name is not None and not _is_private(text, name, within)):
            return
        self.texts.append(text)
        if within is not _Within.DATA and (inside := _CREDENTIAL_INSIDE.search(text)):
            self.texts.append(inside[1] or inside[2])

    def _open(
        self, value: Any, layout: ObjectLayout, name: str | None, within: _Within, depth: int
    ) -> None:
        if within >= _Within.OWN_CLIENT:
            within, depth = _Within.CLIENT, depth + 1
            if depth > _CLIENT_DEPTH:
                return
        stored = layout.attributes(value)
        for each in layout.marks.private:
            self._add_marked(
                stored[each] if each in stored else computed_value(value, each, stored)
            )
        for each in layout.marks.parameters:
            self._add_marked(stored.get(each, stored.get(f"_{each}")))
        if layout.is_collection:
            self._open_collection(value, layout, name or "", within, depth)
            if not (layout.members or layout.is_record):
                return  # its attributes are its members
        elif within is _Within.DATA and not layout.is_record:
            with suppress(Exception):  # an object that cannot be made text is in no prompt
                self._add_text(str(value), name, within)
        if layout.is_library_client or (layout.is_client and layout.is_installed):
            within = within if layout.is_record else _Within.CLIENT
        elif layout.is_client and not layout.is_record:
            within = max(within, _Within.OWN_CLIENT)
        elif not layout.is_record:
            within = max(within, _Within.OBJECT)
        for attribute, member in stored.items():
            if member is None or type(member) is bool or attribute == "_sa_instance_state":
                continue
            if layout.is_library_client and attribute in _WIRING:
                continue
            # Deeper in a client, a "key" is a column's or a cache's.
            known_as = "api_key" if attribute in ("key", "_key") and not depth else str(attribute)
            self._pending.append((member, known_as, within, depth))

    def _open_collection(
        self, value: Any, layout: ObjectLayout, name: str, within: _Within, depth: int
    ) -> None:
        read = layout.members or (public_members if within is _Within.DATA else None)
        if not read:
            stored = layout.attributes(value).values()
            self._pending += [(member, name, within, depth) for member in stored]
            return
        members = list(islice(read(value), _CLIENT_MEMBERS if within is _Within.CLIENT else None))
        if within is not _Within.DATA and type(value) is tuple and _is_credential_header(value):
            name, members = text_form(value[0]), members[-1:]
        if not layout.is_mapping:
            self._pending += [(member, name, within, depth) for member in members]
            return
        is_credential = _names_credential(name)
        for key, member in members:
            is_text = type(key) in SCALAR_TYPES or layout_for(key).is_value
            # A key is most often the name of a field, so it counts only if it looks like a token.
            if within is not _Within.CLIENT:
                self._pending.append((key, "", _Within.CLIENT if is_text else within, depth))
            known_as = text_form(key) if is_text and not is_credential else name
            self._pending.append((member, known_as, within, depth))


@lru_cache(maxsize=1024)
def _names_credential(name: str) -> bool:
    return bool(_CREDENTIAL_NAME.search(name)) and not _COUNT_NAME.match(name)


def _is_credential_header(entry: tuple[Any, ...]) -> bool:
    """HTTP clients keep a header as a tuple that begins with its name and ends with its value."""
    is_named = len(entry) in (2, 3) and type(entry[0]) in (str, bytes)
    return is_named and _names_credential(text_form(entry[0]))


def _is_private(text: str, name: str, within: _Within) -> bool:
    if _names_credential(name):
        return within is _Within.DATA or text.lower() not in _COMMON_WORDS
    if text.lower() in _COMMON_WORDS:
        return False
    if within is _Within.DATA:
        return True
    counts = (
        within is _Within.OBJECT
        or (len(text) > 7 and (_CREDENTIAL_INSIDE.search(text) or _TOKEN.search(text)))
        or (within is _Within.OWN_CLIENT and len(text) > 3 and not _CLIENT_SETTING.fullmatch(text))
    )
    return bool(counts) and not _SETTING_NAME.search(name)


def texts_in(value: Any) -> Iterator[str]:
    """Every string in what is bound for a model, but for keys, which are its format's own."""
    pending, seen = [value], set()
    for each in pending:
        if isinstance(each, str):
            yield each
        elif type(each) not in SCALAR_TYPES and id(each) not in seen:
            seen.add(id(each))
            if (layout := layout_for(each)).is_collection:
                pending += each.values() if layout.is_mapping else each
            elif layout.is_record:
                pending += layout.attributes(each).values()
