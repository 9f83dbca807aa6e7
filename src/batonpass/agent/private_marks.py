"""`Private`, and what a class's annotations say about where it is."""

from __future__ import annotations

import dataclasses
import datetime
import enum
import inspect
import numbers
import re
import sys
import types
import typing
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, TypeVar, get_args, get_origin

T = TypeVar("T")


class _PrivateMark:
    def __repr__(self) -> str:
        return "Private"


_MARK = _PrivateMark()

Private: TypeAlias = Annotated[T, _MARK]
"""Marks a context field, as in `token: Private[str]`, whose value must never reach a model."""

_VALUE_TYPES = (
    *(str, bytes, bytearray, memoryview, range, type(None), numbers.Number, enum.Enum),
    *(datetime.date, datetime.time, datetime.timedelta),
)
# By name, so that none of them is imported for this.
_VALUE_CLASSES = frozenset(
    {"UUID", "PurePath", "_IPAddressBase", "UserString", "URL", "Url", "_BaseUrl", "ObjectId"}
)
_VALUE_PACKAGES = frozenset(
    {"uuid", "pathlib", "ipaddress", "collections", "yarl", "httpx", "httpx2", "bson"}
    | {"pydantic", "pydantic_core"}
)
_WRAPPERS = frozenset({"Union", "ClassVar", "Final", "Required", "NotRequired", "ReadOnly"})
_DEEPEST_HINT = 12  # an alias may refer to itself


class Field(NamedTuple):
    hint: Any
    private: bool


class Expected(NamedTuple):
    """What a declared type says about the values inside one of that type."""

    holds_private: bool | None = None
    """None if only the value can tell."""
    typed_dicts: tuple[tuple[int, type], ...] = ()
    """Each TypedDict, after the number of containers around it. Its instances are plain dicts."""

    def of_members(self) -> Expected:
        if not self.typed_dicts:
            return self
        inner = tuple((depth - 1, cls) for depth, cls in self.typed_dicts if depth)
        return Expected(self.holds_private, inner)


UNKNOWN = Expected()


@dataclasses.dataclass(slots=True)
class ClassMarks:
    hints: dict[str, Any] = dataclasses.field(default_factory=dict)
    private: dict[str, bool] = dataclasses.field(default_factory=dict)
    """The marked attributes, and for each whether the mark is on a mapping's keys."""
    parameters: list[str] = dataclasses.field(default_factory=list)
    """The marked parameters of `__init__` that are not also annotated attributes."""
    unresolved: set[str] = dataclasses.field(default_factory=set)
    """Attributes whose annotation names nothing that exists at run time."""
    parts: dict[str, list[tuple[int, Any]]] = dataclasses.field(default_factory=dict)


def package_of(cls: type) -> str:
    return str(getattr(cls, "__module__", "")).partition(".")[0]


def is_value_type(cls: type) -> bool:
    """Whether an instance is one value, which is known by its text."""
    return issubclass(cls, _VALUE_TYPES) or any(
        base.__name__ in _VALUE_CLASSES and package_of(base) in _VALUE_PACKAGES
        for base in cls.__mro__
    )


def is_secret_type(cls: type) -> bool:
    """pydantic's `SecretStr`, `SecretBytes` and `Secret`."""
    return any("get_secret_value" in vars(base) for base in cls.__mro__)


def _is_typed_dict(cls: type) -> bool:
    return issubclass(cls, dict) and hasattr(cls, "__required_keys__")


def _annotations(owner: Any) -> dict[str, Any]:
    if sys.version_info >= (3, 14):
        import annotationlib

        return annotationlib.get_annotations(owner, format=annotationlib.Format.FORWARDREF)
    return inspect.get_annotations(owner)


def _scope_of(module: str | None) -> dict[str, Any]:
    return getattr(sys.modules.get(module or ""), "__dict__", {})


def _evaluated(hint: Any, scope: Mapping[str, Any]) -> Any:
    """`hint` itself if it is not text, or cannot be resolved."""
    if isinstance(hint, str):
        with suppress(Exception):
            return eval(hint, {}, scope)
    return hint


def _parts(
    hint: Any, scope: Mapping[str, Any], depth: int = 0, steps: int = 0
) -> Iterator[tuple[int, Any]]:
    """The classes and marks that `hint` is made of, each after its depth in containers.

    A name that cannot be resolved is given as text, and a mark on a mapping's keys has depth -1.
    """
    inside: list[tuple[int, Any]] = []
    origin, arguments = get_origin(hint), get_args(hint)
    if steps > _DEEPEST_HINT:
        yield depth, Any
    elif isinstance(hint, typing.ForwardRef):
        scope = _scope_of(hint.__forward_module__) or scope
        inside = [(depth, hint.__forward_arg__)]
    elif isinstance(hint, str):
        if (resolved := _evaluated(hint, scope)) is not hint:
            inside = [(depth, resolved)]
        elif (names := re.findall(r"[^\W\d][\w.]*", hint)) != [hint]:
            # One unknown name must hide no other, though how they nest is lost.
            inside = [(depth + extra, name) for name in names for extra in (0, 1)]
        else:
            yield depth, _MARK if hint.rpartition(".")[2] == "Private" else hint
    elif origin is Annotated:
        yield from ((depth, each) for each in arguments[1:] if each is _MARK)
        inside = [(depth, arguments[0])]
    elif origin is Literal:
        yield depth, str
    elif origin is types.UnionType or getattr(origin, "__name__", None) in _WRAPPERS:
        inside = [(depth, each) for each in arguments]
    elif origin is not None:
        is_class = isinstance(origin, type)
        if not (arguments and is_class and package_of(origin) in ("builtins", "collections")):
            inside = [(depth, origin)]
        if is_class and issubclass(origin, Mapping) and arguments:
            keys = _parts(arguments[0], scope, depth, steps + 1)
            yield from ((-1, part) for _, part in keys if part is _MARK)
        inside += [(depth + is_class, each) for each in arguments if each is not ...]
        if is_class and origin.__name__ == "Mapped":  # SQLAlchemy's stands for its argument
            inside = [(depth, each) for each in arguments]
    elif type(hint).__name__ == "TypeAliasType":
        scope, inside = _scope_of(hint.__module__), [(depth, Any)]
        with suppress(NameError):
            inside = [(depth, hint.__value__)]
    elif isinstance(hint, typing.NewType):
        inside = [(depth, hint.__supertype__)]
    elif isinstance(hint, dataclasses.InitVar):
        inside = [(depth, hint.type)]
    else:
        yield depth, type(None) if hint is None else hint
    for inner_depth, inner in inside:
        yield from _parts(inner, scope, inner_depth, steps + 1)


def _is_marked(hint: Any, scope: Mapping[str, Any]) -> bool:
    return any(part is _MARK for _, part in _parts(hint, scope))


@lru_cache(maxsize=1024)
def marks_of(cls: type) -> ClassMarks:
    """Reads each annotation on its own, so that one that cannot be resolved hides no other."""
    marks = ClassMarks()

    def note(name: str, hint: Any, scope: Mapping[str, Any]) -> None:
        marks.parts[name] = parts = list(_parts(hint, scope))
        # A subclass that annotates the name again, to change its default, does not lift the mark.
        if depths := [depth for depth, part in parts if part is _MARK]:
            marks.private[name] = -1 in depths

    parameters = []
    for base in reversed(cls.__mro__):
        if package_of(base) in ("builtins", "pydantic", "typing", "abc"):
            continue
        module = _scope_of(base.__module__)
        nested = {name: each for name, each in vars(base).items() if _is_type_like(each)}
        scope = {**nested, **module} if nested else module
        for name, hint in _annotations(base).items():
            marks.hints[name] = _evaluated(hint, scope)
            note(name, hint, scope)
        for name, member in vars(base).items():
            if _is_marked(_annotations_of_getter(member).get("return"), scope):
                marks.private[name] = False
        if isinstance(init := vars(base).get("__init__"), types.FunctionType):
            parameters += [name for name, h in _annotations(init).items() if _is_marked(h, scope)]
    for name, info in getattr(cls, "__pydantic_fields__", {}).items():
        marks.hints[name] = info.annotation
        note(name, info.annotation, _scope_of(cls.__module__))
        if any(each is _MARK for each in info.metadata):
            marks.private.setdefault(name, False)
    marks.parameters = [name for name in dict.fromkeys(parameters) if name not in marks.private]
    marks.unresolved = {
        name
        for name, parts in marks.parts.items()
        if any(isinstance(part, str) for _, part in parts) and all(p is not str for _, p in parts)
    }
    return marks


def _is_type_like(value: Any) -> bool:
    return issubclass(type(value), type) or package_of(type(value)).startswith("typing")


def _annotations_of_getter(member: Any) -> dict[str, Any]:
    getter = None
    if issubclass(type(member), property):
        getter = member.fget
    elif issubclass(type(member), cached_property):
        getter = member.func
    if not callable(getter) or inspect.iscoroutinefunction(getter):
        return {}
    return _annotations(getter)


@lru_cache(maxsize=1024)
def declared_fields(cls: type) -> dict[str, Field] | None:
    """The fields of a dataclass, a pydantic model, or a class that marks one as private."""
    marks = marks_of(cls)
    if model_fields := getattr(cls, "__pydantic_fields__", None):
        names = list(model_fields)
    elif dataclasses.is_dataclass(cls):
        names = [each.name for each in dataclasses.fields(cls)]
    elif marks.private.keys() & marks.hints.keys():
        names = list(marks.hints)
    else:
        return None
    return {name: Field(marks.hints.get(name, Any), name in marks.private) for name in names}


@lru_cache(maxsize=1024)
def holds_private(cls: type) -> bool | None:
    """Whether, going by annotations, an instance has a private value inside; None if it may."""
    verdict: bool | None = False
    classes, seen = [cls], {cls}
    for each in classes:
        if is_value_type(each):
            continue
        marks = marks_of(each)
        if marks.private or marks.parameters or is_secret_type(each):
            return True
        if not (_is_typed_dict(each) or hasattr(each, "_fields") or declared_fields(each)):
            verdict = None
        for _, part in (part for parts in marks.parts.values() for part in parts):
            if not isinstance(part, type):
                verdict = None
                continue
            if not (is_value_type(part) or _is_typed_dict(part)):
                verdict = None  # the value may be of a subclass
            if part not in seen:
                seen.add(part)
                classes.append(part)
    return verdict if marks_of(cls).parts or is_value_type(cls) else None


@lru_cache(maxsize=1024)
def expected_in(cls: type) -> dict[str, Expected]:
    """For each annotated attribute of `cls`, or key of a TypedDict, what its type says."""
    return {name: _expected(parts) for name, parts in marks_of(cls).parts.items()}


def _expected(parts: list[tuple[int, Any]]) -> Expected:
    verdicts, typed_dicts = set[bool | None](), []
    for depth, part in parts:
        if not isinstance(part, type):
            verdicts.add(None)
        elif _is_typed_dict(part):
            verdicts.add(holds_private(part))
            typed_dicts += [(depth, part)] if holds_private(part) else []
        else:  # unless it is a plain value, it may be of a subclass that has a mark
            verdicts.add(False if is_value_type(part) else holds_private(part) or None)
    verdict = any(verdicts) or (None if None in verdicts else False)
    return Expected(verdict, tuple(typed_dicts))
