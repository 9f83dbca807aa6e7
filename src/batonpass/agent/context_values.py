"""Lists the values of a context by dotted path."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

from batonpass.agent.object_layout import (
    SCALAR_TYPES,
    ObjectLayout,
    layout_for,
    layout_of,
    public_members,
)
from batonpass.agent.private_marks import Field, declared_fields

_MAX_LEAF_DEPTH = 50
_MAX_LEAF_VISITS = 8  # of one object: the paths through a graph are too many to list
_MAX_UNLISTED_NAMES = 100


def fields_of(value: object) -> dict[str, Field] | None:
    cls: type = type(value)
    return declared_fields(cls)


def join(path: str, name: object) -> str:
    return f"{path}.{name}" if path else str(name)


def key_name(key: Any, position: int) -> object:
    """What stands for `key` in a path. An object's own text may show its private fields."""
    cls: type = type(key)
    if cls in SCALAR_TYPES or layout_of(cls).is_value:
        return key
    return key if cls is tuple and SCALAR_TYPES.issuperset(map(type, key)) else position


class Unopened(NamedTuple):
    """Stands for a value whose insides `leaves` did not list."""

    value: Any = None


def leaves(value: Any, path: str = "", limit: int | None = None) -> Iterator[tuple[str, Any]]:
    """Each innermost value under `value` with its dotted path. A list's members share its path.

    An empty collection gives "". With a `limit`, nothing is loaded to be listed, and what lies
    past the limit is `Unopened`.
    """
    stack: list[tuple[str, int, Iterator[tuple[str, Any]]]] = [(path, 0, iter([(path, value)]))]
    visits: Counter[int] = Counter()
    listed = 0
    while stack and listed != limit:
        if (entry := next(stack[-1][2], None)) is None:
            stack.pop()
            continue
        path, value = entry
        if type(value) not in SCALAR_TYPES and type(value) is not Unopened:
            if any(id(value) == above for _, above, _ in stack):
                continue
            layout = layout_for(value)
            if not (layout.is_value or layout.is_secret):
                members = _named_members(path, value, layout, len(stack) == 1, limit)
                if members and not SCALAR_TYPES.issuperset(map(type, map(itemgetter(1), members))):
                    visits[id(value)] += 1
                if not members:
                    entry = path, Unopened(value) if members is None else ""
                elif visits[id(value)] > _MAX_LEAF_VISITS or len(stack) > _MAX_LEAF_DEPTH:
                    entry = path, Unopened()
                else:
                    stack.append((path, id(value), iter(members)))
                    continue
        listed += 1
        yield entry
    for depth, (path, _, rest) in enumerate(stack):
        if depth == 1:  # the context's own fields are named one by one
            yield from ((name, Unopened()) for name, _ in islice(rest, _MAX_UNLISTED_NAMES))
        if next(rest, None):
            yield path or "…", Unopened()


def _named_members(
    path: str, value: Any, layout: ObjectLayout, is_root: bool, limit: int | None
) -> list[tuple[str, Any]] | None:
    """None for an object that is not data, such as a client, or that cannot be read."""
    fields = fields_of(value)
    if fields is None and layout.tuple_fields and not is_root:
        return [(path, member) for member in value]
    if fields is None and layout.is_collection:
        read = layout.members or (public_members if is_root or limit is None else _wrapped_members)
        try:
            members = list(islice(read(value), limit and limit + _MAX_UNLISTED_NAMES + 1))
        except Exception:
            return None
        if not layout.is_mapping:
            return [(path, member) for member in members]
        return [(join(path, key_name(key, at)), each) for at, (key, each) in enumerate(members)]
    if fields is None and (layout.is_runtime or not (layout.is_record or is_root)):
        return None
    stored = layout.attributes(value)
    names = dict.fromkeys(fields or ())
    if not hasattr(type(value), "__dataclass_fields__"):
        names.update({name: None for name in stored if not str(name).startswith("_")})
    return [(join(path, name), stored.get(name, Unopened())) for name in names] or None


def _wrapped_members(value: Any) -> Iterable[Any]:
    """The members of a `UserDict` or `UserList`. Any other class's might have to be loaded."""
    return public_members(vars(value)["data"])
