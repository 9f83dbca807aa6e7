"""What a run has spent, worked out from its entries."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from batonpass.base.usage import Usage
from batonpass.journal.entries import Begun, Entry, HandedOff, Nested, Recalled, Responded, Spent


def spending(entries: Iterable[Entry]) -> Iterator[tuple[str, Usage, bool]]:
    """Each model call's agent and usage, and whether the run or an agent tool made it."""
    agents: dict[tuple[str, ...], str] = {}
    for entry in entries:
        path: tuple[str, ...] = ()
        while isinstance(entry, Nested):
            path, entry = (*path, entry.call_id), entry.entry
        if isinstance(entry, Begun | HandedOff):
            agents[path] = entry.agent.name
        elif isinstance(entry, Recalled) and entry.first_agent:
            agents[path] = entry.first_agent.name
        elif isinstance(entry, Responded):
            yield agents[path], entry.response.usage, True
        elif isinstance(entry, Spent):
            yield entry.by, entry.usage, False


def total(usages: Iterable[Usage]) -> Usage:
    summed = Usage()
    for usage in usages:
        summed.add(usage)
    return summed
