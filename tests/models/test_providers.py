"""From a model's name to a server, and from one vendor to another."""

import itertools
import json

import openai
import pytest

from batonpass import (
    Agent,
    ModelSettings,
    MultiProvider,
    OpenAIChatCompletionsModel,
    OpenAIProvider,
    RunConfig,
    UserError,
    set_default_openai_api,
    set_default_openai_key,
)
from batonpass.models.defaults import get_default_model_settings
from batonpass.models.provider import MultiProviderMap, configured_models
from batonpass.models.vendors import COMPATIBLE, VENDORS
from tests.models.kit import Order, completion, lookup, outputs_of, run_plain
from tests.support.mock_server import Answer, Raw, error, improvise


@pytest.mark.parametrize(
    ("prefix", "path", "header"),
    [
        ("openai", "responses", "authorization"),
        ("azure", "openai/v1/responses", "api-key"),
        ("anthropic", "v1/messages", "x-api-key"),
        ("gemini", "chat/completions", "authorization"),
        ("deepseek", "chat/completions", "authorization"),
        ("qwen", "chat/completions", "authorization"),
        ("openrouter", "chat/completions", "authorization"),
        ("ollama", "v1/chat/completions", "authorization"),
    ],
)
async def test_each_prefix_runs_tools_and_typed_output(server, vendors, run, prefix, path, header):
    server.add(Answer(calls=[("lookup", {"id": 7})]), improvise)
    result = await run(Agent("a", model=f"{prefix}/org/m", tools=[lookup], output_type=Order))

    assert (len(outputs_of(result)), type(result.final_output)) == (1, Order)
    request = server.requests[0]
    assert (request.path, request.body["model"]) == (f"/{prefix}/{path}", "org/m")
    keys = {name: value for name, value in request.headers.items() if "key-of" in value}
    assert keys == {header: "Bearer " * (header == "authorization") + f"key-of-{prefix}"}


MODELS = ["openai/m", "azure/m", "anthropic/m", "deepseek/m", "openrouter/a/m", "openrouter/b/m"]


@pytest.mark.parametrize(("first", "second"), list(itertools.permutations(MODELS, 2)))
async def test_no_reasoning_state_or_item_id_crosses_a_handoff(server, vendors, first, second):
    server.add(Answer("Passing you on.", [("transfer_to_b", {})], "Private thought."), "Done.")
    result = await run_plain(Agent("a", model=first, handoffs=[Agent("b", model=second)]))

    assert result.final_output == "Done."
    sent = json.dumps(server.bodies[1])
    assert "Passing you on." in sent
    assert sent.count("call_1_0") == 2
    state = ["Private", "sealed", "signed", "rs_1", "msg_1", "fc_1", "provider_data", "__fake_id__"]
    assert [word for word in state if word in sent] == []


@pytest.mark.parametrize("name", MODELS)
async def test_a_vendor_gets_its_own_reasoning_back(server, vendors, name):
    server.add(Answer(calls=[("lookup", {})], reasoning="Private thought."), "Done.")
    await run_plain(Agent("a", model=name, tools=[lookup]))

    assert "Private thought." in json.dumps(server.bodies[1])
    assert "provider_data" not in json.dumps(server.bodies[1])


@pytest.mark.parametrize("second", ["azure/m", "anthropic/m", "deepseek/m"])
async def test_a_hosted_tools_record_stays_with_its_vendor(server, vendors, second):
    search = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
    transfer = {"type": "function_call", "call_id": "c", "name": "transfer_to_b", "arguments": "{}"}
    server.add(Raw({"id": "r", "output": [search, transfer]}), "Done.")
    await run_plain(Agent("a", handoffs=[Agent("b", model=second)]))

    assert "ws_1" not in json.dumps(server.bodies[1])


@pytest.mark.parametrize("name", ["azure/m", "anthropic/m", "deepseek/m"])
async def test_a_hosted_approval_stays_with_its_vendor(server, vendors, name):
    asked = {"type": "mcp_approval_request", "id": "mcpr_1", "name": "n", "arguments": "{}"}
    granted = {"type": "mcp_approval_response", "approval_request_id": "mcpr_1", "approve": True}
    server.add("Done.")
    await run_plain(Agent("a", model=name), [asked, granted, {"role": "user", "content": "Hi"}])

    assert "mcpr_1" not in json.dumps(server.bodies[0])


async def test_calls_from_elsewhere_get_the_fields_that_a_vendor_insists_on(server, vendors):
    signed = {"id": "c", "function": {"name": "lookup"}, "extra_content": {"google": "own"}}
    deepseek = Agent("c", model="deepseek/m")
    gemini = Agent("b", model="gemini/m", tools=[lookup], handoffs=[deepseek])
    server.add(Answer(calls=[("transfer_to_b", {})]), completion(tool_calls=[signed]))
    server.add(Answer(calls=[("transfer_to_c", {})]), "Done.")
    await run_plain(Agent("a", handoffs=[gemini]))

    to_gemini, to_deepseek = (
        [message for message in body["messages"] if message["role"] == "assistant"]
        for body in server.bodies[2:]
    )
    assert [message["tool_calls"][0]["extra_content"]["google"] for message in to_gemini] == [
        {"thought_signature": "skip_thought_signature_validator"},
        "own",
    ]
    assert [message["reasoning_content"] for message in to_deepseek] == ["", "", ""]
    assert "extra_content" not in json.dumps(to_deepseek)


async def test_a_vendor_without_json_schema_is_told_the_schema(server, vendors):
    server.add('{"id": 1, "status": "new"}')
    await run_plain(Agent("a", model="qwen/m", output_type=Order, model_settings={"store": True}))

    (body,) = server.bodies
    assert body["response_format"] == {"type": "json_object"}
    assert '"status"' in body["messages"][0]["content"]
    assert body["stream"] is True
    assert "store" not in body


@pytest.mark.parametrize("name", ["deepseek/m", "anthropic/m"])
async def test_a_model_that_cannot_be_forced_is_asked(server, vendors, run, caplog, name):
    server.add(error(400, "Thinking mode does not support this tool_choice"))
    server.add(Answer(calls=[("lookup", {})]), "Done.")
    settings = ModelSettings(tool_choice="lookup")
    result = await run(Agent("a", model=name, tools=[lookup], model_settings=settings))

    assert outputs_of(result) == ["order 0 has shipped"]
    assert "Call `lookup` now." in json.dumps(server.bodies[1])
    assert "cannot be forced" in caplog.text


async def test_other_refusals_of_a_forced_call_are_raised(server, vendors):
    server.default = error(400, "Bad tool_choice")
    agent = Agent("a", model="deepseek/m", tools=[lookup], model_settings={"tool_choice": "lookup"})
    with pytest.raises(openai.BadRequestError):
        await run_plain(agent)
    assert len(server.requests) == 2


def test_a_vendor_is_known_by_its_address():
    def vendor(host):
        return OpenAIChatCompletionsModel("m", base_url=f"https://{host}/v1").vendor

    assert vendor("api.deepseek.com") is VENDORS["deepseek"]
    assert vendor("mine.openai.azure.com") is VENDORS["azure"]
    assert vendor("notapi.deepseek.com.example") is COMPATIBLE


async def test_with_no_key_and_no_model_the_error_lists_the_ways(monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "key-of-deepseek")
    with pytest.raises(UserError) as caught:
        await run_plain(Agent("a"))

    for way in ("OPENAI_API_KEY", 'model="local"', "ANTHROPIC_API_KEY", "base_url="):
        assert way in str(caught.value)
    assert configured_models() == ["deepseek/deepseek-flash"]
    assert configured_models()[0] in str(caught.value)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("anthropic/m", "set ANTHROPIC_API_KEY"),
        ("gpt-5", "set OPENAI_API_KEY"),
        ("azure/m", "Set AZURE_OPENAI_ENDPOINT"),
        ("meta-llama/m", r'Unknown prefix: meta-llama.*put "openai/"'),
        ("gemini/", "Name a model"),
    ],
)
def test_a_name_that_cannot_be_used(monkeypatch, name, words):
    monkeypatch.setenv("AZURE_OPENAI_API_KEY", "key")
    with pytest.raises(UserError, match=words):
        MultiProvider().get_model(name)


def test_variables_name_the_model_of_an_agent_that_names_none(vendors, monkeypatch):
    monkeypatch.setenv("OPENAI_DEFAULT_MODEL", "GPT-4.1")
    assert MultiProvider().get_model(None).model == "gpt-4.1"
    monkeypatch.setenv("BATONPASS_MODEL", "deepseek/chosen")
    assert MultiProvider().get_model(None).model == "chosen"
    assert MultiProvider().get_model("named").model == "named"


async def test_the_defaults_that_a_program_sets(server, vendors, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    set_default_openai_key("key-from-code\n")
    set_default_openai_api("chat_completions")
    server.add("Hello.")
    await run_plain(Agent("a"))

    (request,) = server.requests
    assert request.path == "/openai/chat/completions"
    assert request.headers["authorization"] == "Bearer key-from-code"
    assert request.headers["openai-organization"] == "org-1"


async def test_a_model_given_an_address_is_not_given_openais_key(server, vendors):
    server.add("Hello.")
    await run_plain(Agent("a", model=OpenAIChatCompletionsModel("m", base_url=f"{server.url}?v=1")))

    assert server.requests[0].path == "/v1/chat/completions?v=1"
    assert "authorization" not in server.requests[0].headers


async def test_a_provider_map_adds_and_replaces_prefixes(server):
    prefixes = MultiProviderMap()
    prefixes.add_provider("anthropic", OpenAIProvider(base_url=server.url, use_responses=False))
    server.add("Hello.")
    config = RunConfig(model_provider=MultiProvider(provider_map=prefixes))
    await run_plain(Agent("a", model="anthropic/m"), run_config=config)

    assert (server.requests[0].path, server.bodies[0]["model"]) == ("/v1/chat/completions", "m")


@pytest.mark.parametrize("name", ["openai/gpt-5", "anthropic/claude", "meta/llama"])
def test_a_gateway_can_be_given_whole_names(server, name):
    modes = {"openai_prefix_mode": "model_id", "unknown_prefix_mode": "model_id"}
    model = MultiProvider(openai_base_url=server.url, **modes).get_model(name)
    assert (model.model, model.chain_scope) == (name, server.url)


@pytest.mark.parametrize(
    ("name", "effort", "verbosity"),
    [
        ("gpt-5", "low", "low"),
        ("gpt-5.4-2026-03-05", "none", "low"),
        ("gpt-5.4-pro", "medium", "low"),
        ("gpt-5-mini", None, "low"),
        ("gpt-5-chat-latest", None, None),
        ("llama", None, None),
    ],
)
def test_default_settings(name, effort, verbosity):
    settings = get_default_model_settings(name)
    assert (settings.reasoning and settings.reasoning.effort, settings.verbosity) == (
        effort,
        verbosity,
    )
