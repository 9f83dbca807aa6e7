"""Stores a context without its private values, and restores it around the caller's.

A restored context equals the stored one, or a `UserError` names the field.
"""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from typing import Any

from msgspec import json

from batonpass.agent.boundary import Boundary
from batonpass.agent.private import private_fields
from batonpass.base.errors import UserError
from batonpass.journal.context import snapshot as s
from batonpass.journal.context.owners import beginning_of, private_nodes
from batonpass.journal.context.quotes import Quoter
from batonpass.journal.context.restore import ContextRestorer
from batonpass.journal.context.restore_version_1 import Version1Restorer
from batonpass.journal.context.walk import ContextWalk, PrivateTracker
from batonpass.journal.json_values import is_set


class ContextKeeper:
    """Serves one attempt at a durable run. Call it first before anything has run."""

    def __init__(self, boundary: Boundary) -> None:
        self._quoter, self._tracker = Quoter(boundary), PrivateTracker()
        self._beginning: s.Beginning | None = None

    def snapshot(self, context: Any) -> s.ContextSnapshot:
        """Holds all that can be stored. Call `require_whole` to learn of the rest."""
        walk = ContextWalk.over(context, self._quoter, self._tracker)
        self._beginning = self._beginning or beginning_of(walk.root)
        beginning = self._beginning if self._beginning.owners else None
        snapshot = s.ContextSnapshot(walk.root, beginning, walk.unsaved)
        if walk.quotes:
            self._quoter.link(walk.quotes, self._tracker.values)
            snapshot.salt = self._quoter.salt
            snapshot.quotes_hash = self._quoter.hash(text for _, text in walk.quotes)
        snapshot.checksum = zlib.crc32(json.encode(walk.root))
        return snapshot

    def restore(self, context: Any, snapshot: s.ContextSnapshot) -> Any:
        """`context`, changed in place where it can be. A refusal leaves it as it was."""
        if snapshot.version_1:
            _require_same_kind(context, snapshot.values is None, False)
            self.snapshot(context)  # what is passed now serves as the run's beginning
            return Version1Restorer(snapshot.version_1, self._quoter).restore(context)
        _require_same_kind(context, snapshot.root is None, isinstance(snapshot.root, s.DictNode))
        self._quoter.use_salt(snapshot.salt)
        restorer = ContextRestorer(context, snapshot, self._quoter)
        restored = restorer.restore()
        self._beginning = snapshot.beginning or s.Beginning()
        numbers = [each.number for each in self._beginning.owners]
        numbers += [each.number for each in private_nodes(snapshot.root)]
        self._tracker = PrivateTracker(max(numbers, default=-1) + 1)
        self._tracker.is_first_walk = False
        self._tracker.values.update(restorer.private)
        for placed in restorer.placed:
            self._tracker.note(*placed)
        return restored


def _require_same_kind(context: Any, was_none: bool, was_mapping: bool) -> None:
    if was_none and context is not None:
        raise UserError("This run was begun without a context. Pass none to go on.")
    if not was_none and (context is None or (was_mapping and not isinstance(context, Mapping))):
        raise UserError("This run was begun with a context. Pass one of the same type to go on.")


def context_to_json(context: Any, boundary: Boundary | None = None) -> Any:
    """Plain JSON, with `[private: field]` where a text quotes a private value."""
    quoter = Quoter(boundary or Boundary(context, None, redact=True))
    walk = ContextWalk.over(context, quoter, PrivateTracker())
    snapshot = s.ContextSnapshot(walk.root, unsaved=walk.unsaved + walk.not_finite)
    snapshot.require_whole()
    return snapshot.values


def private_paths(context: Any) -> list[str]:
    """The private fields that are set."""
    quoter = Quoter(Boundary(context, None, redact=True))
    quoter.refresh()
    fields = private_fields(context).items()
    return sorted(quoter.safe_path(path) for path, value in fields if is_set(value))


def require_private(context: Any, paths: list[str]) -> None:
    """Private values are never saved, so the caller's context must bring them."""
    given = set(private_paths(context)) if paths else set()
    for path in paths:
        if path not in given and not is_set(_at(context, path)):
            raise s.not_passed(path)


def _at(value: Any, path: str) -> Any:
    for name in path.split("."):
        if isinstance(value, list | tuple) and name.isdecimal():
            value = value[int(name)] if int(name) < len(value) else None
        else:
            value = value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
    return value
