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
from typing import Any, NamedTuple

from batonpass.journal.context import snapshot as s
from batonpass.journal.context.class_names import default_of, is_same, short_name
from batonpass.journal.json_values import is_set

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


def _at_default(node: s.Node, objects: Mapping[int, Any], place: str = "") -> Iterator[str]:
    """The places of the fields that the caller left at their defaults, lists' members apart."""
    for step, child in _children(node):
        if isinstance(node, s.ObjectNode):
            holder, name = objects[id(node)], step[1:]
            if name in node.fields and is_same(
                getattr(holder, name), default_of(type(holder), name)
            ):
                yield place + step
        if step != _ANY_POSITION and _holds_private(child):
            yield from _at_default(child, objects, place + step)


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
        self._defaults = set(_at_default(passed, objects))
        stored, given = _facts(snapshot.root, ""), _facts(passed, "")
        # The context's own fields that the run changed, and that the caller passed otherwise.
        self._stale = {
            key
            for key in (stored.keys() | beginning.facts.keys()) - now_private
            if stored.get(key) not in (beginning.facts.get(key), given.get(key))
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
        for key, fact in passed.facts.items():
            facts = [owner.facts[key] for owner in known if key in owner.facts]
            if facts and fact not in facts and key not in self._defaults:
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
