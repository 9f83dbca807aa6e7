"""Users' objects as plain JSON values, without anything that is private."""

from __future__ import annotations

import enum
import math
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

from batonpass.agent.context_values import key_name
from batonpass.agent.private import fields_of, join, private_fields
from batonpass.agent.private_marks import marks_of
from batonpass.base.errors import UserError

MAX_DEPTH = 100
SEQUENCES = (list, tuple, set, frozenset, deque)


def is_secret(value: Any) -> bool:
    """Whether `value` is private wherever it is, as pydantic's `SecretStr` is."""
    return hasattr(type(value), "get_secret_value")


def is_set(value: Any) -> bool:
    return value is not None and not (isinstance(value, str) and not value)


def field_values(value: Any) -> dict[str, Any] | None:
    """The fields of a dataclass, model or NamedTuple, private ones included."""
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    if (fields := fields_of(value)) is None:
        return None
    declared = {name: getattr(value, name) for name in fields if hasattr(value, name)}
    return declared | (getattr(value, "__pydantic_extra__", None) or {})


def is_private(cls: type, name: str) -> bool:
    marks = marks_of(cls)
    return name in marks.private or name.removeprefix("_") in marks.parameters


def to_json_value(value: Any, path: str = "", *, lenient: bool = False) -> Any:
    """`value` without its private fields. What JSON cannot hold is a `UserError`.

    With `lenient`, that becomes its `str`, and only a value that refers to itself or is nested too
    deeply is refused, with a `ValueError`.
    """
    if value is None or type(value) in (str, int, bool):
        return value
    # Only the search knows the private keys of a TypedDict.
    private = {join(path, inner) for inner in private_fields(value)}
    above: list[int] = []

    def converted(value: Any, path: str) -> Any:
        if value is None or type(value) in (str, int, bool):
            return value
        if id(value) in above or len(above) > MAX_DEPTH:
            raise RecursionError
        above.append(id(value))
        result = _converted(value, path, lenient, private, converted)
        above.pop()
        return result

    try:
        return converted(value, path)
    except RecursionError:
        fault = "refers to itself or is nested too deeply"
        raise (ValueError(f"The value {fault}.") if lenient else unsavable(path, fault)) from None


def _converted(
    value: Any, path: str, lenient: bool, private: set[str], inner: Callable[[Any, str], Any]
) -> Any:
    if is_secret(value):
        return None
    if isinstance(value, enum.Enum):
        return inner(value.value, path)
    if (fields := field_values(value)) is not None:
        public = {name: each for name, each in fields.items() if not is_private(type(value), name)}
        value = [public.get(name) for name in fields] if isinstance(value, tuple) else public
    if isinstance(value, Mapping):
        return {
            str(inner(key, path)): inner(member, at)
            for position, (key, member) in enumerate(list(value.items()))
            if (at := join(path, key_name(key, position))) not in private and not is_secret(member)
        }
    if isinstance(value, SEQUENCES):
        return [inner(member, join(path, at)) for at, member in enumerate(tuple(value))]
    if isinstance(value, float) and not (lenient or math.isfinite(value)):
        raise unsavable(path, f"is {value}")
    return _leaf(value, path, lenient)


def _leaf(value: Any, path: str, lenient: bool) -> Any:
    from pydantic_core import to_jsonable_python

    try:
        # An iterator would be used up by saving it.
        return to_jsonable_python(object() if hasattr(value, "__next__") else value)
    except (ValueError, TypeError):
        if not lenient:
            raise unsavable(path, f"is a {type(value).__name__}") from None
        return f"<{type(value).__name__}>" if private_fields(value) else str(value)


def unsavable(path: str, fault: str) -> UserError:
    what = f"Context field {path!r}" if path else "The context"
    return UserError(
        f"{what} {fault}, so it cannot be saved as JSON. Use a dataclass, pydantic model or dict "
        "of JSON-like values, and declare any other field Private[...]."
    )
