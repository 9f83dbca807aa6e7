"""A program's own client is used as it is, mocks and all."""

import json
from types import SimpleNamespace
from unittest.mock import AsyncMock, MagicMock

import httpx2
import openai
import pytest
from openai.types.chat import ChatCompletionChunk
from openai.types.responses import Response

from batonpass import (
    Agent,
    ModelBehaviorError,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    UserError,
    set_default_openai_client,
)
from batonpass.history.items import assistant_message
from tests.models.kit import KEY, NO_RETRIES, chunk, lookup, outputs_of, run_plain, run_streamed
from tests.support.mock_server import Answer, Raw, error, sse


@pytest.fixture
async def client(server):
    options = {"default_headers": {"x-mine": "yes"}, "max_retries": 1}
    async with openai.AsyncOpenAI(base_url=server.url, api_key=KEY, **options) as client:
        yield client


@pytest.fixture(params=[OpenAIResponsesModel, OpenAIChatCompletionsModel])
def model(request, client):
    return request.param("m", client)


async def test_its_headers_and_retries_are_used(server, model, run):
    server.add(error(500), Answer(calls=[("lookup", {"id": 7})], reasoning="Hm."), "Done.")
    settings = {"extra_body": {"seed": 1}, "extra_headers": {"x-more": "1"}}
    result = await run(Agent("a", model=model, tools=[lookup], model_settings=settings), "\udc80")

    assert (outputs_of(result), result.final_output) == (["order 7 has shipped"], "Done.")
    assert result.raw_responses[0].request_id == "req_mock"
    last = server.requests[-1]
    assert (last.headers["x-mine"], last.headers["x-more"], last.body["seed"]) == ("yes", "1", 1)
    assert "Hm." in json.dumps(last.body)


@pytest.mark.parametrize(("settings", "requests"), [({}, 2), (NO_RETRIES, 1)])
async def test_its_errors_pass_without_the_key(server, model, run, settings, requests):
    server.default = error(429, f"Slow down, {KEY}")
    with pytest.raises(openai.RateLimitError, match="Slow down") as caught:
        await run(Agent("a", model=model, model_settings=settings))

    assert KEY not in f"{caught.value} {caught.value.message} {caught.value.body}"
    assert len(server.requests) == requests


async def test_an_html_page(server, model, run):
    server.add(Raw(b"<h1>Sign in</h1>", headers={"content-type": "text/html"}))
    with pytest.raises(openai.APIResponseValidationError, match="Sign in"):
        await run(Agent("a", model=model))


@pytest.mark.parametrize(
    ("then", "kind"), [("end", ModelBehaviorError), ("cut", openai.APIConnectionError)]
)
async def test_a_stream_that_stops_early(server, client, then, kind):
    server.add(sse(chunk(content="Half"), then=then))
    with pytest.raises(kind):
        await run_streamed(Agent("a", model=OpenAIChatCompletionsModel("m", client)))


async def test_its_connection_is_reused_after_a_stream(server, model):
    server.default = "Hello."
    for _ in range(2):
        await run_streamed(Agent("a", model=model))
    assert server.requests[0].connection == server.requests[1].connection


async def test_the_default_client(server, client):
    set_default_openai_client(client)
    server.add("Hello.")
    result = await run_plain(Agent("a"))

    assert server.requests[0].headers["x-mine"] == "yes"
    assert "provider_data" not in result.to_input_list()[-1]


async def test_a_classic_azure_client(server):
    endpoint = server.url.removesuffix("/v1")
    server.add("Hello.")
    async with openai.AsyncAzureOpenAI(
        azure_endpoint=endpoint, api_version="2024-10-21", api_key=KEY
    ) as client:
        await run_plain(Agent("a", model=OpenAIChatCompletionsModel("mine", client)))

    (request,) = server.requests
    assert request.path == "/openai/deployments/mine/chat/completions?api-version=2024-10-21"
    assert request.headers["api-key"] == KEY


async def test_a_mock_transport(server):
    reply = {"choices": [{"message": {"content": "Mocked."}}]}
    transport = httpx2.MockTransport(lambda request: httpx2.Response(200, json=reply))
    http_client = httpx2.AsyncClient(transport=transport)
    client = openai.AsyncOpenAI(base_url=server.url, api_key=KEY, http_client=http_client)

    result = await run_plain(Agent("a", model=OpenAIChatCompletionsModel("m", client)))
    assert (result.final_output, server.requests) == ("Mocked.", [])


@pytest.mark.parametrize("settings", [{}, NO_RETRIES])
async def test_a_mocked_create_method(client, settings):
    response = Response.model_construct(id="r", output=[assistant_message("Mocked.", "msg")])
    client.responses.create = AsyncMock(return_value=response)
    agent = Agent("a", model=OpenAIResponsesModel("m", client), model_settings=settings)

    assert (await run_plain(agent)).final_output == "Mocked."
    assert client.responses.create.call_args.kwargs["input"] == [{"role": "user", "content": "Hi"}]


async def test_a_client_that_is_all_mock():
    async def chunks():
        yield ChatCompletionChunk.model_construct(**chunk(content="Streamed."))

    whole = SimpleNamespace(choices=[SimpleNamespace(message=SimpleNamespace(content="Whole."))])
    client = MagicMock()
    client.chat.completions.create = AsyncMock(side_effect=[whole, chunks()])
    agent = Agent("a", model=OpenAIChatCompletionsModel("m", client))

    assert (await run_plain(agent)).final_output == "Whole."
    assert (await run_streamed(agent)).final_output == "Streamed."


def test_a_synchronous_client_is_refused(server):
    with pytest.raises(UserError, match="use AsyncOpenAI"):
        OpenAIResponsesModel("m", openai.OpenAI(base_url=server.url, api_key=KEY))
