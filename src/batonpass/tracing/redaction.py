"""Keeps private values, and under an encrypted session all content, out of spans."""

from __future__ import annotations

import reprlib
from collections.abc import Callable, Mapping
from operator import is_
from typing import TYPE_CHECKING, Any

import msgspec

from batonpass.base import jsonio
from batonpass.tracing.span_data import CustomSpanData, FunctionSpanData, SpanData

if TYPE_CHECKING:
    from batonpass.tracing.spans import SpanError

Mask = Callable[[str], str]


def _describe(value: Any) -> Any:
    if hasattr(value, "model_dump") and not isinstance(value, type):
        return value.model_dump(exclude_unset=True, by_alias=True, warnings=False)
    return dict(value) if isinstance(value, Mapping) else str(value)


def plain(value: Any) -> Any:
    """A copy of any value made of JSON's types. What has no such form becomes its text."""
    try:
        return msgspec.to_builtins(value, enc_hook=_describe, str_keys=True)
    except RecursionError:
        return reprlib.repr(value)
    except (TypeError, ValueError):
        if isinstance(value, Mapping):
            return {str(key): plain(item) for key, item in value.items()}
        return [plain(item) for item in value] if isinstance(value, list | tuple) else str(value)


def is_clean(value: Any, mask: Mask) -> bool:
    """Searches all the text in `value` at once: many times faster than a walk in Python."""
    try:
        document = msgspec.json.encode(value)
    except (TypeError, ValueError, RecursionError):
        return False
    unquoted = document.replace(b"\\\\", b"\\u005c").replace(b'\\"', b"\\u0022").replace(b'"', b" ")
    text: str = jsonio.decode(b'"' + unquoted + b'"')
    return mask(text) == text


def masked(value: Any, mask: Mask) -> Any:
    """`value` itself if it holds nothing private, or else a masked copy."""
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str | int | float):
        text = mask(str(value))
        return value if text == str(value) else text
    if isinstance(value, list | tuple | dict) and is_clean(value, mask):
        return value
    if isinstance(value, list | tuple):
        items = [masked(item, mask) for item in value]
        return value if all(map(is_, items, value)) else items
    if isinstance(value, dict):
        keys, items = list(value), list(value.values())
        new_keys, new_items = masked(keys, mask), masked(items, mask)
        if new_keys is keys and new_items is items:
            return value
        return dict(zip(new_keys, new_items, strict=True))
    # Exporters write an object either by its fields or as its text.
    for form in plain(value), str(value):
        if (changed := masked(form, mask)) is not form:
            return changed
    return value


def redact(
    data: SpanData, error: SpanError | None, mask: Mask | None, withhold_content: bool = False
) -> SpanError | None:
    """Removes from `data` what may not be traced, and returns what may be kept of `error`."""
    fields = vars(data)
    if withhold_content:
        fields.update(dict.fromkeys(fields if data.content_fields is None else data.content_fields))
        if isinstance(data, CustomSpanData):
            data.data = {}
        if error:
            # The SDK's own messages are fixed sentences; an application's may quote anything.
            ours = data.content_fields is not None and not isinstance(data, CustomSpanData)
            error = {"message": error["message"] if ours else "Error", "data": None}
    if mask:
        if isinstance(data, FunctionSpanData) and not isinstance(data.output, str | None):
            text = str(data.output)  # the form in which it is exported
            if (shown := mask(text)) != text:
                data.output = shown
        *values, error = masked([*fields.values(), error], mask)
        fields.update(zip(list(fields), values, strict=True))
    return error
