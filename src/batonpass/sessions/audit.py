"""The audit: every item that a session was ever given, and what became of it."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, TypeAlias

from batonpass.history.items import Item
from batonpass.sessions.backend import LOG, Query, StoredText
from batonpass.sessions.ledger import Ledger

AuditStatus: TypeAlias = Literal["kept", "undone", "blocked"]


@dataclass(frozen=True)
class AuditEntry:
    item: Item
    status: AuditStatus
    time: datetime | None = None
    """When it was written; None if batonpass did not write it."""

    agent: str | None = None
    """The agent of the run that wrote it; None if no run did."""

    undone_at: datetime | None = None


def _time(note: dict[str, Any]) -> datetime | None:
    return datetime.fromtimestamp(note["at"], UTC) if "at" in note else None


async def read_audit(ledger: Ledger) -> list[AuditEntry]:
    """Winds the log back from today's rows, so that no item has to be stored twice."""
    found = await ledger.store.read(Query(None, {LOG: None}))
    log = [(entry[0], ledger.parse_note(entry)) for entry in found.notes[LOG]]
    # The rows as they stood at the point reached, each with the time it was later undone.
    rows: list[tuple[int, Item, datetime | None]] = []
    audit: list[AuditEntry] = []

    def restored(
        entries: list[StoredText], undone_at: datetime | None
    ) -> list[tuple[int, Item, datetime | None]]:
        return [(row.position, row.item, undone_at) for row in ledger.to_page(entries).rows]

    def take(after: int, most: int | None, time: datetime | None, agent: str | None) -> None:
        for _ in range(len(rows) if most is None else most):
            if not rows or rows[-1][0] <= after:
                break
            _, item, undone_at = rows.pop()
            audit.append(
                AuditEntry(item, "undone" if undone_at else "kept", time, agent, undone_at)
            )

    rows += restored(found.rows, None)
    for index in reversed(range(len(log))):
        end, note = log[index]
        about = ledger.unseal(note.get("about")) or {}
        time, agent = _time(note), about.get("agent")
        take(end, None, None, None)  # what another program added after this change
        take(log[index - 1][0] if index else 0, note.get("added", 0), time, agent)
        moved = [(at, *rows.pop()[1:]) for at in reversed(note.get("moved", ())) if rows]
        rows += sorted(moved + restored(note.get("removed", []), time), key=lambda row: row[0])
        audit += [
            AuditEntry(item, "blocked", time, agent) for item in about.get("blocked", [])[::-1]
        ]
    take(0, None, None, None)
    return audit[::-1]
