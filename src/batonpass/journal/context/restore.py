"""Builds a stored context again, in the caller's own objects where it can."""

from __future__ import annotations

from collections import UserDict, defaultdict, deque
from collections.abc import Iterator, Mapping, MutableMapping
from functools import cached_property
from types import MappingProxyType
from typing import Any

from batonpass.agent.private import declared_fields, join
from batonpass.base.errors import UserError
from batonpass.base.log import logger
from batonpass.journal.context import snapshot as s
from batonpass.journal.context.class_names import (
    NO_DEFAULT,
    classes_in,
    default_of,
    find_class,
    is_same,
    scalar_from_json,
    short_name,
)
from batonpass.journal.context.owners import OwnerMatcher
from batonpass.journal.context.quotes import Quoter
from batonpass.journal.context.walk import ContextWalk, PrivateTracker, attributes_of
from batonpass.journal.json_values import SEQUENCES, field_values, is_private, is_set

_ABSENT: Any = object()


class ContextEdits:
    """Changes to the caller's objects. If the block raises, they are all taken back."""

    def __init__(self) -> None:
        self._attributes: list[tuple[Any, str, Any]] = []
        self._contents: list[tuple[Any, list[Any]]] = []

    def __enter__(self) -> ContextEdits:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            # Attributes first, since sets and dicts hash their members by them.
            for holder, name, value in reversed(self._attributes):
                _put(holder, name, value)
            for container, members in reversed(self._contents):
                _fill(container, members)

    def put(self, holder: Any, name: str, value: Any) -> None:
        if (old := getattr(holder, name, _ABSENT)) is not value:
            self._attributes.append((holder, name, old))
            _put(holder, name, value)

    def fill(self, container: Any, members: list[Any]) -> None:
        old = list(container.items() if isinstance(container, Mapping) else container)
        self._contents.append((container, old))
        _fill(container, members)


def _put(holder: Any, name: str, value: Any) -> None:
    """Sets or removes an attribute, without validators and also where the class is frozen."""
    cls, table = type(holder), None
    if name in getattr(cls, "__private_attributes__", ()):
        table = holder.__pydantic_private__
    elif not name.startswith("_") and name not in getattr(cls, "__pydantic_fields__", [name]):
        table = getattr(holder, "__pydantic_extra__", None)
    if table is None and value is _ABSENT:
        object.__delattr__(holder, name)
    elif table is None:
        object.__setattr__(holder, name, value)
    elif value is _ABSENT:
        del table[name]
    else:
        table[name] = value


def _fill(container: Any, members: list[Any]) -> None:
    if isinstance(container, MutableMapping):
        kept = dict(members)
        # Not by `clear` if it can be helped: the mapping may be in use elsewhere.
        if list(container) != list(kept):
            container.clear()
        for key, member in kept.items():
            container[key] = member
    else:
        container.clear()
        (container.update if isinstance(container, set) else container.extend)(members)


def _blank(cls: Any) -> Any:
    """An instance with no fields. `__init__` and validators have already run on the stored ones."""
    blank = object.__new__(cls)
    if hasattr(cls, "model_config"):
        extra: Any = {} if cls.model_config.get("extra") == "allow" else None
        object.__setattr__(blank, "__pydantic_extra__", extra)
        object.__setattr__(
            blank, "__pydantic_private__", {} if cls.__private_attributes__ else None
        )
        object.__setattr__(blank, "__pydantic_fields_set__", set())
    return blank


def _is_frozen(cls: type) -> bool:
    frozen = getattr(getattr(cls, "__dataclass_params__", None), "frozen", False)
    return bool(frozen or getattr(cls, "model_config", {}).get("frozen"))


def _quotes_in(node: s.Node) -> Iterator[s.Quote]:
    inner: list[s.Node] = []
    match node:
        case s.TextNode():
            yield from (part for part in node.parts if isinstance(part, s.Quote))
        case s.ScalarNode():
            inner = [node.value]
        case s.ListNode():
            inner = node.members
        case s.DictNode():
            inner = [each for pair in node.pairs for each in pair]
        case s.ObjectNode():
            inner = [*node.fields.values(), *node.attributes.values()]
    for each in inner:
        yield from _quotes_in(each)


def _unmade(cls: Any, name: str, base: Any) -> Any:
    """What an attribute holds until a tool makes it, or `NO_DEFAULT` if that is not known."""
    if base is not None:
        value = getattr(base, name, _ABSENT)
        return NO_DEFAULT if value is not _ABSENT and is_set(value) else value
    # What runs after `__init__` may have made the attribute, and it does not run again.
    hook = getattr(cls, "__post_init__", None) or getattr(cls, "model_post_init", None)
    if hook and not hook.__module__.startswith("pydantic."):
        return NO_DEFAULT
    if declared := getattr(cls, "__private_attributes__", {}).get(name):
        return None if declared.default is None and not declared.default_factory else NO_DEFAULT
    return _ABSENT


class ContextRestorer:
    def __init__(self, context: Any, snapshot: s.ContextSnapshot, quoter: Quoter) -> None:
        self._context, self._snapshot, self._quoter = context, snapshot, quoter
        passed = PrivateTracker()
        walk = ContextWalk.over(context, quoter, passed)
        self._passed_nodes = {key: node for key, (_, node) in walk.seen.items()}
        self._classes = list({type(value) for value, _ in walk.seen.values()})
        objects = {id(node): value for value, node in walk.seen.values()}
        self._matcher = OwnerMatcher(snapshot, walk.root, passed.values, objects)
        matches = self._matcher.match().items()
        self.private = {number: passed.values[match] for number, match in matches}
        self._holders = {number: passed.holders[match] for number, match in matches}
        likely = {text for _, text in walk.quotes}
        quoter.locate(_quotes_in(snapshot.root), self.private, snapshot.quotes_hash, likely)
        self._edits = ContextEdits()
        self._shared: dict[int, Any] = {}
        self._taken = {id(context)}
        self._quoted: dict[str, tuple[str, s.Quote]] = {}
        self.placed: list[tuple[s.PrivateNode, Any, Any, Any]] = []
        """Each private node with its holder, its name there and its value."""

    def restore(self) -> Any:
        with self._edits:
            restored = self._build(self._snapshot.root, self._context, None, "")
            if self._quoted and self._quoter.hash(self._quoted) != self._snapshot.quotes_hash:
                raise _misquoted(list(self._quoted.values()))
            return restored

    def _build(self, node: s.Node, current: Any, hint: Any, path: str) -> Any:
        """`current` is what the caller has in this place, and `hint` the type of the field."""
        match node:
            case s.TextNode():
                return "".join(self._part(part, path) for part in node.parts)
            case s.PrivateNode():
                return self._private(node, path)
            case s.UnsavedNode():
                raise s.unrestorable(
                    path,
                    f"it {node.fault}, and was not saved. To go on, declare the field Private[...] "
                    "and pass a context that has its value.",
                )
            case s.ScalarNode() | s.ListNode() | s.DictNode() | s.ObjectNode():
                number = getattr(node, "shared", 0)
                if not number or number not in self._shared:
                    self._shared[number] = self._instance(node, current, hint, path)
                return self._shared[number]
        return node

    def _part(self, part: str | int | s.Quote, path: str) -> str:
        if not isinstance(part, s.Quote):
            return part if isinstance(part, str) else chr(part)
        try:
            text, spelling = self._quoter.resolve(part, self.private)
        except LookupError:
            raise _misquoted([(path, part)]) from None
        self._quoted.setdefault(text, (path, part))
        return spelling

    def _private(self, node: s.PrivateNode, path: str) -> Any:
        value = self.private.get(node.number, _ABSENT)
        if not node.is_set:
            return node.empty if value is _ABSENT or node.replaces is not None else value
        if value is _ABSENT and not self._matcher.lacks(node.number):
            raise s.owner_unknown(path)
        if value is _ABSENT or not is_set(value):
            raise s.not_passed(path)
        return value

    def _instance(self, node: Any, current: Any, hint: Any, path: str) -> Any:
        cls = find_class(node.cls, [*classes_in(hint), type(current), *self._classes])
        if not path and isinstance(node, s.ObjectNode) and field_values(current) is not None:
            cls = type(current)  # the context's own class may have been renamed
        if cls is None:
            reason = f"its class {short_name(node.cls)} is not loaded. Import it, or add it back."
            raise s.unrestorable(path, reason)
        try:
            if isinstance(node, s.ScalarNode):
                return scalar_from_json(cls, self._build(node.value, None, None, path), node.zone)
            if isinstance(node, s.ObjectNode):
                return self._object(node, cls, current, path)
            if not self._take(current, cls, path):
                current = None
            if isinstance(node, s.ListNode):
                return self._list(node, cls, current, hint, path)
            return self._dict(node, cls, current, hint, path)
        except UserError:
            raise
        except Exception as error:  # its text could quote a private value
            raise s.unrestorable(
                path,
                f"making a {cls.__name__} of it raised {type(error).__name__}. Pass a context "
                "whose types match those the run was begun with.",
            ) from None

    def _take(self, current: Any, cls: type, path: str) -> bool:
        """Whether the caller's object may be filled. Each is used once."""
        is_free = type(current) is cls and (not path or id(current) not in self._taken)
        if is_free:
            self._taken.add(id(current))
        return is_free

    def _list(self, node: s.ListNode, cls: Any, current: Any, hint: Any, path: str) -> Any:
        alike = defaultdict(list)
        for member in current or ():
            if id(member) in self._passed_nodes:
                alike[repr(s.plain(self._passed_nodes[id(member)]))].append(member)
        members = []
        for at, member in enumerate(node.members):
            same = alike.get(repr(s.plain(member)), ()) if alike else ()
            members.append(
                self._build(member, same[0] if len(same) == 1 else None, hint, join(path, at))
            )
        base: Any = next(each for each in SEQUENCES if issubclass(cls, each))
        if base in (tuple, frozenset):
            current = base.__new__(cls, members)
        else:
            if current is None or getattr(current, "maxlen", None) != node.maxlen:
                current = base.__new__(cls)
                if base is deque:
                    deque.__init__(current, (), node.maxlen)
            self._edits.fill(current, members)
        self._note(current, zip(range(len(members)), node.members, members, strict=True))
        return current

    def _dict(self, node: s.DictNode, cls: Any, current: Any, hint: Any, path: str) -> Any:
        pairs = []
        for stored_key, member in node.pairs:
            inner = join(path, s.plain(stored_key))
            key = self._build(stored_key, None, hint, inner)
            counterpart = (current or {}).get(key)
            if counterpart is None and isinstance(member, s.DictNode) and member.factory:
                # In nested defaultdicts, the outer one's factory knows the inner one's.
                make = getattr(current, "default_factory", None)
                counterpart = make() if make else None
            pairs.append((key, self._build(member, counterpart, hint, inner)))
        if isinstance(current, MutableMapping):
            self._edits.fill(current, pairs)
        elif cls is MappingProxyType:
            current = MappingProxyType(dict(pairs))
        elif issubclass(cls, dict | UserDict):
            current = cls.__new__(cls) if issubclass(cls, dict) else cls()
            _fill(current, pairs)
            if node.factory:
                current.default_factory = self._factory(node.factory, hint, path)
        elif current is None or dict(current) != dict(pairs):
            raise TypeError("a mapping that cannot be filled")
        for (stored_key, member), (key, value) in zip(node.pairs, pairs, strict=True):
            self._note(current, [((key,), stored_key, key), (key, member, value)])
        return current

    def _factory(self, name: str, hint: Any, path: str) -> type | None:
        if name != "function" and (cls := find_class(name, list(classes_in(hint)))):
            return cls
        logger.warning(
            "The saved context field %r is restored without its default_factory, so a missing key "
            "raises KeyError. Use a class as the factory, or pass a defaultdict in that place.",
            path,
        )
        return None

    def _object(self, node: s.ObjectNode, cls: Any, current: Any, path: str) -> Any:
        base = self._base(node, cls, current, path)
        target = _blank(cls) if base is None and not node.is_tuple else base
        values = self._members(node, cls, base, path)
        if node.is_tuple:
            target = tuple.__new__(cls, [values[name] for name in cls._fields])
        else:
            held = field_values(target) or {}
            held |= attributes_of(target, held)
            is_changed = not all(is_same(held.get(name), each) for name, each in values.items())
            if path and is_changed and _is_frozen(cls):  # it may be a constant, used elsewhere
                target, held, values = _blank(cls), {}, held | values
            self._assign(node, target, dict.fromkeys(held.keys() - values, _ABSENT) | values)
        members = (node.fields | node.attributes).items()
        self._note(target, [(name, member, values.get(name)) for name, member in members])
        return target

    def _base(self, node: s.ObjectNode, cls: type, current: Any, path: str) -> Any:
        """The caller's object that `node` stands for: the one that brought its private values."""
        members = (node.fields | node.attributes).items()
        numbers = {name: each.number for name, each in members if isinstance(each, s.PrivateNode)}
        if path and numbers:
            holders = (self._holders[n] for n in numbers.values() if n in self._holders)
            is_all_lazy = all(self._is_lazy(node, cls, name) for name in numbers)
            current = next(holders, current if is_all_lazy else None)
        return current if self._take(current, cls, path) else None

    def _is_lazy(self, node: s.ObjectNode, cls: type, name: str) -> bool:
        """Whether `name` is an unmarked attribute in which a tool put a client or the like."""
        member = node.attributes.get(name)
        return (
            isinstance(member, s.PrivateNode)
            and not is_private(cls, name)
            and not self._matcher.is_from_beginning(member.number)
        )

    def _members(self, node: s.ObjectNode, cls: Any, base: Any, path: str) -> dict[str, Any]:
        """The stored values, and the caller's or the defaults for fields that are not stored."""
        declared = declared_fields(cls) or {}
        names = list(cls._fields if node.is_tuple else declared)
        takes_extras = getattr(cls, "model_config", {}).get("extra") == "allow"
        if declared_fields(cls) is None and not node.is_tuple:
            raise TypeError("not a class with fields")
        values = {}
        for name, member in (node.fields | node.attributes).items():
            inner = join(path, name)
            if name in node.fields and name not in names and not takes_extras:
                raise UserError(
                    f"The saved context has a field {inner!r} that {cls.__name__} lacks. "
                    "Add it back to go on with this run."
                )
            is_missing = isinstance(member, s.PrivateNode) and member.number not in self.private
            is_lazy = is_missing and self._is_lazy(node, cls, name)
            if is_lazy and (unmade := _unmade(cls, name, base)) is not NO_DEFAULT:
                if unmade is not _ABSENT:
                    values[name] = unmade
            elif isinstance(member, s.PrivateNode) or not is_private(cls, name):
                hint = declared[name].hint if name in declared else None
                values[name] = self._build(member, getattr(base, name, None), hint, inner)
            elif base is None:  # it has been declared private since, so only the caller has it
                raise s.owner_unknown(inner)
        for name in names:
            if name not in values:
                values[name] = (
                    default_of(cls, name) if base is None else getattr(base, name, NO_DEFAULT)
                )
                if values[name] is NO_DEFAULT:
                    del values[name]
                    _require_optional(cls, name, join(path, name))
        return values

    def _assign(self, node: s.ObjectNode, target: Any, values: dict[str, Any]) -> None:
        for name, value in values.items():
            # Attributes that the stored object lacked are the caller's own, but extras are data.
            if value is not _ABSENT or name in (getattr(target, "__pydantic_extra__", None) or ()):
                self._edits.put(target, name, value)
        for name in list(getattr(target, "__dict__", ())):
            if isinstance(getattr(type(target), name, None), cached_property):
                self._edits.put(target, name, _ABSENT)
        if hasattr(target, "__pydantic_fields_set__"):
            self._edits.fill(target.__pydantic_fields_set__, [*node.fields.keys() - node.unset])

    def _note(self, holder: Any, members: Any) -> None:
        for name, node, value in members:
            if isinstance(node, s.PrivateNode):
                self.placed.append((node, holder, name, value))


def _require_optional(cls: type, name: str, path: str) -> None:
    """Only a field that `__init__` does not take may be left without a value."""
    field = getattr(cls, "__dataclass_fields__", {}).get(name)
    if field.init if field else hasattr(cls, "model_config") or issubclass(cls, tuple):
        raise s.unrestorable(path, "it has no stored value. Give the field a default.")


def _misquoted(quotes: list[tuple[str, s.Quote]]) -> UserError:
    fields = ", ".join(sorted({repr(quote.field) for _, quote in quotes}))
    return s.unrestorable(
        ", ".join(dict.fromkeys(path for path, _ in quotes)),
        f"it quotes the private {fields}, which is not stored. Pass a context with the same "
        "private values as when it was written.",
    )
