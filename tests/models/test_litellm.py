"""Runs where the `litellm` extra is installed. LiteLLM talks to the mock server only."""

import json
import sys
import traceback
from importlib.util import find_spec
from types import ModuleType

import openai
import pytest

from batonpass import Agent, MultiProvider
from batonpass.models.litellm import LitellmModel
from tests.models.kit import KEY, NO_RETRIES, lookup, outputs_of, run_plain
from tests.support.mock_server import Answer, error


@pytest.fixture
def litellm(monkeypatch):
    if not find_spec("litellm"):
        pytest.skip("the litellm extra is not installed")
    for table in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS"):
        monkeypatch.setenv(f"LITELLM_LOCAL_{table}", "True")
    import litellm

    litellm.telemetry = False


@pytest.mark.parametrize(
    ("name", "path", "state"),
    [("openai/m", "/v1", "Let me look."), ("anthropic/m", "", "signed_1")],
)
async def test_a_run_with_reasoning_and_a_tool(litellm, server, run, name, path, state):
    server.add(Answer("Checking.", [("lookup", {"id": 7})], "Let me look."), "Done.")
    model = LitellmModel(name, server.url.replace("/v1", path), KEY)
    result = await run(Agent("a", model=model, tools=[lookup]))

    assert (outputs_of(result), result.final_output) == (["order 7 has shipped"], "Done.")
    assert result.usage.total_tokens == 30
    assert state in json.dumps(server.bodies[1])


async def test_its_errors_are_openais_and_hold_no_key(litellm, server):
    server.default = error(429, f"Slow down, {KEY}")
    model = LitellmModel("openai/m", server.url, KEY)
    with pytest.raises(openai.RateLimitError) as caught:
        await run_plain(Agent("a", model=model, model_settings=NO_RETRIES))

    assert KEY not in "".join(traceback.format_exception(caught.value))
    assert len(server.requests) == 1


def test_without_the_extra_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "litellm", None)
    with pytest.raises(ImportError, match=r"pip install .*litellm"):
        MultiProvider().get_model("litellm/bedrock/m")


def test_credentials_in_the_base_url_are_not_shown(monkeypatch):
    monkeypatch.setitem(sys.modules, "litellm", ModuleType("litellm"))
    model = LitellmModel("openai/m", "http://ada:hunter2@127.0.0.1/v1?key=hunter2")
    assert "hunter2" not in repr(model) + model.origin
