"""`Private`, and the walk over a context's fields that finds it."""

from __future__ import annotations

import dataclasses
import inspect
import re
import sys
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Annotated, Any, NamedTuple, TypeAlias, TypeVar, get_args, get_origin

T = TypeVar("T")


class _PrivateMark:
    def __repr__(self) -> str:
        return "Private"


_MARK = _PrivateMark()

Private: TypeAlias = Annotated[T, _MARK]
"""Marks a context field, as in `token: Private[str]`, whose value must never reach a model."""

SCALARS = (str, bytes, int, float, type(None))
COLLECTIONS = (list, tuple, set, frozenset)


class Field(NamedTuple):
    hint: Any
    private: bool


def _is_marked(hint: Any) -> bool:
    if isinstance(written := getattr(hint, "__forward_arg__", hint), str):
        return re.search(r"\bPrivate\[", written) is not None
    return hint is _MARK or any(map(_is_marked, get_args(hint)))


def _hints(cls: type) -> dict[str, Any]:
    """Each annotation on its own, so that one that cannot be resolved hides no other."""
    hints = {}
    for base in reversed(cls.__mro__):
        scope = getattr(sys.modules.get(base.__module__), "__dict__", {})
        for name, hint in inspect.get_annotations(base).items():
            try:
                hints[name] = eval(hint, scope) if isinstance(hint, str) else hint
            except Exception:
                hints[name] = hint
    return hints


@lru_cache(maxsize=1024)
def declared_fields(cls: type) -> dict[str, Field] | None:
    """The fields of a dataclass, a pydantic model, or a class that marks one as private."""
    hints = _hints(cls)
    if model_fields := getattr(cls, "__pydantic_fields__", None):
        return {
            name: Field(info.annotation, _MARK in info.metadata or _is_marked(info.annotation))
            for name, info in model_fields.items()
        }
    if dataclasses.is_dataclass(cls):
        names = [each.name for each in dataclasses.fields(cls)]
    elif any(map(_is_marked, hints.values())):
        names = list(hints)
    else:
        return None
    return {name: Field(hints[name], _is_marked(hints[name])) for name in names}


def fields_of(value: object) -> dict[str, Field] | None:
    cls: type = type(value)
    return declared_fields(cls)


def _is_plain_data(hint: Any) -> bool:
    """Whether the declared type rules out a record anywhere inside."""
    if get_origin(hint) is None:
        return hint in SCALARS or hint in (bool, ...)
    return bool(get_args(hint)) and all(map(_is_plain_data, get_args(hint)))


@lru_cache(maxsize=1024)
def _worth_visiting(cls: type) -> list[tuple[str, bool]]:
    return [
        (name, field.private)
        for name, field in (declared_fields(cls) or {}).items()
        if field.private or not _is_plain_data(field.hint)
    ]


def join(path: str, name: object) -> str:
    return f"{path}.{name}" if path else str(name)


def private_fields(context: Any) -> dict[str, Any]:
    """The value of each `Private` field in `context`, by dotted path."""
    found: dict[str, Any] = {}
    seen: set[int] = set()
    pending = [("", context)]
    while pending:
        path, value = pending.pop()
        if isinstance(value, SCALARS) or id(value) in seen:
            continue
        seen.add(id(value))
        cls: type = type(value)
        if declared_fields(cls) is not None:
            for name, private in _worth_visiting(cls):
                if private:
                    found[join(path, name)] = getattr(value, name, None)
                else:
                    pending.append((join(path, name), getattr(value, name, None)))
        elif isinstance(value, (dict, *COLLECTIONS)):
            members = list(value.items() if isinstance(value, dict) else enumerate(value))
            pending += [(join(path, k), v) for k, v in members if not isinstance(v, SCALARS)]
    return found


def leaves(value: Any, path: str = "", above: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Each innermost value under `value` with its dotted path. A list's members share its path."""
    if isinstance(value, SCALARS):
        yield path, value
        return
    if id(value) in above:
        return
    if (fields := fields_of(value)) is not None:
        members = [(join(path, name), getattr(value, name, None)) for name in fields]
    elif isinstance(value, Mapping):
        members = [(join(path, key), member) for key, member in list(value.items())]
    elif isinstance(value, COLLECTIONS):
        members = [(path, member) for member in list(value)]
    else:
        yield path, value
        return
    if not members:
        yield path, None
    for inner_path, member in members:
        yield from leaves(member, inner_path, (*above, id(value)))
