"""Reads what an object holds without running its code, which might query a database.

So nothing here uses `getattr` or `isinstance` on a context's value: a lazy proxy answers both.
"""

from __future__ import annotations

import array
import dataclasses
import sys
import types
import weakref
from collections import ChainMap, deque
from collections.abc import Callable, Iterable, Mapping, Sequence, Set, ValuesView
from functools import lru_cache
from typing import Any

from batonpass.agent.private_marks import (
    ClassMarks,
    Expected,
    expected_in,
    is_secret_type,
    is_value_type,
    marks_of,
    package_of,
)

SCALAR_TYPES = frozenset({str, bytes, int, float, bool, type(None)})

# Their objects lead to the whole process, or hold only numbers, and never hold a context's data.
_RUNTIME_PACKAGES = frozenset(
    {"builtins", "asyncio", "_asyncio", "uvloop", "anyio", "trio", "concurrent", "threading"}
    | {"_thread", "multiprocessing", "subprocess", "selectors", "socket", "_socket", "ssl", "_ssl"}
    | {"io", "_io", "logging", "loguru", "structlog", "opentelemetry", "re", "typing", "weakref"}
    | {"unittest", "_abc", "array", "numpy", "pandas", "polars", "pyarrow", "torch"}
)
_CLIENT_PACKAGES = frozenset(
    {"sqlite3", "aiosqlite", "sqlalchemy", "django", "asyncpg", "psycopg", "psycopg2", "pymysql"}
    | {"psycopg_pool", "pymongo", "motor", "redis", "elasticsearch", "http", "httpx", "httpx2"}
    | {"httpcore", "httpcore2", "aiohttp", "requests", "urllib3", "grpc", "boto3", "botocore"}
    | {"openai", "anthropic", "mcp", "batonpass"}
)
_CLIENT_METHODS = frozenset(
    {"close", "aclose", "__enter__", "__aenter__", "connect", "execute", "query", "fetch"}
    | {"request", "send", "get", "post"}
)
_BUILT_IN_COLLECTIONS = (list, tuple, set, frozenset, deque)
_SAFE_MAPPINGS = (types.MappingProxyType, weakref.WeakValueDictionary, weakref.WeakKeyDictionary)
_STORAGE = (types.MemberDescriptorType, types.GetSetDescriptorType)
_PYDANTIC_DICTS = ("__pydantic_extra__", "__pydantic_private__")


@dataclasses.dataclass(slots=True)
class ObjectLayout:
    """How the instances of one class keep their values."""

    marks: ClassMarks
    expected: dict[str, Expected]
    is_value: bool
    is_secret: bool
    is_record: bool = False
    """A dataclass, a pydantic model or the like: data, and not a service."""
    is_runtime: bool = False
    """A class, module, function, lock, logger, socket, event loop or array."""
    is_library_client: bool = False
    """Part of a well-known database, HTTP or model client."""
    is_client: bool = False
    """It has a method such as `close` or `execute`."""
    is_installed: bool = False
    is_mapping: bool = False
    is_collection: bool = False
    members: Callable[[Any], Iterable[Any]] | None = None
    """Gives a mapping's items or a collection's members; None if that would run its own code."""
    instance_dict: Any = None
    slots: tuple[tuple[str, Any], ...] = ()
    tuple_fields: tuple[str, ...] = ()
    class_attributes: tuple[tuple[str, type], ...] = ()

    def attributes(self, value: Any) -> dict[str, Any]:
        """A copy of what `value` stores, since a tool's thread may be changing it."""
        stored = dict.copy(self.instance_dict.__get__(value)) if self.instance_dict else {}
        for name, slot in self.slots:
            try:
                member = slot.__get__(value)
            except AttributeError:  # never set
                continue
            if name not in _PYDANTIC_DICTS:
                stored[name] = member
            elif member:
                stored.update(member)
        if self.tuple_fields:
            stored.update(zip(self.tuple_fields, tuple.__iter__(value), strict=False))
        for name, owner in self.class_attributes:
            stored.setdefault(name, vars(owner).get(name))
        return stored


def layout_for(value: object) -> ObjectLayout:
    cls: type = type(value)
    return layout_of(cls)


@lru_cache(maxsize=1024)
def layout_of(cls: type) -> ObjectLayout:
    marks, package = marks_of(cls), package_of(cls)
    is_marked = bool(marks.private or marks.parameters)
    is_value = is_value_type(cls) and not is_marked
    layout = ObjectLayout(marks, expected_in(cls), is_value, is_secret_type(cls))
    if is_value or layout.is_secret:
        return layout
    names = {name for base in cls.__mro__ for name in vars(base)}
    layout.is_record = issubclass(cls, types.SimpleNamespace) or not names.isdisjoint(
        ("__dataclass_fields__", "__pydantic_fields__", "__attrs_attrs__", "__struct_fields__")
    )
    if issubclass(cls, tuple) and "_fields" in names:
        layout.tuple_fields, layout.is_record = tuple(getattr(cls, "_fields", ())), True
    elif not issubclass(cls, array.array):
        layout.is_mapping = issubclass(cls, Mapping)
        layout.is_collection = layout.is_mapping or issubclass(cls, Sequence | Set | ValuesView)
    if not (is_marked or layout.is_record or layout.is_collection):
        # A class made by `type()` or `exec` may claim to be from builtins.
        is_ours = package == "builtins" and "__module__" in vars(cls)
        holds_data = cls.__module__ == "asyncio.queues" or issubclass(cls, BaseException)
        layout.is_runtime = issubclass(cls, type | types.ModuleType) or (
            package in _RUNTIME_PACKAGES and not (is_ours or holds_data)
        )
        layout.is_library_client = package in _CLIENT_PACKAGES
    layout.is_client = not (layout.is_collection or names.isdisjoint(_CLIENT_METHODS))
    file = str(getattr(sys.modules.get(cls.__module__), "__file__", ""))
    layout.is_installed = "-packages" in file or package in sys.stdlib_module_names
    if not layout.is_runtime:
        _find_storage(cls, layout)
    if layout.is_collection:
        layout.members = _member_reader(cls, layout)
    return layout


def _find_storage(cls: type, layout: ObjectLayout) -> None:
    slots: dict[str, Any] = {}
    shared: dict[str, type] = {}
    for base in reversed(cls.__mro__):
        is_library = package_of(base) in _RUNTIME_PACKAGES | _CLIENT_PACKAGES | {"pydantic"}
        for name, member in vars(base).items():
            kind = type(member)
            if name == "__dict__":
                layout.instance_dict = member if kind in _STORAGE else layout.instance_dict
            elif name.startswith("__") and name not in _PYDANTIC_DICTS:
                continue
            elif kind is types.MemberDescriptorType:
                slots[name] = member
            elif is_library or hasattr(kind, "__get__") or issubclass(kind, type):
                shared.pop(name, None)
            elif name in layout.marks.hints or not name.startswith(("_", "model_")):
                shared[name] = base
    if issubclass(cls, BaseException):
        slots["args"] = vars(BaseException)["args"]
    layout.slots = tuple(slots.items())
    # An instance of a dataclass has its own value for each field.
    own = getattr(cls, "__dataclass_fields__", {}) if "__init__" in vars(cls) else {}
    layout.class_attributes = tuple(
        (name, base) for name, base in shared.items() if not (name in own and own[name].init)
    )


def _member_reader(cls: type, layout: ObjectLayout) -> Callable[[Any], Iterable[Any]] | None:
    if issubclass(cls, dict):
        return dict.items
    for base in _BUILT_IN_COLLECTIONS:
        if issubclass(cls, base):
            return base.__iter__
    if issubclass(cls, ChainMap):
        return _chained_items
    has_storage = layout.instance_dict or layout.slots
    if issubclass(cls, (*_SAFE_MAPPINGS, weakref.WeakSet)) or not has_storage:
        return public_members
    return None


def _chained_items(chain: ChainMap[Any, Any]) -> Iterable[Any]:
    """Shadowed items too, since the chain's repr shows them."""
    return (item for each in chain.maps for item in list(each.items()))


def public_members(collection: Any) -> Iterable[Any]:
    """Its items or members as the collection itself gives them, which may load them."""
    members: Iterable[Any] = collection
    return collection.items() if issubclass(type(collection), Mapping) else members
