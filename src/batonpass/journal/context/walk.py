"""Turns a live context into nodes, and follows its private values from one walk to the next."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Mapping
from functools import cached_property, lru_cache
from itertools import count
from typing import Any, NamedTuple, cast

from msgspec import json

from batonpass.agent.private import fields_of, join, private_fields
from batonpass.agent.private_texts import text_form
from batonpass.journal.context import snapshot as s
from batonpass.journal.context.class_names import class_name, scalar_to_json
from batonpass.journal.context.quotes import Quoter
from batonpass.journal.json_values import SEQUENCES, field_values, is_private, is_secret, is_set

# Each level takes several frames of the stack to store, to compare and to restore.
_MAX_DEPTH = 64
_SCALARS = (str, bytes, int, float, type(None))


class _Sighting(NamedTuple):
    node: s.PrivateNode
    holder: Any  # kept alive, so that no other object gets its id
    value: Any
    contents: list[tuple[str, Any]]

    def is_of(self, value: Any) -> bool:
        """Whether `value` is the one seen. It may have grown, but none of its texts has changed."""
        if _identity(value) != _identity(self.value):
            return False
        texts = {each for each in self.contents if isinstance(each[1], str | bytes)}
        return isinstance(value, _SCALARS) or texts <= set(_contents(value))


def _contents(value: Any, path: str = "", depth: int = 4) -> list[tuple[str, Any]]:
    """The data near the top of `value`. Clients are not opened: they change by themselves."""
    if isinstance(value, _SCALARS):
        return [(path, value)]
    members: list[tuple[Any, Any]] = []
    if depth and isinstance(fields := field_values(value) or value, dict):
        members = list(fields.items())
    elif depth and isinstance(value, SEQUENCES):
        members = [("", member) for member in tuple(value)]
    return [each for key, v in members for each in _contents(v, join(path, key), depth - 1)]


def _identity(value: Any) -> Any:
    inner = value.get_secret_value() if is_secret(value) else value
    return (type(value), inner) if isinstance(inner, _SCALARS) else id(value)


class PrivateTracker:
    """Numbers private values. Those of the first walk get one each, even if they are equal."""

    def __init__(self, next_number: int = 0) -> None:
        self.is_first_walk = True
        self.values: dict[int, Any] = {}
        self.holders: dict[int, Any] = {}
        self._next_number = next_number
        self._by_place: dict[tuple[int, Any], _Sighting] = {}
        self._by_value: dict[Any, _Sighting] = {}

    def node(self, holder: Any, name: Any, value: Any) -> s.PrivateNode:
        here = self._by_place.get((id(holder), name))
        if here and here.is_of(value):
            return here.node
        elsewhere = None if self.is_first_walk else self._by_value.get(_identity(value))
        if elsewhere and is_set(value) and elsewhere.is_of(value):
            node = elsewhere.node
        else:
            node = s.PrivateNode(self._next_number)
            self._next_number += 1
            if here:
                first = here.node.replaces
                node.replaces = here.node.number if first is None else first
            if not is_set(value):
                node.is_set, node.empty = False, None if value is None else ""
        self.note(node, holder, name, value)
        return node

    def note(self, node: s.PrivateNode, holder: Any, name: Any, value: Any) -> None:
        sighting = _Sighting(node, holder, value, _contents(value))
        self._by_place[id(holder), name] = self._by_value[_identity(value)] = sighting
        self.values.setdefault(node.number, value)
        self.holders.setdefault(node.number, holder)

    def is_untouched(self, holder: Any, name: str, value: Any) -> bool:
        here = self._by_place.get((id(holder), name))
        return bool(here and here.is_of(value) and here.contents == _contents(value))


@lru_cache(maxsize=1024)
def _slots(cls: type) -> list[str]:
    members = (vars(base).items() for base in cls.__mro__)
    return [n for each in members for n, v in each if type(v).__name__ == "member_descriptor"]


def attributes_of(value: Any, fields: Mapping[str, Any]) -> dict[str, Any]:
    """What `value` holds outside `fields`, but for what Python and pydantic keep there."""
    cls: type = type(value)
    held = {name: getattr(value, name) for name in _slots(cls) if hasattr(value, name)}
    held |= getattr(value, "__dict__", {}) | (getattr(value, "__pydantic_private__", None) or {})
    return {
        name: each
        for name, each in held.items()
        if name not in fields
        and not name.startswith("__")
        and not isinstance(vars(cls).get(name), cached_property)
    }


class ContextWalk:
    """One pass over a context. It never raises: what it cannot store is listed in `unsaved`."""

    def __init__(self, quoter: Quoter, tracker: PrivateTracker, private: dict[str, Any]) -> None:
        self._quoter, self._tracker, self._private = quoter, tracker, private
        self._private_ids: set[int] = set()
        self._above: list[int] = []
        self._shared_numbers = count(1)
        self.seen: dict[int, tuple[Any, s.ListNode | s.DictNode | s.ObjectNode]] = {}
        self.unsaved: list[s.UnsavedNode] = []
        self.not_finite: list[s.UnsavedNode] = []
        self.quotes: list[tuple[s.Quote, str]] = []
        self.root: s.Node = None

    @staticmethod
    def over(context: Any, quoter: Quoter, tracker: PrivateTracker) -> ContextWalk:
        quoter.refresh()
        walk = ContextWalk(quoter, tracker, private := private_fields(context))
        # An object in a private field stays private if a public field refers to it too.
        objects = [v for v in private.values() if fields_of(v) or isinstance(v, dict | list)]
        walk._private_ids = set(map(id, objects)) - {id(context)}
        walk.root = walk._node(context, "", None, "")
        tracker.is_first_walk = False
        return walk

    def _node(self, value: Any, path: str, holder: Any, name: Any) -> s.Node:
        cls = type(value)
        if cls is str:
            return self._quoter.cut(value, self.quotes)
        if value is None or cls in (int, bool) or (cls is float and math.isfinite(value)):
            return cast("s.Node", value)
        if id(value) in self._private_ids or is_secret(value):
            return self._tracker.node(holder, name, value)
        if id(value) in self.seen:
            node = self.seen[id(value)][1]
            node.shared = node.shared or next(self._shared_numbers)
            return node
        if id(value) in self._above or len(self._above) > _MAX_DEPTH:
            return self._unsaved(path, "refers to itself or is nested too deeply")
        self._above.append(id(value))
        try:
            return self._composite(value, path)
        except Exception:
            return self._unsaved(path, f"is a {cls.__name__}")
        finally:
            self._above.pop()

    def _unsaved(self, path: str, fault: str) -> s.UnsavedNode:
        self.unsaved.append(node := s.UnsavedNode(path, fault))
        return node

    def _composite(self, value: Any, path: str) -> s.Node:
        node: s.ListNode | s.DictNode | s.ObjectNode
        if (fields := field_values(value)) is not None:
            node = self._object(value, fields, path)
        elif isinstance(value, Mapping):
            node = self._dict(value, path)
        elif isinstance(value, SEQUENCES):
            members = [
                self._node(v, join(path, at), value, at) for at, v in enumerate(tuple(value))
            ]
            if isinstance(value, set | frozenset):
                members.sort(key=json.encode)
            maxlen = value.maxlen if isinstance(value, deque) else None
            node = s.ListNode(members, class_name(type(value)), maxlen)
        else:
            return self._scalar(value, path)
        self.seen[id(value)] = value, node
        return node

    def _scalar(self, value: Any, path: str) -> s.ScalarNode:
        form, zone = scalar_to_json(value)
        if isinstance(value, float) and isinstance(form, str):
            self.not_finite.append(s.UnsavedNode(path, f"is {form}"))
        node = self._node(form, path, None, "")
        # A private value is known by its `text_form`, which its JSON form may not show.
        cut = self._quoter.cut(text_form(value), [])
        if _quoted(cut) - _quoted(node):
            raise ValueError("it holds a private value")
        return s.ScalarNode(class_name(type(value)), node, zone)

    def _dict(self, value: Mapping[Any, Any], path: str) -> s.DictNode:
        node = s.DictNode([], class_name(type(value)))
        for key, member in list(value.items()):  # a copy, as a tool's thread may be changing it
            stored = self._node(key, path, value, (key,))
            inner = join(path, stored if type(stored) is str else s.plain(stored))
            if inner in self._private and self._private[inner] is member:  # as in a TypedDict
                node.pairs.append((stored, self._tracker.node(value, key, member)))
            else:
                node.pairs.append((stored, self._node(member, inner, value, key)))
        if isinstance(value, defaultdict) and (factory := value.default_factory):
            node.factory = class_name(factory) if isinstance(factory, type) else "function"
        return node

    def _object(self, value: Any, fields: dict[str, Any], path: str) -> s.ObjectNode:
        node = s.ObjectNode(class_name(type(value)), {}, is_tuple=isinstance(value, tuple))
        for name, member in fields.items():
            if is_private(type(value), name):
                node.fields[name] = self._tracker.node(value, name, member)
            elif name not in (fields_of(value) or ()) and self._quoter.safe_path(name) != name:
                raise ValueError("the name of an extra field is a private value")
            else:
                node.fields[name] = self._node(member, join(path, name), value, name)
        for name, member in attributes_of(value, fields).items():
            if is_private(type(value), name) or self._is_callers(value, name, member):
                node.attributes[name] = self._tracker.node(value, name, member)
            else:
                node.attributes[name] = self._node(member, join(path, name), value, name)
        if (given := getattr(value, "__pydantic_fields_set__", None)) is not None:
            node.unset = [name for name in fields if name not in given]
        return node

    def _is_callers(self, holder: Any, name: str, value: Any) -> bool:
        """Whether an attribute that is not a field is left for the caller to supply.

        Locks and clients are. So is what may be a key, unless the run has changed it.
        """
        trial = ContextWalk(self._quoter, PrivateTracker(), {})
        trial._above, trial._private_ids = self._above, self._private_ids
        form = s.plain(trial._node(value, "", holder, name))
        if trial.unsaved or self._tracker.is_untouched(holder, name, value):
            return True
        return self._tracker.is_first_walk and bool(form and (name[0] == "_" or trial.quotes))


def _quoted(node: s.Node) -> set[str]:
    parts = node.parts if isinstance(node, s.TextNode) else []
    return {part.field for part in parts if isinstance(part, s.Quote)}
