"""The search of a context for its private values."""

from __future__ import annotations

import inspect
from functools import cached_property
from itertools import chain, islice
from typing import Any

from batonpass.agent.context_values import fields_of, join, key_name, leaves
from batonpass.agent.object_layout import (
    SCALAR_TYPES,
    ObjectLayout,
    layout_for,
    layout_of,
    public_members,
)
from batonpass.agent.private_marks import (
    UNKNOWN,
    Expected,
    Field,
    Private,
    declared_fields,
    expected_in,
    holds_private,
    marks_of,
)

__all__ = ["Field", "Private", "declared_fields", "fields_of", "join", "leaves", "private_fields"]

# A context may hold a whole table, and it is searched several times in each turn. These bounds
# apply only where neither a declared type nor a member's class promises a private value.
_MAX_MEMBERS = 100
_MAX_MEMBER_TYPES = 10_000
_MAX_OBJECTS = 5_000
_PROMISED = Expected(True)

_TOO_LARGE = (
    "is too large to search whole, so a Private value in it may go unprotected. Declare its type, "
    "as in list[Account] or list[dict[str, str]], or keep it out of the context"
)
_UNREADABLE = "could not be read, so a Private value in it may go unprotected"
_UNRESOLVED = (
    "has an annotation that cannot be resolved at run time. If that is an alias of Private, the "
    "value is not protected: define or import the alias at the top of the module"
)
_NOT_KEPT = (
    "is a Private parameter of __init__, but no attribute has its name, so it is not protected. "
    "Annotate the attribute in the class's body"
)


def private_fields(context: Any) -> dict[str, Any]:
    """The value of each `Private` field and pydantic secret in `context`, by dotted path."""
    found: dict[str, Any] = {}
    for path, value in PrivateSearch(context).found:
        found.setdefault(path, value)
    return found


def flat_values(context: Any) -> dict[Any, Any] | None:
    """A copy of all that `context` holds, if that is only scalars: equal copies need one search."""
    cls: type = type(context)
    if cls is dict:
        stored = context.copy()
        is_flat = SCALAR_TYPES.issuperset(map(type, stored))
    else:
        try:
            layout = layout_of(cls)
            stored = layout.attributes(context)
        except Exception:  # which the search reports
            return None
        is_flat = not layout.is_collection and layout.marks.private.keys() <= stored.keys()
    return stored if is_flat and SCALAR_TYPES.issuperset(map(type, stored.values())) else None


class PrivateSearch:
    """One search of a context, nearest values first."""

    __slots__ = ("_cut", "_pending", "found", "gaps")

    def __init__(self, context: Any) -> None:
        self.found: list[tuple[str, Any]] = []
        """Each private value after its path. Two may have one path, as the keys 1 and "1" do."""
        self.gaps: list[tuple[str, str]] = []
        """Each path that could not be searched, and the reason."""
        self._pending: list[tuple[str, Any, Expected]] = [("", context, UNKNOWN)]
        self._cut: list[tuple[str, Any, bool]] = []
        self._search()
        if self._cut:
            self._finish_tables()

    def _search(self) -> None:
        seen: set[object] = set()
        allowance = _MAX_OBJECTS
        for path, value, expected in self._pending:  # which grows, and keeps each id in use
            cls: type = type(value)
            try:
                layout = layout_of(cls)
                if layout.is_secret:
                    self.found.append((path, value))
                    continue
                if layout.is_value or layout.is_runtime or (layout.is_library_client and path):
                    continue
                # A dict may be reached with its declared type only the second time.
                key = (id(value), expected) if layout.is_collection else id(value)
                if key in seen:
                    continue
                seen.add(key)
                if not (expected.holds_private or layout.marks.private):
                    allowance -= 1
                    if allowance < 0:
                        self.gaps += [(path, _TOO_LARGE)] if allowance == -1 else []
                        continue
                self._visit(path, value, layout, expected)
            except Exception:
                self.gaps.append((path, _UNREADABLE))

    def _visit(self, path: str, value: Any, layout: ObjectLayout, expected: Expected) -> None:
        if layout.members:
            self._visit_members(path, value, layout, expected)
            if not (layout.instance_dict or layout.slots):
                return
        stored, marks = layout.attributes(value), layout.marks
        if marks.private or marks.parameters:
            self._take_marked(path, value, layout, stored)
        if marks.unresolved and not layout.is_installed:
            texts = [name for name in marks.unresolved if type(stored.get(name)) is str]
            self.gaps += [(join(path, name), _UNRESOLVED) for name in texts]
        # A collection class of one's own is searched through the dict or list that it wraps.
        is_wrapper = layout.is_collection and not layout.members
        if is_wrapper and not stored:
            self._add_members(path, list(islice(public_members(value), _MAX_MEMBERS)), layout)
            self.gaps += [(path, _TOO_LARGE)] if len(value) > _MAX_MEMBERS else []
        for name, member in stored.items():
            if type(member) in SCALAR_TYPES:
                continue
            if is_wrapper and layout_for(member).is_collection:
                self._pending.append((path, member, expected))
                continue
            declared = layout.expected.get(name, UNKNOWN)
            if declared == UNKNOWN and expected.typed_dicts:  # as in Box[Credentials]
                declared = expected.of_members()
            self._pending.append((join(path, name), member, declared))

    def _take_marked(
        self, path: str, value: Any, layout: ObjectLayout, stored: dict[str, Any]
    ) -> None:
        """Moves the marked attributes from `stored` to `found`."""
        for name, on_keys in layout.marks.private.items():
            where = join(path, name)
            try:
                member = stored.pop(name) if name in stored else computed_value(value, name, stored)
            except Exception:
                self.gaps.append((where, _UNREADABLE))
                continue
            self.found.append((where, member))
            if on_keys and layout_for(member).is_mapping:
                self.found.append((where, list(member)))
        for name in layout.marks.parameters:
            kept = [each for each in stored if each == name or each.endswith(f"_{name}")]
            kept = [each for each in kept if each == name or each.startswith("_")]
            self.found += [(join(path, each), stored.pop(each)) for each in kept]
            self.gaps += [] if kept else [(join(path, name), _NOT_KEPT)]

    def _visit_members(
        self, path: str, value: Any, layout: ObjectLayout, expected: Expected
    ) -> None:
        assert layout.members
        limit = None if expected.holds_private else _MAX_MEMBERS + 1
        members = list(islice(layout.members(value), limit))
        if len(members) != limit:
            self._add_members(path, members, layout, expected)
            return
        if expected.holds_private is False:
            return
        # The classes of many members can be listed in the time that it takes to search a few.
        listed = list(islice(layout.members(value), _MAX_MEMBER_TYPES + 1))
        classes = set(map(type, chain.from_iterable(listed) if layout.is_mapping else listed))
        verdicts = {holds_private(each) for each in classes if not layout_of(each).is_runtime}
        if True in verdicts:
            self._add_members(path, list(layout.members(value)), layout, _PROMISED)
            return
        self._add_members(path, members[:_MAX_MEMBERS], layout)
        self._cut.append((path, value, None in verdicts or len(listed) > _MAX_MEMBER_TYPES))

    def _add_members(
        self, path: str, members: list[Any], layout: ObjectLayout, expected: Expected = UNKNOWN
    ) -> None:
        pending, inner = self._pending, expected.of_members()
        if not layout.is_mapping:
            pending += [
                (join(path, at), member, inner)
                for at, member in enumerate(members)
                if type(member) not in SCALAR_TYPES
            ]
            return
        typed_dicts = [cls for depth, cls in expected.typed_dicts if not depth]
        for at, (key, member) in enumerate(members):
            declared = inner
            if type(key) not in SCALAR_TYPES:
                pending.append((join(path, at), key, inner))
                key = key_name(key, at)
            elif typed_dicts:
                if any(key in marks_of(cls).private for cls in typed_dicts):
                    self.found.append((join(path, key), member))
                    continue
                of_key = [expected_in(cls).get(key, UNKNOWN).typed_dicts for cls in typed_dicts]
                nested = tuple(dict.fromkeys(chain(inner.typed_dicts, *of_key)))
                declared = Expected(bool(nested) or None, nested)
            if type(member) not in SCALAR_TYPES:
                pending.append((join(path, key), member, declared))

    def _finish_tables(self) -> None:
        """Searches the rest of each long collection whose first members had private values."""
        cut, self._cut, self._pending = self._cut, [], []
        fruitful = {""} if self.found else set()
        for path, _ in self.found:
            while (path := path.rpartition(".")[0]) and path not in fruitful:
                fruitful.add(path)
        for path, value, may_hold_more in cut:
            if path in fruitful:
                self._pending.append((path, value, _PROMISED))
            elif may_hold_more:
                self.gaps.append((path, _TOO_LARGE))
        self._search()
        self.gaps += [(path, _TOO_LARGE) for path, _, may_hold_more in self._cut if may_hold_more]


def computed_value(value: Any, name: str, stored: dict[str, Any]) -> Any:
    """A marked attribute that is not stored. One that is yet to be loaded cannot have leaked."""
    member = inspect.getattr_static(type(value), name, None)
    if isinstance(member, cached_property):
        return None
    if "_sa_instance_state" in stored and not isinstance(member, property):  # SQLAlchemy's
        return None
    return getattr(value, name, None)
