"""`ModelSettings.retry`, and its interplay with an adapter's own retries."""

import asyncio
from contextlib import suppress

import openai
import pytest

from batonpass import (
    Agent,
    ModelRetryAdvice,
    ModelRetryBackoffSettings,
    ModelRetrySettings,
    ModelSettings,
    RetryDecision,
    retry_policies,
)
from batonpass.models import retrying
from batonpass.testing import ModelStep, ScriptedModel, assistant_message
from tests.models.kit import chunk, run_plain, run_streamed
from tests.support.mock_server import error, sse

pytestmark = pytest.mark.usefixtures("vendors")


def retrying_agent(max_retries, policy, model=None, **settings):
    retry = ModelRetrySettings(max_retries, {"initial_delay": 0}, policy)
    return Agent("a", model=model, model_settings=ModelSettings(retry=retry, **settings))


def always(context):
    return True


@pytest.mark.parametrize(
    ("max_retries", "policy", "chain", "requests"),
    [
        (0, None, None, 1),
        (1, None, None, 3),
        (1, retry_policies.never(), None, 3),
        (4, always, None, 7),
        (3, retry_policies.provider_suggested(), None, 6),
        (3, retry_policies.http_status([429]), None, 3),
        (1, retry_policies.all(retry_policies.retry_after(), always), None, 4),
        (4, always, "resp_0", 5),
    ],
)
async def test_the_number_of_requests(server, max_retries, policy, chain, requests):
    server.default = error(500)
    with pytest.raises(openai.InternalServerError):
        await run_plain(retrying_agent(max_retries, policy), previous_response_id=chain)
    assert len(server.requests) == requests


async def test_a_providers_veto_outranks_other_policies(server):
    server.default = error(500, x_should_retry="false")
    policy = retry_policies.any(always, retry_policies.provider_suggested())
    with pytest.raises(openai.InternalServerError):
        await run_plain(retrying_agent(1, policy))
    assert len(server.requests) == 1


async def test_a_policy_sees_the_failure_and_the_attempt_is_counted(server, run):
    seen = []

    async def policy(context):
        seen.append(context)
        return RetryDecision(True, delay=0)

    server.add(error(400, code="odd"), "Hello.")
    result = await run(retrying_agent(1, policy))

    (context,) = seen
    failure = context.normalized
    assert (context.attempt, context.stream) == (1, run is run_streamed)
    assert (failure.status_code, failure.error_code, failure.request_id) == (400, "odd", "req_mock")
    assert failure.retry_after == 0.001
    assert result.usage.requests == 2
    assert [entry.total_tokens for entry in result.usage.request_usage_entries] == [0, 15]


async def test_a_timeout_is_for_one_attempt(run):
    async def stall(call):
        await asyncio.Event().wait()

    model = ScriptedModel([ModelStep.respond(stall), [assistant_message("Hello.")]])
    agent = retrying_agent(1, retry_policies.network_error(), model, timeout=0.5)
    assert (await run(agent)).final_output == "Hello."


async def test_a_stream_is_repeated_only_before_its_answer_begins(server):
    agent = retrying_agent(1, retry_policies.network_error(), "deepseek/m")
    server.add(sse(chunk(role="assistant"), then="cut"), "Hello.")
    assert (await run_streamed(agent)).final_output == "Hello."

    server.add(sse(chunk(content="Hel"), then="cut"), "Hello.")
    with pytest.raises(openai.APIConnectionError):
        await run_streamed(agent)


@pytest.mark.parametrize(
    ("safety", "approved", "chain", "repeated"),
    [
        (None, False, None, True),
        (None, True, "resp_0", False),
        ("safe", False, "resp_0", True),
        ("unsafe", False, None, False),
        ("unsafe", True, "resp_0", True),
    ],
)
async def test_a_request_that_may_have_had_effects(safety, approved, chain, repeated):
    failure = ModelStep.raise_error(OSError(), retry_advice=ModelRetryAdvice(replay_safety=safety))
    model = ScriptedModel([failure, [assistant_message("Hello.")]])
    agent = retrying_agent(1, lambda _: RetryDecision(True, approve_unsafe_replay=approved), model)
    with suppress(OSError):
        await run_plain(agent, previous_response_id=chain)
    assert len(model.calls) == 1 + repeated


async def test_a_locked_conversation_is_waited_for(server, monkeypatch):
    monkeypatch.setattr(retrying, "LOCK_PAUSES", (0, 0, 0))
    server.add(*[error(400, code="conversation_locked")] * 3, "Hello.")
    assert (await run_plain(Agent("a"), conversation_id="conv_1")).final_output == "Hello."


def test_the_backoff_grows_to_its_cap():
    steady = ModelRetryBackoffSettings(1, 5, 2, jitter=False)
    assert [steady.delay(attempt) for attempt in (1, 2, 3, 4, 10_000)] == [1, 2, 4, 5, 5]
    varied = {ModelRetryBackoffSettings(1).delay(1) for _ in range(20)}
    assert len(varied) > 1
    assert 0.875 <= min(varied) <= max(varied) <= 1.125
