"""A context as JSON, without its `Private` fields, and back into the caller's object."""

from __future__ import annotations

from collections.abc import Mapping, MutableMapping
from typing import Any

from batonpass.agent.private import fields_of, join, private_fields
from batonpass.base import jsonio
from batonpass.base.errors import UserError
from batonpass.journal.entries import Snapshot


def to_json_value(value: Any, path: str = "", *, lenient: bool = False) -> Any:
    """`value` without its private fields. What JSON cannot hold is an error, or else its `str`."""
    if value is None or type(value) in (str, int, bool):
        return value
    if (fields := fields_of(value)) is not None:
        public = [name for name, field in fields.items() if not field.private]
        value = {name: getattr(value, name) for name in public if hasattr(value, name)}
    if isinstance(value, Mapping):
        return {
            key if isinstance(key, str) else str(to_json_value(key, path, lenient=lenient)): (
                to_json_value(member, join(path, key), lenient=lenient)
            )
            for key, member in value.items()
        }
    if isinstance(value, list | tuple):
        return [to_json_value(v, join(path, at), lenient=lenient) for at, v in enumerate(value)]

    from pydantic_core import to_jsonable_python

    try:
        # An iterator would be used up by saving it.
        return to_jsonable_python(object() if hasattr(value, "__next__") else value)
    except ValueError:
        if lenient:
            return str(value)
        what = f"Context field {path!r}" if path else "The context"
        raise UserError(
            f"{what} is a {type(value).__name__}, which cannot be saved as JSON. Use a dataclass, "
            "pydantic model or dict of JSON-like values, and mark any other field Private[...]."
        ) from None


def private_paths(context: Any) -> list[str]:
    """The private fields that are set."""
    return sorted(path for path, value in private_fields(context).items() if _is_set(value))


def _is_set(value: Any) -> bool:
    return value is not None and not (isinstance(value, str) and not value)


def snapshot(context: Any) -> Snapshot:
    try:
        return Snapshot(to_json_value(context), private_paths(context))
    except RecursionError:
        raise UserError(
            "The context refers to itself, so it cannot be saved. Mark that field Private[...]."
        ) from None


def require_private(context: Any, paths: list[str]) -> None:
    """Private values are never saved, so the caller's context must bring them."""
    given = private_fields(context)
    for path in paths:
        if not _is_set(given[path] if path in given else _at(context, path)):
            raise UserError(
                f"The private context field {path!r} is not saved with a run. To go on, pass a "
                "context in which it is set."
            )


def _at(value: Any, path: str) -> Any:
    for name in path.split("."):
        value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return value


def restore(context: Any, saved: Snapshot) -> Any:
    """`context`, changed in place to the saved values, with its own private ones."""
    if context is None and saved.context is not None:
        raise UserError("This run was begun with a context. Pass one of the same type to go on.")
    restored = _restored(context, saved.context, type(context), "")
    require_private(restored, saved.private)
    return restored


def _restored(current: Any, saved: Any, hint: Any, path: str) -> Any:
    if to_json_value(current, path) == saved:
        return current
    if isinstance(saved, dict) and (fields := fields_of(current)) is not None:
        for name, value in saved.items():
            if name not in fields:
                raise UserError(
                    f"The saved context has a field {join(path, name)!r} that "
                    f"{type(current).__name__} lacks. Add it back to go on with this run."
                )
            field = _restored(getattr(current, name), value, fields[name].hint, join(path, name))
            object.__setattr__(current, name, field)  # also where the class is frozen
        return current
    if isinstance(saved, dict) and isinstance(current, MutableMapping) and _untyped(current, hint):
        members = {k: _restored(current.get(k), v, Any, join(path, k)) for k, v in saved.items()}
        current.clear()
        current.update(members)
        return current
    if isinstance(saved, list) and isinstance(current, list) and _untyped(current, hint):
        known = current + [None] * len(saved)
        current[:] = [_restored(known[at], v, Any, join(path, at)) for at, v in enumerate(saved)]
        return current
    return _parsed(saved, hint, current, path)


def _untyped(container: Any, hint: Any) -> bool:
    """Whether members must be restored one by one, there being no type to parse them as."""
    return (
        hint in (Any, type(container)) or isinstance(hint, str) or bool(private_fields(container))
    )


def _parsed(saved: Any, hint: Any, current: Any, path: str) -> Any:
    from pydantic import PydanticUserError, TypeAdapter

    if hint is Any or isinstance(hint, str):
        if current is None or saved is None or isinstance(current, str | int | float | list | dict):
            return saved
        hint = type(current)
    try:
        return TypeAdapter(hint).validate_json(jsonio.encode(saved), by_name=True)
    except (ValueError, PydanticUserError) as error:
        faults: Any = error.errors() if hasattr(error, "errors") else [{"loc": (), "msg": error}]
        where = join(path, ".".join(map(str, faults[0]["loc"]))).rstrip(".")
        raise UserError(
            f"The saved context field {where!r} cannot be restored: {faults[0]['msg']}. "
            "Pass a context whose types match those the run was begun with."
        ) from None
