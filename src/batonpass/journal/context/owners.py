"""Decides which private value of the caller's context goes where in the stored one.

A value is known by its owner: where it is, and the public values around it. The caller may pass the
context as the run began or as it was stored, so each value passed is looked up in both. If the two
disagree, the value is not used.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import date, time
from typing import Any, NamedTuple

from batonpass.journal.context import snapshot as s
from batonpass.journal.context.class_names import default_of, is_same, short_name
from batonpass.journal.context.identifiers import BLANKS, names_another
from batonpass.journal.json_values import field_values, is_set

# The field that a quote names may be a position in a list, which tells nothing.
_QUOTED_FIELD = re.compile(r"\[private: [^\]]*\]")
_ANY_POSITION = "[]"

Numbers = tuple[int, ...]


def _children(node: s.Node) -> Iterator[tuple[str, s.Node]]:
    """Each with the step that leads to it."""
    if isinstance(node, s.ListNode):
        yield from ((_ANY_POSITION, member) for member in node.members)
    elif isinstance(node, s.ObjectNode):
        yield from ((f".{name}", each) for name, each in (node.fields | node.attributes).items())
    elif isinstance(node, s.DictNode):
        for key, member in node.pairs:
            if _holds_private(key):
                yield _ANY_POSITION, s.ListNode([key, s.DictNode([("value", member)])])
            else:
                step = repr(str(s.plain(key)))
                yield _ANY_POSITION if _QUOTED_FIELD.search(step) else f"[{step}]", member


def private_nodes(node: s.Node) -> Iterator[s.PrivateNode]:
    if isinstance(node, s.PrivateNode):
        yield node
    for _, child in _children(node):
        yield from private_nodes(child)


def _holds_private(node: s.Node) -> bool:
    return any(True for _ in private_nodes(node))


def digest(node: s.Node) -> str:
    """Of the public values, whatever the order of the members that hold private ones."""
    if _holds_private(node):
        form = sorted(step + digest(child) for step, child in _public_children(node))
    else:
        form = s.plain(node)
    text = _QUOTED_FIELD.sub("[private]", json.dumps(form, sort_keys=True))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _public_children(node: s.Node) -> list[tuple[str, s.Node]]:
    shown = s.ObjectNode("", node.fields) if isinstance(node, s.ObjectNode) else node
    return [each for each in _children(shown) if not isinstance(each[1], s.PrivateNode)]


def _facts(node: s.Node, place: str) -> dict[str, str]:
    # Nothing but its contents tells a list's member from the others, so all of them count.
    whole = place.endswith(_ANY_POSITION)
    own = [
        (step, each) for step, each in _public_children(node) if whole or not _holds_private(each)
    ]
    if place and not isinstance(node, s.ObjectNode):
        return {place: digest(s.ListNode([*sorted(step + digest(each) for step, each in own)]))}
    facts = {place + step: digest(each) for step, each in own}
    if place and isinstance(node, s.ObjectNode):
        facts[f"{place}:class"] = short_name(node.cls)
    return facts


def _owners(node: s.Node, place: str = "", around: Mapping[str, str] = {}) -> Iterator[s.Owner]:
    if isinstance(node, s.PrivateNode):
        yield s.Owner(node.number, place, dict(around), node.is_set)
    elif _holds_private(node):
        facts = {**around, **_facts(node, place)} if place else {}
        for step, child in _children(node):
            yield from _owners(child, place + step, facts)


def beginning_of(root: s.Node) -> s.Beginning:
    owners = list(_owners(root))
    return s.Beginning(owners, _facts(root, "") if owners else {})


def _named_fields(
    node: s.Node, objects: Mapping[int, Any], place: str = ""
) -> Iterator[tuple[str, Any, str]]:
    """The place, holder and name of each field around a private value, lists' members apart."""
    for step, child in _children(node):
        if isinstance(node, s.ObjectNode) and step[1:] in node.fields:
            yield place + step, objects[id(node)], step[1:]
        if step != _ANY_POSITION and _holds_private(child):
            yield from _named_fields(child, objects, place + step)


def _is_generated(holder: Any, name: str, is_named: bool) -> bool:
    """Whether a default factory made the value. `is_named` if another field names `holder`."""
    if (given := getattr(holder, "__pydantic_fields_set__", None)) is not None:
        return name not in given
    defaults = default_of(type(holder), name), default_of(type(holder), name)
    return _is_like(getattr(holder, name), *defaults, is_named)


def _is_like(value: Any, one: Any, other: Any, is_named: bool) -> bool:
    """Whether `value` could be from the factory that made `one` and `other`."""
    if is_same(value, one):
        return True
    if type(value) is not type(one) or one is other:
        return False
    if (fields := field_values(value)) is not None:
        return all(
            _is_like(each, getattr(one, name, None), getattr(other, name, None), is_named)
            for name, each in fields.items()
        )
    if isinstance(value, date | time | float):  # a clock may give the same time twice
        return True
    # A dataclass does not record whether an id was given, so one that stands alone must match.
    is_alike = not isinstance(value, str) or len(value) == len(one)
    return is_named and is_alike and not is_same(one, other)


def _holders(node: s.Node, above: tuple[s.Node, ...] = ()) -> Iterator[tuple[int, list[s.Node]]]:
    """Each private number with the nodes around it, the context itself apart."""
    if isinstance(node, s.PrivateNode):
        yield node.number, list(above[1:])
    for _, child in _children(node):
        yield from _holders(child, (*above, node))


class _OwnerIndex:
    def __init__(self, owners: list[s.Owner], ignored: set[str]) -> None:
        self.owners = owners
        self.places: dict[str, dict[tuple[str, ...], dict[Any, list[int]]]] = {}
        self.of_number: dict[int, list[Any]] = defaultdict(list)
        for owner in owners:
            keys = tuple(sorted(owner.facts.keys() - ignored))
            facts = tuple(map(owner.facts.get, keys))
            by_facts = self.places.setdefault(owner.place, {}).setdefault(keys, {})
            by_facts.setdefault(facts, []).append(owner.number)
            self.of_number[owner.number].append((owner.place, keys, facts))

    def find(self, passed: s.Owner) -> Numbers:
        """The owners that `passed` looks like. Its class may have gained fields since."""
        return tuple(
            number
            for keys, by_facts in self.places.get(passed.place, {}).items()
            for number in by_facts.get(tuple(map(passed.facts.get, keys)), ())
        )


class _OwnerReading(NamedTuple):
    """What a value that was passed could be: in the context as it began, and as it was stored."""

    began: Numbers
    stored: Numbers
    is_exact: bool = True


class OwnerMatcher:
    def __init__(
        self,
        snapshot: s.ContextSnapshot,
        passed: s.Node,
        values: Mapping[int, Any],
        objects: Mapping[int, Any],
    ) -> None:
        """`values` are those of the private nodes in `passed`; `objects` are by their node's id."""
        beginning, owners = snapshot.beginning or s.Beginning(), list(_owners(passed))
        now_private = {owner.place for owner in owners}
        self._values = values
        self._began = _OwnerIndex(beginning.owners, now_private)
        self._stored = _OwnerIndex(list(_owners(snapshot.root)), now_private)
        self._replaces = {node.number: node.replaces for node in private_nodes(snapshot.root)}
        self._began_unset = {owner.number for owner in beginning.owners if not owner.is_set}
        self._fields = {at: (holder, name) for at, holder, name in _named_fields(passed, objects)}
        self._defaults = {
            at
            for at, (holder, name) in self._fields.items()
            if is_same(getattr(holder, name), default_of(type(holder), name))
        }
        self._passed_holders = dict(_holders(passed))
        self._stored_holders = dict(_holders(snapshot.root))
        self._successors = {
            (self._replaces[owner.number], owner.place): owner.number
            for owner in self._stored.owners
        }
        stored, given = _facts(snapshot.root, ""), _facts(passed, "")
        stored_nodes, given_nodes = dict(_children(snapshot.root)), dict(_children(passed))
        blanks = [None, *map(digest, BLANKS)]
        # The context's own identifiers that the run changed, and that the caller passed otherwise.
        self._stale = {
            key
            for key in (stored.keys() | beginning.facts.keys()) - now_private
            if stored.get(key) not in (beginning.facts.get(key), given.get(key))
            and names_another(
                given_nodes.get(key),
                stored_nodes.get(key),
                key.strip(".[]'"),
                blanks=beginning.facts.get(key) not in (given.get(key), *blanks),
            )
        }
        self._groups: dict[_OwnerReading, list[int]] = defaultdict(list)
        for owner in owners:
            if owner.place in self._began.places or owner.place in self._stored.places:
                self._groups[self._read(owner)].append(owner.number)

    def _read(self, passed: s.Owner) -> _OwnerReading:
        reading = _OwnerReading(self._began.find(passed), self._stored.find(passed))
        if reading.began or reading.stored or _ANY_POSITION in passed.place:
            return reading
        # An object in a named field may mix first values, stored values and defaults.
        began, stored = (
            [owner for owner in index.owners if owner.place == passed.place]
            for index in (self._began, self._stored)
        )
        known = began + stored
        agreed, differing = set[str](), set[str]()
        for key, fact in passed.facts.items():
            facts = [owner.facts[key] for owner in known if key in owner.facts]
            if facts and key not in self._defaults:
                (agreed if fact in facts else differing).add(key)
        is_named = any(key in self._fields for key in agreed)
        for key in differing:
            if key not in self._fields or not _is_generated(*self._fields[key], is_named):
                return reading
        return _OwnerReading(tuple(o.number for o in began), tuple(o.number for o in stored), False)

    def _is_all(self, index: _OwnerIndex, side: int) -> bool:
        """Whether the caller passed just the owners in `index`."""
        sizes = [(len(group), reading[:2][side]) for reading, group in self._groups.items()]
        total = sum(size for size, _ in sizes)
        return total == len(index.owners) and all(size == len(found) for size, found in sizes)

    def match(self) -> dict[int, int]:
        """For each stored number whose value is certain, the number of the value passed."""
        as_began, as_stored = self._is_all(self._began, 0), self._is_all(self._stored, 1)
        only_began, only_stored = as_began and not as_stored, as_stored and not as_began
        offers: dict[int, list[int]] = defaultdict(list)
        for reading, group in self._groups.items():
            numbers = self._meaning(reading, only_began, only_stored)
            # Owners that look alike stay in the caller's order, if nothing turns on which is which.
            in_order = numbers == reading.stored and (
                only_stored or not reading.began or self._are_unmoved(numbers)
            )
            if len(numbers) == len(group) == 1 and not reading.stored:
                numbers = (self._renewed(numbers[0], group[0]),)
            if len(numbers) == len(group) and (in_order or self._agree(group)):
                for number, passed in zip(numbers, group, strict=True):
                    if number in self._began.of_number or self._may_be_new(reading):
                        offers[number].append(passed)
        return {number: group[0] for number, group in offers.items() if self._agree(group)}

    def _meaning(self, reading: _OwnerReading, only_began: bool, only_stored: bool) -> Numbers:
        began, stored, _ = reading
        if only_stored or not began or began == stored:
            return stored
        if self._was_replaced(reading) and (not only_began or began[0] in self._began_unset):
            return stored
        return began if only_began or not stored else ()

    def _was_replaced(self, reading: _OwnerReading) -> bool:
        """Whether a tool gave the same field of the same object a new value, as a login does."""
        if len(reading.began) != 1 or len(reading.stored) != 1:
            return False
        old, new = reading.began[0], reading.stored[0]
        return self._replaces[new] == old and old not in self._stored.of_number

    def _renewed(self, old: int, passed: int) -> int:
        """The value that a tool put in the place of `old`, if the holder's identifiers are kept."""
        new = self._successors.get((old, self._began.of_number[old][0][0]))
        if new is None or old in self._stored.of_number:
            return old
        around = zip(self._passed_holders[passed], self._stored_holders[new], strict=False)
        return old if any(names_another(*pair) for pair in around) else new

    def is_from_beginning(self, number: int) -> bool:
        """Whether the run began with this value, or with one in its place."""
        return any(each in self._began.of_number for each in (number, self._replaces[number]))

    def _may_be_new(self, reading: _OwnerReading) -> bool:
        """Whether the value passed can stand for one that a tool set.

        The tool may have changed the user too, and then a context of before holds the old user's.
        """
        if not reading.began:
            return True
        if self._began_unset.issuperset(reading.began):
            return self._stale <= self._defaults
        return reading.is_exact and not self._stale

    def _are_unmoved(self, numbers: Numbers) -> bool:
        return all(self._began.of_number.get(n) == self._stored.of_number[n] for n in numbers)

    def _agree(self, group: list[int]) -> bool:
        return all(is_same(self._values[group[0]], self._values[each]) for each in group)

    def lacks(self, number: int) -> bool:
        """Whether nothing is set where the stored value `number` belongs."""
        readings = self._groups.items()
        group = [each for reading, group in readings if number in reading.stored for each in group]
        return bool(group) and not any(is_set(self._values[each]) for each in group)
