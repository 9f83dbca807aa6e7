import itertools

import openai
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from batonpass.history.items import assistant_message
from batonpass.sessions.access import Batch, open_session
from batonpass.sessions.openai_conversations import OpenAIConversationsSession
from batonpass.testing.session_contract import check_session_contract
from tests.support.conversations import call, exchanges, texts, user


def refuse(kind, message):
    raise kind(text=f'{{"error": {{"message": "{message}"}}}}', content_type="application/json")


class Conversations:
    """The documented API: 20 items to a write, 100 to a page, and items outlive their owner."""

    def __init__(self):
        self.conversations, self.items, self.numbers = {}, {}, itertools.count()
        self.app = web.Application(client_max_size=2**22)
        self.app.add_routes(
            [
                web.post("/v1/conversations", self.create),
                web.delete("/v1/conversations/{id}", self.delete),
                web.post("/v1/conversations/{id}/items", self.add),
                web.get("/v1/conversations/{id}/items", self.list),
                web.delete("/v1/conversations/{id}/items/{item}", self.remove),
            ]
        )

    def ids(self, request):
        if request.match_info["id"] not in self.conversations:
            refuse(web.HTTPNotFound, "No such conversation.")
        return self.conversations[request.match_info["id"]]

    def page(self, ids, more=False):
        ends = {"first_id": ids[0], "last_id": ids[-1]} if ids else {}
        data = [self.items[each] for each in ids]
        return web.json_response({"object": "list", "data": data, "has_more": more, **ends})

    async def create(self, _):
        self.conversations[name := f"conv_{next(self.numbers)}"] = []
        return web.json_response({"id": name, "object": "conversation"})

    async def delete(self, request):
        del self.conversations[request.match_info["id"]]
        return web.json_response({"object": "conversation.deleted", "deleted": True})

    async def add(self, request):
        added = []
        for item in (items := (await request.json())["items"]):
            if len(items) > 20 or "provider_data" in item or item.get("id") == "__fake_id__":
                refuse(web.HTTPBadRequest, "Invalid items.")
            item = {"id": f"item_{next(self.numbers)}", "type": "message", **item}
            if isinstance(item.get("content"), str):
                kind = "output_text" if item["role"] == "assistant" else "input_text"
                item["content"] = [{"type": kind, "text": item["content"]}]
            self.items[item["id"]] = {**item, "status": "completed"}
            added.append(item["id"])
        self.ids(request).extend(added)
        return self.page(added)

    async def list(self, request):
        ids = self.ids(request)[:: 1 if request.query.get("order") == "asc" else -1]
        if after := request.query.get("after"):
            ids = ids[ids.index(after) + 1 :]
        if not 1 <= (limit := int(request.query.get("limit", 20))) <= 100:
            refuse(web.HTTPBadRequest, "Invalid limit.")
        return self.page(ids[:limit], len(ids) > limit)

    async def remove(self, request):
        self.ids(request).remove(request.match_info["item"])
        del self.items[request.match_info["item"]]
        return web.json_response({"id": request.match_info["id"], "object": "conversation"})


@pytest.fixture
async def api():
    api = Conversations()
    async with TestServer(api.app, host="127.0.0.1") as server:
        api.url = str(server.make_url("/v1"))
        async with openai.AsyncOpenAI(api_key="test", base_url=api.url) as api.client:
            yield api


async def test_the_contract_and_that_clearing_leaves_no_item_behind(api):
    await check_session_contract(lambda _: OpenAIConversationsSession(openai_client=api.client))
    assert api.items == api.conversations == {}


async def test_a_conversation_is_made_on_first_use_and_can_be_reopened(api, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", api.url)
    monkeypatch.setenv("OPENAI_API_KEY", "test")
    session = OpenAIConversationsSession()
    with pytest.raises(ValueError, match="no id until its first use"):
        _ = session.session_id
    for _ in range(2):
        async with open_session(session, None, None) as access:
            await access.write(Batch("key", "A", exchanges(1)), unconfirmed=True)
    again = OpenAIConversationsSession(conversation_id=session.session_id, openai_client=api.client)
    assert texts(await again.get_items()) == ["q0", "a0"]


async def test_items_of_another_provider_are_made_acceptable(api):
    session = OpenAIConversationsSession(openai_client=api.client)
    theirs = {"id": "__fake_id__", "provider_data": {"model": "m"}}
    reasoning = {"type": "reasoning", "summary": [], **theirs}
    await session.add_items([user("q"), reasoning, assistant_message("a"), call("f", **theirs)])
    assert texts(await session.get_items()) == ["q", "a", "f"]


async def test_an_error_keeps_its_type_and_names_the_conversation(api):
    session = OpenAIConversationsSession(conversation_id="conv_gone", openai_client=api.client)
    with pytest.raises(openai.NotFoundError, match="conv_gone"):
        await session.get_items()
