import pytest

from batonpass import (
    Agent,
    CodeInterpreterTool,
    FileSearchTool,
    HostedMCPTool,
    ImageGenerationTool,
    ModelBehaviorError,
    ModelSettings,
    OpenAIResponsesModel,
    WebSearchTool,
)
from batonpass.agent.model_settings import MCPToolChoice
from tests.models.kit import Order, lookup, outputs_of, run_plain, run_streamed, violations
from tests.support.mock_server import Answer, Raw, error, improvise, sse
from tests.support.wire_formats import render

pytestmark = pytest.mark.usefixtures("vendors")


async def test_the_smallest_request(server):
    server.add("Hello.")
    result = await run_plain(Agent("a"))

    assert server.bodies[0] == {
        "model": "gpt-5.6-luna",
        "input": [{"role": "user", "content": "Hi"}],
        "tools": [],
        "include": [],
        "reasoning": {"effort": "none"},
        "text": {"verbosity": "low"},
    }
    assert result.last_response_id == "resp_1"
    assert "provider_data" not in result.to_input_list()[-1]


async def test_a_full_request_matches_the_published_schema(server, run):
    server.add(Answer("Looking.", [("lookup", {"id": 7})], "Easy."), improvise)
    settings = ModelSettings(
        temperature=1, tool_choice="lookup", parallel_tool_calls=True, truncation="auto",
        max_tokens=50, reasoning={"effort": "low"}, verbosity="low", metadata={"a": "b"},
        store=False, top_logprobs=2, response_include=["reasoning.encrypted_content"],
    )  # fmt: skip
    hosted = [
        WebSearchTool(),
        FileSearchTool(["vs_1"], include_search_results=True),
        CodeInterpreterTool({"type": "code_interpreter", "container": {"type": "auto"}}),
        ImageGenerationTool({"type": "image_generation"}),
        HostedMCPTool({"type": "mcp", "server_label": "docs", "server_url": "https://a.example"}),
    ]
    agent = Agent(
        "a", instructions="Help.", model="m", model_settings=settings, output_type=Order,
        tools=[lookup, *hosted], handoffs=[Agent("b")],
    )  # fmt: skip
    await run(agent)

    first, second = server.bodies
    assert len(first["include"]) == 3
    assert first["tool_choice"] == {"type": "function", "name": "lookup"}
    assert [item.get("id") for item in second["input"]] == [None, "rs_1", "msg_1", "fc_1_0", None]
    assert second["input"][1]["encrypted_content"] == "sealed_1"
    assert not violations("CreateResponse", first)
    assert not violations("CreateResponse", second)
    assert violations("CreateResponse", first | {"tools": [{"type": "function"}]})


@pytest.mark.parametrize(
    ("choice", "sent"),
    [
        ("required", "required"),
        ("web_search", {"type": "web_search"}),
        (MCPToolChoice("docs", "find"), {"type": "mcp", "server_label": "docs", "name": "find"}),
    ],
)
async def test_tool_choice(server, choice, sent):
    server.add("Hello.")
    await run_plain(Agent("a", tools=[WebSearchTool()], model_settings={"tool_choice": choice}))
    assert server.bodies[0]["tool_choice"] == sent


async def test_a_stored_prompt_keeps_its_own_model_unless_the_agent_names_one(server):
    server.default = "Hello."
    await run_plain(Agent("a", prompt={"id": "pmpt_1"}))
    await run_plain(Agent("a", prompt={"id": "pmpt_1"}, model="m"))

    unnamed, named = server.bodies
    assert unnamed.keys() == {"input", "include", "prompt"}
    assert (named["model"], named["prompt"]["id"]) == ("m", "pmpt_1")


async def test_invalid_arguments_are_not_sent_back(server, run):
    server.add(Answer(calls=[("lookup", '{"id":')]), "Sorry.")
    await run(Agent("a", tools=[lookup]))
    assert server.bodies[1]["input"][1]["arguments"] == "{}"


async def test_a_compatible_servers_call_without_an_id_and_with_object_arguments(server):
    call = {"type": "function_call", "name": "lookup", "arguments": {"id": 7}}
    server.add(Raw({"id": "r", "output": [call]}), "Done.")
    assert outputs_of(await run_plain(Agent("a", tools=[lookup]))) == ["order 7 has shipped"]


async def test_a_last_event_that_does_not_repeat_the_output(server):
    def step(request):
        *events, last = render(Answer("Hello."), request, 1)
        return sse(*events, {"type": "response.novelty"}, last | {"response": {"id": "r"}})

    server.add(step)
    assert (await run_streamed(Agent("a"))).final_output == "Hello."


FAILED = {"id": "r", "status": "failed", "error": {"code": "server_error", "message": "Oops"}}


@pytest.mark.parametrize(
    ("run", "reply"),
    [
        (run_plain, Raw(FAILED)),
        (run_streamed, sse({"type": "response.failed", "response": FAILED})),
        (run_streamed, sse({"type": "error", **FAILED["error"]})),
    ],
)
async def test_a_failed_response(server, run, reply):
    server.add(reply)
    with pytest.raises(ModelBehaviorError, match="server_error: Oops"):
        await run(Agent("a"))


async def test_a_response_that_is_still_queued_is_not_an_answer(server):
    server.add(Raw({"id": "r", "status": "queued", "output": []}))
    with pytest.raises(ModelBehaviorError, match="queued"):
        await run_plain(Agent("a"))


async def test_a_lost_chain_is_recognised(server):
    from batonpass.models.call import is_chain_lost

    server.add(error(400, code="previous_response_not_found"), error(400))
    for expected in (True, False):
        with pytest.raises(Exception, match="400") as caught:
            await run_plain(Agent("a"), previous_response_id="resp_0")
        assert is_chain_lost(caught.value) is expected


def test_only_one_server_shares_a_chain():
    first, again, other = (
        OpenAIResponsesModel("m", base_url=f"https://{host}.example/v1") for host in "aab"
    )
    assert first.chain_scope == again.chain_scope != other.chain_scope


async def test_a_history_that_changes_between_turns_is_sent_as_it_now_is(server):
    def number_the_question(data):
        first, *rest = data.model_data.input
        data.model_data.input = [first | {"content": f"Hi {len(rest)}"}, *rest]
        return data.model_data

    server.add(Answer("", [("lookup", {"id": 1})]), Answer("", [("lookup", {"id": 2})]), "Done.")
    config = {"call_model_input_filter": number_the_question}
    await run_plain(Agent("a", tools=[lookup]), run_config=config)

    assert [body["input"][0]["content"] for body in server.bodies] == ["Hi 0", "Hi 2", "Hi 4"]


async def test_reasoning_that_has_lost_its_id_still_stays_with_its_provider(server):
    thought = {"type": "reasoning", "summary": [], "encrypted_content": "sealed by OpenAI"}
    said = [{"role": role, "content": "Hi"} for role in ("user", "assistant", "user")]
    server.add("Hello")
    elsewhere = OpenAIResponsesModel("m", base_url=server.url)
    await run_plain(Agent("a", model=elsewhere), [said[0], thought, *said[1:]])
    assert server.bodies[0]["input"] == said
