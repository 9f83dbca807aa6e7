"""Restores a context stored in format 1: plain JSON, with no types and no record of owners."""

from __future__ import annotations

from collections.abc import Mapping, MutableMapping
from typing import Any

from batonpass.agent.private import fields_of, join, private_fields
from batonpass.base import jsonio
from batonpass.base.errors import UserError
from batonpass.journal.context import snapshot as s
from batonpass.journal.context.quotes import Quoter
from batonpass.journal.context.restore import ContextEdits
from batonpass.journal.json_values import is_private, is_secret, is_set, to_json_value


class Version1Restorer:
    def __init__(self, stored: s.Version1Context, quoter: Quoter) -> None:
        self._stored, self._quoter, self._edits = stored, quoter, ContextEdits()

    def restore(self, context: Any) -> Any:
        with self._edits:
            restored = self._restored(context, self._stored.values, type(context), "")
            given = private_fields(restored)
            for path in self._stored.private:
                if not is_set(given.get(path)):
                    raise s.not_passed(self._quoter.safe_path(path))
            return restored

    def _is_as_stored(self, current: Any, saved: Any) -> bool:
        form = to_json_value(current, lenient=True)
        masked = jsonio.map_text(form, lambda text: s.plain(self._quoter.cut(text, [])))
        return saved in (form, masked)

    def _restored(self, current: Any, saved: Any, hint: Any, path: str) -> Any:
        if is_secret(current) or self._is_as_stored(current, saved):
            return current
        private = [each for each in self._stored.private if each.startswith(join(path, ""))]
        if isinstance(saved, dict) and (fields := fields_of(current)) is not None:
            self._require_same_owner(to_json_value(current, lenient=True), saved, path, private)
            for name, value in saved.items():
                inner = join(path, name)
                if name not in fields:
                    raise UserError(
                        f"The saved context has a field {inner!r} that {type(current).__name__} "
                        "lacks. Add it back to go on with this run."
                    )
                if not is_private(type(current), name):
                    field = self._restored(getattr(current, name), value, fields[name].hint, inner)
                    self._edits.put(current, name, field)
            return current
        is_untyped = private or hint in (Any, type(current)) or isinstance(hint, str)
        if isinstance(saved, dict) and isinstance(current, MutableMapping) and is_untyped:
            self._require_same_owner(to_json_value(current, lenient=True), saved, path, private)
            self._edits.fill(current, self._pairs(current, saved, path))
            return current
        if isinstance(saved, list) and isinstance(current, list | tuple) and private:
            members = [self._member(current, v, join(path, at)) for at, v in enumerate(saved)]
            if isinstance(current, tuple):
                return tuple.__new__(type(current), members)
            self._edits.fill(current, members)
            return current
        self._require_no_marker(saved, path)
        return _parsed(saved, hint, current, path)

    def _pairs(self, current: Mapping[Any, Any], saved: dict[str, Any], path: str) -> list[Any]:
        keys = {str(to_json_value(key, lenient=True)): key for key in current}
        pairs = []
        for text, value in saved.items():
            if text not in keys:
                self._require_no_marker(text, path)
            key = keys.get(text, text)
            pairs.append((key, self._restored(current.get(key), value, Any, join(path, text))))
        return pairs

    def _member(self, members: Any, saved: Any, path: str) -> Any:
        """A member that holds a private value is the one passed with the same public values."""
        private = [each for each in self._stored.private if each.startswith(f"{path}.")]
        same = [member for member in members if self._is_as_stored(member, saved)]
        if private and len(same) != 1:
            raise s.owner_unknown(self._quoter.safe_path(private[0]))
        return same[0] if len(same) == 1 else self._restored(None, saved, Any, path)

    def _require_same_owner(self, form: Any, saved: Any, path: str, private: list[str]) -> None:
        """Format 1 cannot tell an edited object from another one, so its values must agree."""
        if not (path and private):
            return
        for name, value in saved.items():
            is_plain = not any(each.startswith(f"{path}.{name}.") for each in private)
            if is_plain and form.get(name) and not self._is_as_stored(form[name], value):
                raise s.owner_unknown(self._quoter.safe_path(private[0]))

    def _require_no_marker(self, saved: Any, path: str) -> None:
        if self._stored.private and "[private: " in jsonio.encode_text(saved):
            raise s.unrestorable(
                path,
                "an earlier release stored '[private: ...]' in it, which may or may not stand for "
                "a private value. Pass a context in which this field has its right value.",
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
        remedy = "Pass a context whose types match those the run was begun with."
        raise s.unrestorable(where, f"{faults[0]['msg']}. {remedy}") from None
