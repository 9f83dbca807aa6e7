"""`Private`, and the walk over a context's fields that finds it."""

from __future__ import annotations

import dataclasses
import inspect
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import islice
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
# A context may hold a whole table, and it is searched before every request.
_MAX_UNTYPED_MEMBERS = 100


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


def _holds_private(hint: Any, above: tuple[type, ...] = ()) -> bool | None:
    """Whether a value of this type has a private field inside; None if only the value can tell."""
    if get_origin(hint) is not None:
        inside = [_holds_private(argument, above) for argument in get_args(hint)] or [None]
    elif hint in (*SCALARS, bool, ...) or hint in above:
        return False
    elif isinstance(hint, type) and (fields := declared_fields(hint)) is not None:
        inside = [f.private or _holds_private(f.hint, (*above, hint)) for f in fields.values()]
        inside.append(None)  # the value may be of a subclass
    else:
        return None
    return any(inside) or (None if None in inside else False)


@lru_cache(maxsize=1024)
def _worth_visiting(cls: type) -> list[tuple[str, bool, bool]] | None:
    """Each field's name, whether it is private, and whether its type promises such a field."""
    if (fields := declared_fields(cls)) is None:
        return None
    found = [(name, f.private, f.private or _holds_private(f.hint)) for name, f in fields.items()]
    return [(name, private, bool(holds)) for name, private, holds in found if holds is not False]


def join(path: str, name: object) -> str:
    return f"{path}.{name}" if path else str(name)


def private_fields(context: Any) -> dict[str, Any]:
    """The value of each `Private` field in `context`, by dotted path."""
    found: dict[str, Any] = {}
    seen: set[int] = set()
    pending = [("", context, True)]
    while pending:
        path, value, thorough = pending.pop()
        if isinstance(value, SCALARS) or id(value) in seen:
            continue
        seen.add(id(value))
        cls: type = type(value)
        if (fields := _worth_visiting(cls)) is not None:
            for name, private, promised in fields:
                if private:
                    found[join(path, name)] = getattr(value, name, None)
                else:
                    pending.append((join(path, name), getattr(value, name, None), promised))
        elif isinstance(value, (dict, *COLLECTIONS)):
            every = value.items() if isinstance(value, dict) else enumerate(value)
            members = list(islice(every, None if thorough else _MAX_UNTYPED_MEMBERS))
            promised = thorough and value is not context
            pending += [
                (join(path, key), member, promised)
                for key, member in members
                if not isinstance(member, SCALARS)
            ]
    return found


def leaves(value: Any, path: str = "", above: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Each innermost value under `value` with its dotted path. A list's members share its path."""
    if isinstance(value, SCALARS):
        yield path, value
        return
    if id(value) in above:
        return
    members: Iterable[tuple[str, Any]]
    if (fields := fields_of(value)) is not None:
        members = ((join(path, name), getattr(value, name, None)) for name in fields)
    elif isinstance(value, Mapping) and value:
        # Over a copy, since a tool's thread may be changing it.
        members = ((join(path, key), member) for key, member in dict(value).items())
    elif isinstance(value, COLLECTIONS) and value:
        members = ((path, member) for member in tuple(value))
    else:
        yield path, None if isinstance(value, (Mapping, *COLLECTIONS)) else value
        return
    for inner_path, member in members:
        yield from leaves(member, inner_path, (*above, id(value)))
