"""The four methods that make a session."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Protocol, runtime_checkable

from batonpass.history.items import TResponseInputItem
from batonpass.sessions.settings import SessionSettings


@runtime_checkable
class Session(Protocol):
    """Keeps one conversation's items between runs.

    If all four methods take a keyword argument `wrapper`, a run passes its context in it.
    """

    session_id: str
    session_settings: SessionSettings | None = None

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """The newest `limit` items, or all of them, oldest first."""

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Appends `items`."""

    async def pop_item(self) -> TResponseInputItem | None:
        """Removes the newest item and returns it; None if there is none."""

    async def clear_session(self) -> None:
        """Erases the conversation."""


class SessionABC(ABC):
    """`Session` as a base class."""

    session_id: str
    session_settings: SessionSettings | None = None

    @abstractmethod
    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """The newest `limit` items, or all of them, oldest first."""

    @abstractmethod
    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Appends `items`."""

    @abstractmethod
    async def pop_item(self) -> TResponseInputItem | None:
        """Removes the newest item and returns it; None if there is none."""

    @abstractmethod
    async def clear_session(self) -> None:
        """Erases the conversation."""
