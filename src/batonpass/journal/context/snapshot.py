"""The stored form of a durable run's context: a tree of typed nodes, with no private value."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

from msgspec import Struct

from batonpass.base.errors import UserError
from batonpass.journal.json_values import unsavable


class Quote(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Where a public text held a private value."""

    field: str
    number: int | None = None
    """The `PrivateNode` that holds the value. None if it is from the context of an outer run."""
    nth: int = 0
    """Which of the texts in that value, in sorted order."""
    spelling: int | None = 0
    """Which of that text's spellings, in sorted order. None if only a piece of it was quoted."""


class _Tagged(Struct, forbid_unknown_fields=True, omit_defaults=True, tag_field="is"):
    pass


class TextNode(_Tagged, tag="text"):
    """A text that cannot be stored whole. A number is a lone surrogate, which UTF-8 lacks."""

    parts: list[str | int | Quote]


class ScalarNode(_Tagged, tag="scalar"):
    """A date, an enum's member or the like, by its JSON form."""

    cls: str
    value: Node
    zone: str = ""


class ListNode(_Tagged, tag="list"):
    members: list[Node]
    cls: str = "list"
    maxlen: int | None = None
    shared: int = 0
    """Nodes with the same number here, other than 0, are one object."""


class DictNode(_Tagged, tag="dict"):
    pairs: list[tuple[Node, Node]]
    cls: str = "dict"
    factory: str = ""
    shared: int = 0


class ObjectNode(_Tagged, tag="object"):
    cls: str
    fields: dict[str, Node]
    attributes: dict[str, Node] = {}
    """What the object holds outside its fields."""
    unset: list[str] = []
    """The fields of a pydantic model that were never set."""
    is_tuple: bool = False
    shared: int = 0


class PrivateNode(_Tagged, tag="private"):
    """A value that the caller supplies. It keeps its number wherever a tool moves or copies it."""

    number: int
    replaces: int | None = None
    """The number that the same field of the same object had first."""
    is_set: bool = True
    empty: str | None = None
    """The value, if it is not set."""


class UnsavedNode(_Tagged, tag="unsaved"):
    path: str
    fault: str


Node: TypeAlias = (
    bool
    | int
    | float
    | str
    | TextNode
    | ScalarNode
    | ListNode
    | DictNode
    | ObjectNode
    | PrivateNode
    | UnsavedNode
    | None
)


class Owner(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Whose a private value is, told by public values alone."""

    number: int
    place: str
    """Its path, without positions in lists."""
    facts: dict[str, str] = {}
    """Digests of the public values of the objects around it, the context itself apart."""
    is_set: bool = True


class Beginning(Struct, forbid_unknown_fields=True, omit_defaults=True):
    """Enough of the context that the run began with to know it again."""

    owners: list[Owner] = []
    facts: dict[str, str] = {}
    """Digests of the context's own public fields."""


class Version1Context(Struct, forbid_unknown_fields=True):
    values: Any
    private: list[str]


class ContextSnapshot(Struct, forbid_unknown_fields=True, omit_defaults=True):
    root: Node = None
    beginning: Beginning | None = None
    unsaved: list[UnsavedNode] = []
    salt: str = ""
    quotes_hash: str = ""
    """Tells whether the private values that `root` quotes are still the same."""
    checksum: int = 0
    """Lets `==` see a change from 1 to True or 1.0."""
    version_1: Version1Context | None = None

    @property
    def values(self) -> Any:
        """The context as plain JSON, for people to read."""
        return self.version_1.values if self.version_1 else plain(self.root)

    def require_whole(self) -> None:
        if self.unsaved:
            raise unsavable(self.unsaved[0].path, self.unsaved[0].fault)


def from_version_1(values: Any, private_paths: Iterable[str]) -> ContextSnapshot:
    return ContextSnapshot(version_1=Version1Context(values, list(private_paths)))


def plain(node: Node) -> Any:
    match node:
        case TextNode():
            return "".join(map(_shown, node.parts))
        case ScalarNode():
            return plain(node.value)
        case ListNode():
            return list(map(plain, node.members))
        case DictNode():
            return _plain_dict((str(plain(key)), member) for key, member in node.pairs)
        case ObjectNode(is_tuple=True):
            return list(map(plain, node.fields.values()))
        case ObjectNode():
            return _plain_dict(node.fields.items())
        case PrivateNode() | UnsavedNode():
            return None
    return node


def _plain_dict(pairs: Iterable[tuple[str, Node]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, member in pairs:
        if not isinstance(member, PrivateNode | UnsavedNode):
            found[f"{key} ({len(found)})" if key in found else key] = plain(member)
    return found


def _shown(part: str | int | Quote) -> str:
    if isinstance(part, Quote):
        return f"[private: {part.field}]"
    return part if isinstance(part, str) else "\ufffd"


def unrestorable(path: str, reason: str) -> UserError:
    what = f"saved context field {path!r}" if path else "saved context"
    return UserError(f"The {what} cannot be restored: {reason}")


def not_passed(path: str) -> UserError:
    return UserError(
        f"The private context field {path!r} is not saved with a run. To go on, pass a context "
        "in which it is set."
    )


def owner_unknown(path: str) -> UserError:
    return UserError(
        f"The private context field {path!r} is not saved with a run, and no value in this "
        "context is certain to be the right one. Pass a context that has the stored public "
        "values, which store.get(run_id).context shows, and each private value beside its own. "
        "Objects that hold private values must differ in a public field, such as an id."
    )
