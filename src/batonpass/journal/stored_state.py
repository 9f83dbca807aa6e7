"""Reads the JSON of a saved `RunState`, in any version."""

from __future__ import annotations

from typing import Any

import msgspec

from batonpass.base import jsonio
from batonpass.base.errors import UserError
from batonpass.journal.stored_format import VERSION, StoredState
from batonpass.journal.version_1 import upgrade_usage

STATE_FORMAT = f"batonpass/{VERSION}"


def read_state(saved: Any) -> StoredState:
    version = saved.get("$schemaVersion") if isinstance(saved, dict) else None
    if version not in (STATE_FORMAT, "batonpass/1"):
        raise UserError(_why_unreadable(version))
    needed = [each.encode_name for each in msgspec.structs.fields(StoredState) if each.required]
    if missing := sorted(set(needed) - set(saved)):
        raise UserError(f"This saved state is damaged: it lacks {', '.join(missing)}.")
    try:
        saved = jsonio.copy(saved)
        if version != STATE_FORMAT:
            saved["usage"] = upgrade_usage(saved["usage"])
        return msgspec.convert(saved, StoredState)
    except (LookupError, TypeError, ValueError) as error:
        raise UserError(
            f"This saved state is damaged ({error}). Restore it from an unedited copy."
        ) from None


def _why_unreadable(version: Any) -> str:
    if version is None:
        return "This is not a saved run state. Pass what to_json() or to_string() made."
    if str(version).startswith("batonpass/"):
        return f"This state is in a newer format, {version}. Upgrade batonpass to open it."
    return (
        f"This state was saved by the OpenAI Agents SDK (schema {version}), whose format "
        "batonpass does not read. Finish that run with the SDK that paused it."
    )
