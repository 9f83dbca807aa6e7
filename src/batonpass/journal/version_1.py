"""Reads version 1 of the journal and of saved state, by turning it into version 2."""

from __future__ import annotations

from typing import Any

from batonpass.base import jsonio
from batonpass.journal.context.snapshot import from_version_1
from batonpass.journal.list_edits import to_stretches
from batonpass.journal.stored_format import Record

_TYPES = {
    "Added": "input_added",
    "Admitted": "input_passed",
    "Salvaged": "turn_failed",
    "HandedOff": "handed_off",
    "Snapshot": "context_saved",
}
_RESPONSE_FIELDS = "items", "response_id", "request_id", "raw_usage", "incomplete_reason"


def upgrade_record(record: Record) -> list[Record]:
    """One record, except for a `Begun` with a session's history, which has become two."""
    fields = dict(record)
    kind = fields.pop("is")
    if "link" in fields:
        fields["server_copy"] = fields.pop("link")
    match kind:
        case "Begun":
            return _begun(fields)
        case "Nested":
            inner = upgrade_record(fields["entry"])
            return [{**fields, "type": "nested", "entry": each} for each in inner]
        case "Responded":
            response = fields.pop("response")
            fields |= {name: response.get(name) for name in _RESPONSE_FIELDS}
            fields["usage"] = upgrade_usage(response["usage"])
            fields["injected"] = _as_edits(fields["injected"])
            fields["unseen"] = to_stretches(fields["unseen"])
        case "HandedOff":
            lists = {name: value for name, value in fields.items() if isinstance(value, list)}
            fields |= {name: _as_edits(value) for name, value in lists.items()}
        case "Checked":
            fields = _checked(fields["kind"], fields["result"])
        case "Decided":
            fields["always"] = bool(fields["always"])
        case "Spent":
            fields["usage"] = upgrade_usage(fields["usage"])
        case "Snapshot":
            snapshot = from_version_1(fields["context"], fields["private"])
            fields = {"snapshot": jsonio.to_plain(snapshot)}
    return [{**fields, "type": _TYPES.get(kind, kind.lower())}]


def _begun(fields: Record) -> list[Record]:
    del fields["version"]
    recalled = {
        "type": "recalled",
        "history": fields.pop("recalled", None),
        "prepared": _as_edits(fields.pop("prepared")) if "prepared" in fields else None,
        "prepared_new": to_stretches(fields.pop("prepared_new", ())),
        "first_agent": fields.pop("first_agent", None),
    }
    if recalled["history"] is None:
        return [{**fields, "type": "begun"}]
    recalled["server_copy"] = fields.pop("server_copy", None)
    return [{**fields, "type": "begun", "has_session": True}, recalled]


def _checked(kind: str, result: Record) -> Record:
    verdict = result["output"]
    return {
        "kind": kind,
        "name": result["name"],
        "output_info": verdict.get("output_info"),
        "tripped": bool(verdict.get("tripwire_triggered")),
        "behavior": verdict.get("behavior"),
        "agent": result.get("agent"),
        "agent_output": result.get("agent_output"),
    }


def _as_edits(values: list[Any]) -> list[Record]:
    return [{"type": "new", "value": value} for value in values]


def upgrade_usage(usage: Record) -> Record:
    counts = {**usage["input_tokens_details"], **usage["output_tokens_details"]}
    for name in ("requests", "input_tokens", "output_tokens", "total_tokens"):
        counts[name] = usage.get(name)
    each = [upgrade_usage(entry) for entry in usage.get("request_usage_entries", ())]
    return {**{name: int(count or 0) for name, count in counts.items()}, "each": each}
