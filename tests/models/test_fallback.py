import asyncio
import json

import openai
import pytest

from batonpass import Agent, FallbackModel, ModelSettings, UserError, WebSearchTool
from batonpass.testing import ModelStep, ScriptedModel, assistant_message
from tests.models.kit import chunk, lookup, raw_events, run_plain, run_streamed
from tests.support.mock_server import Answer, Raw, error, sse

pytestmark = pytest.mark.usefixtures("vendors")


def vendors_asked(server):
    return [request.path.split("/")[1] for request in server.requests]


async def test_the_next_model_answers_and_the_next_call_starts_over(server, run, caplog):
    server.add(*[error(503)] * 3, Answer(calls=[("lookup", {})], reasoning="Private."), "Done.")
    model = FallbackModel("gpt-5", "anthropic/m")
    result = await run(Agent("a", model=model, tools=[lookup]))

    assert result.final_output == "Done."
    assert vendors_asked(server) == ["openai"] * 3 + ["anthropic", "openai"]
    assert server.bodies[-1]["reasoning"] == {"effort": "low"}
    assert "thinking" not in server.bodies[3]
    assert "Private." not in json.dumps(server.bodies[-1])
    assert "gpt-5 failed with InternalServerError" in caplog.text


async def test_when_all_fail_the_last_error_tells_of_the_others(server, run):
    server.add(error(401, "First."), Raw(b"<html>"), error(400, "Third."))
    with pytest.raises(openai.BadRequestError, match="Third") as caught:
        await run(Agent("a", model=FallbackModel("a", "gemini/b", "deepseek/c")))

    assert len(caught.value.__notes__) == 2
    assert "a failed with AuthenticationError" in caught.value.__notes__[0]


async def test_each_model_has_the_whole_timeout(run):
    async def stall(call):
        await asyncio.Event().wait()

    first = ScriptedModel([ModelStep.respond(stall)])
    second = ScriptedModel([[assistant_message("Hello.")]])
    agent = Agent(
        "a", model=FallbackModel(first, second), model_settings=ModelSettings(timeout=0.5)
    )
    assert (await run(agent)).final_output == "Hello."


async def test_a_listener_sees_one_response(server):
    server.add(sse(chunk(role="assistant"), then="cut"), "Hello.")
    events = await raw_events(Agent("a", model=FallbackModel("deepseek/m", "m")))

    assert [event.response.id for event in events if event.type == "response.created"] == ["resp_2"]


async def test_an_answer_that_has_begun_is_not_joined_to_another(server):
    server.add(sse(chunk(content="Hel"), then="cut"))
    with pytest.raises(openai.APIConnectionError):
        await run_streamed(Agent("a", model=FallbackModel("deepseek/m", "m")))
    assert vendors_asked(server) == ["deepseek"]


async def test_a_programs_mistake_or_an_unwanted_failure_is_raised(server):
    with pytest.raises(UserError, match="WebSearchTool"):
        await run_plain(Agent("a", model=FallbackModel("gemini/m", "m"), tools=[WebSearchTool()]))

    model = FallbackModel("a", "b", fall_back_on=lambda error: error.status_code == 429)
    with pytest.raises(openai.BadRequestError):
        await run_plain(Agent("a", model=model))
    assert len(server.requests) == 1


async def test_a_backups_missing_key_shows_before_it_is_needed(server, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    with pytest.raises(UserError, match="ANTHROPIC_API_KEY"):
        await run_plain(Agent("a", model=FallbackModel("m", "anthropic/m")))
    assert not server.requests


def test_response_ids_are_used_only_if_every_model_knows_them():
    assert FallbackModel("a", "b").chain_scope is not None
    assert FallbackModel("a", "azure/b").chain_scope is None


@pytest.mark.parametrize("models", [(), (["a", "b"],)])
def test_it_needs_models(models):
    with pytest.raises(UserError, match="takes models"):
        FallbackModel(*models)
