"""A session that OpenAI keeps, through its Conversations API."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, cast

from batonpass.base import jsonio
from batonpass.base.openai_types import to_dict
from batonpass.history.items import PLACEHOLDER_ID, Item, TResponseInputItem, to_items
from batonpass.models.defaults import default_openai_client
from batonpass.sessions.protocol import SessionABC
from batonpass.sessions.settings import SessionSettings, item_limit, to_session_settings

if TYPE_CHECKING:
    from openai import AsyncOpenAI

# The API's limits for one request.
_MOST_ADDED = 20
_MOST_LISTED = 100

_GIVEN_NEW_IDS = ("message", "function_call", "function_call_output")


async def start_openai_conversations_session(openai_client: AsyncOpenAI | None = None) -> str:
    """Creates an empty conversation and returns its id."""
    return (await (openai_client or default_openai_client()).conversations.create(items=[])).id


def _storable(items: list[Item]) -> list[Item]:
    """`items` without ids that the server gives out itself, or fields that it does not know."""
    storable = []
    for item in jsonio.copy(items):
        item.pop("provider_data", None)
        if item.get("id") == PLACEHOLDER_ID or item.get("type", "message") in _GIVEN_NEW_IDS:
            item.pop("id", None)
        # Another provider's reasoning has nothing that this one could look up.
        if item.get("type") != "reasoning" or "id" in item:
            storable.append(item)
    return storable


class OpenAIConversationsSession(SessionABC):
    """Without a `conversation_id`, the first use creates a conversation."""

    def __init__(
        self,
        *,
        conversation_id: str | None = None,
        openai_client: AsyncOpenAI | None = None,
        session_settings: SessionSettings | Mapping[str, Any] | None = None,
    ) -> None:
        self.session_settings = to_session_settings(session_settings)
        self._id = conversation_id
        self._client = openai_client or default_openai_client()
        self._creating = asyncio.Lock()

    @property
    def session_id(self) -> str:
        """The conversation's id. Raises ValueError until the conversation exists."""
        if self._id is None:
            raise ValueError("This session has no id until its first use, such as get_items().")
        return self._id

    @session_id.setter
    def session_id(self, conversation_id: str) -> None:
        self._id = conversation_id

    async def _conversation(self) -> str:
        async with self._creating:
            if self._id is None:
                self._id = await start_openai_conversations_session(self._client)
            return self._id

    @contextmanager
    def _named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # its type is kept: programs catch the `openai` package's
            error.add_note(f"In the session of OpenAI conversation {self._id!r}.")
            raise

    async def _newest(self, limit: int | None) -> list[Item]:
        """Newest first."""
        found: list[Item] = []
        if limit != 0:
            with self._named_in_errors():
                size = min(limit or _MOST_LISTED, _MOST_LISTED)
                items = self._client.conversations.items
                async for item in items.list(await self._conversation(), order="desc", limit=size):
                    found.append(to_dict(item))
                    if len(found) == limit:
                        break
        return found

    async def _delete(self, item: Item) -> None:
        with self._named_in_errors():
            await self._client.conversations.items.delete(
                item["id"], conversation_id=self.session_id
            )

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        items = await self._newest(item_limit(limit, self.session_settings))
        return cast("list[TResponseInputItem]", items[::-1])

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        storable: list[Any] = _storable(to_items(items))
        with self._named_in_errors():
            for start in range(0, len(storable), _MOST_ADDED):
                await self._client.conversations.items.create(
                    await self._conversation(), items=storable[start : start + _MOST_ADDED]
                )

    async def pop_item(self) -> TResponseInputItem | None:
        for item in await self._newest(1):
            await self._delete(item)
            return cast("TResponseInputItem", item)
        return None

    async def clear_session(self) -> None:
        """Deletes each item, which deleting a conversation does not, and then the conversation."""
        if self._id is not None:
            for item in await self._newest(None):
                await self._delete(item)
            with self._named_in_errors():
                await self._client.conversations.delete(self._id)
            self._id = None
