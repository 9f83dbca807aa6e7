"""The classes in a stored context. They are found among those already loaded, never imported."""

from __future__ import annotations

import dataclasses
import enum
import math
import re
import sys
from collections.abc import Iterator
from datetime import date, datetime, time, timedelta
from typing import Any, get_args, get_origin

from batonpass.journal.json_values import to_json_value

NO_DEFAULT: Any = object()

# A stored name may only call a constructor that parses a value.
_PARSED_BY_CALLING = {
    "decimal",
    "fractions",
    "ipaddress",
    "pathlib",
    "uuid",
    "pydantic.networks",
    "pydantic_core._pydantic_core",
}


def class_name(cls: type) -> str:
    return f"{cls.__module__}:{cls.__qualname__}".removeprefix("builtins:")


def short_name(name: str) -> str:
    return name.rpartition(":")[2].rpartition(".")[2]


def classes_in(hint: Any) -> Iterator[type]:
    if isinstance(cls := get_origin(hint) or hint, type):
        yield cls
    for argument in get_args(hint):
        yield from classes_in(argument)


def find_class(name: str, expected: list[type]) -> type | None:
    """The class so named. One of `expected` may have moved to another module since."""
    for cls in expected:
        if class_name(cls) == name:
            return cls
    module, _, qualified = name.rpartition(":")
    found: Any = sys.modules.get(module or "builtins")
    for part in qualified.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if isinstance(found, type):
        return found
    moved = {cls for cls in expected if cls.__name__ == short_name(name)}
    namesakes = moved or {cls for cls in _loaded_classes() if class_name(cls) == name}
    if len(namesakes) > 1:  # defined in a function that ran twice
        namesakes = {cls for cls in namesakes if set(cls.__mro__[:-1]) & set(expected)}
    return namesakes.pop() if len(namesakes) == 1 else None


def _loaded_classes() -> set[type]:
    found: set[type] = set()
    pending: list[type] = [object]
    while pending:
        new: set[type] = set(type.__subclasses__(pending.pop())) - found
        found |= new
        pending += new
    return found


def default_of(cls: type, name: str) -> Any:
    """The default of a field, or `NO_DEFAULT`."""
    if info := getattr(cls, "__pydantic_fields__", {}).get(name):
        if info.is_required() or info.default_factory_takes_validated_data:
            return NO_DEFAULT
        return info.get_default(call_default_factory=True)
    if field := getattr(cls, "__dataclass_fields__", {}).get(name):
        if field.default_factory is not dataclasses.MISSING:
            return field.default_factory()
        return NO_DEFAULT if field.default is dataclasses.MISSING else field.default
    return getattr(cls, "_field_defaults", {}).get(name, NO_DEFAULT)


def is_same(one: Any, other: Any) -> bool:
    try:
        return one is other or (type(one) is type(other) and bool(one == other))
    except Exception:  # arrays, for one, do not compare to a bool
        return False


def scalar_to_json(value: Any) -> tuple[Any, str]:
    """The JSON form and the time zone's name. Raises unless they give `value` back."""
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="surrogateescape"), ""
    if type(value) is float and not math.isfinite(value):
        return str(value), ""
    form = to_json_value(value)
    zone = getattr(value.tzinfo, "key", "") if isinstance(value, datetime) else ""
    back = scalar_from_json(type(value), form, zone)
    if not is_same(back, value) and value == value:  # NaN equals nothing
        raise ValueError("it would come back changed")
    return form, zone


def scalar_from_json(cls: Any, form: Any, zone: str) -> Any:
    if issubclass(cls, enum.Enum):
        try:
            return cls(form)
        except ValueError:  # its value is not a JSON value
            return {str(to_json_value(member)): member for member in cls}[str(form)]
    if issubclass(cls, bytes | bytearray):
        return cls(form.encode(errors="surrogateescape"))
    if issubclass(cls, date | time):
        from zoneinfo import ZoneInfo

        value: Any = cls.fromisoformat(form)
        return value.astimezone(ZoneInfo(zone)) if zone else value
    if cls in (timedelta, re.Pattern):
        from pydantic import TypeAdapter

        return TypeAdapter(cls).validate_python(form)
    modules = {base.__module__.removesuffix("._local") for base in cls.__mro__}
    if issubclass(cls, str | int | float | complex) or modules & _PARSED_BY_CALLING:
        return cls(form)
    raise ValueError("it has no JSON form")
