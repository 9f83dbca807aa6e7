import json

import pytest
from pydantic import BaseModel, Field

from batonpass import (
    Agent,
    AnthropicModel,
    ModelRefusalError,
    ModelSettings,
    SQLiteSession,
    function_tool,
)
from tests.models.kit import PIXEL, Order, lookup, run_plain
from tests.support.mock_server import Answer, Raw, improvise

THINKING_CALL = Answer("Checking.", [("lookup", {"id": 7})], "Let me look.")
OTHER = function_tool(lambda: "", name_override="other")


@pytest.fixture
def agent(server, vendors):
    server.default = "Done."
    return Agent("a", instructions="Help.", model="anthropic/m", tools=[lookup])


def signatures(body):
    blocks = [block for message in body["messages"] for block in message["content"]]
    return [block["signature"] for block in blocks if "signature" in block]


async def test_a_turn_with_thinking_and_a_call_goes_back_unchanged(server, agent, run):
    server.add(THINKING_CALL)
    await run(agent)

    request = server.requests[1]
    assert request.headers["anthropic-version"] == "2023-06-01"
    assert (request.body["system"], request.body["max_tokens"]) == ("Help.", 16384)
    assert request.body["tools"][0].keys() == {"name", "description", "input_schema"}
    result = [{"type": "text", "text": "order 7 has shipped"}]
    assert request.body["messages"] == [
        {"role": "user", "content": "Hi"},
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Let me look.", "signature": "signed_1"},
                {"type": "text", "text": "Checking."},
                {"type": "tool_use", "id": "call_1_0", "name": "lookup", "input": {"id": 7}},
            ],
        },
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "call_1_0", "content": result}],
        },
    ]


async def test_withheld_and_redacted_thinking_go_back_too(server, agent):
    blocks = [
        {"type": "thinking", "thinking": "", "signature": "s"},
        {"type": "redacted_thinking", "data": "d"},
        {"type": "tool_use", "id": "t", "name": "lookup", "input": {}},
    ]
    server.add(Raw({"content": blocks, "stop_reason": "tool_use"}))
    await run_plain(agent)

    assert server.bodies[1]["messages"][1]["content"] == blocks


async def test_thinking_survives_a_session(server, agent):
    server.add(THINKING_CALL, Answer("Shipped.", reasoning="Good."))
    session = SQLiteSession("s")
    await run_plain(agent, session=session)
    await run_plain(agent, "Thanks", session=session)

    assert signatures(server.bodies[2]) == ["signed_1", "signed_2"]


@pytest.mark.parametrize("change", ["instructions", "tools", "messages"])
async def test_thinking_is_dropped_once_what_came_before_it_changes(server, agent, change):
    server.add(THINKING_CALL, "Shipped.", THINKING_CALL)
    history = [*(await run_plain(agent)).to_input_list(), {"role": "user", "content": "More"}]
    if change == "messages":
        history[0] = {"role": "user", "content": "Edited"}
    else:
        agent = agent.clone(**{change: "Other." if change == "instructions" else [lookup, OTHER]})
    await run_plain(agent, history)

    assert signatures(server.bodies[2]) == []
    assert signatures(server.bodies[3]) == ["signed_3"]


async def test_budgeted_thinking_waits_for_a_turn_that_can_open_with_it(server, agent):
    thinking = {"type": "enabled", "budget_tokens": 20_000}
    agent.model_settings = ModelSettings(extra_args={"thinking": thinking})
    triage = agent.clone(name="triage", instructions="Route.", handoffs=[agent])
    server.add(THINKING_CALL, Answer(calls=[("transfer_to_a", {})]))
    await run_plain(triage)

    assert [body.get("thinking") for body in server.bodies] == [thinking, thinking, None]
    assert server.bodies[0]["max_tokens"] > 20_000


@pytest.mark.parametrize(
    ("settings", "sent"),
    [
        (
            {"reasoning": {"effort": "high"}},
            {"thinking": {"type": "adaptive"}, "output_config": {"effort": "high"}},
        ),
        ({"reasoning": {"effort": "none"}, "verbosity": "low", "store": True}, {}),
        ({"tool_choice": "required"}, {"tool_choice": {"type": "any"}}),
        ({"tool_choice": "lookup"}, {"tool_choice": {"type": "tool", "name": "lookup"}}),
        (
            {"parallel_tool_calls": False},
            {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}},
        ),
    ],
)
async def test_settings(server, agent, settings, sent):
    await run_plain(agent.clone(model_settings=ModelSettings(**settings)))
    always = ("model", "system", "messages", "tools", "max_tokens")
    assert {k: v for k, v in server.bodies[0].items() if k not in always} == sent


async def test_any_history_becomes_one_that_the_api_takes(server, agent):
    odd_id = "functions.lookup:0"
    history = [
        {"role": "developer", "content": "Be kind."},
        {"role": "user", "content": "One"},
        {"role": "assistant", "content": " "},
        {"role": "user", "content": "Two"},
        {"type": "function_call", "call_id": odd_id, "name": "lookup", "arguments": "{"},
        {"type": "function_call_output", "call_id": odd_id, "output": ""},
        {"role": "assistant", "content": "Well."},
    ]
    await run_plain(agent, history)

    body = server.bodies[0]
    question, (use,), (result,), _, last = (message["content"] for message in body["messages"])
    assert body["system"] == "Help.\n\nBe kind."
    assert [block["text"] for block in question] == ["One", "Two"]
    assert use["id"].isidentifier()
    assert (use["input"], result) == ({}, {"type": "tool_result", "tool_use_id": use["id"]})
    assert last == [{"type": "text", "text": "Continue."}]


async def test_images_and_files(server, agent):
    parts = [
        {"type": "input_image", "image_url": PIXEL},
        {"type": "input_file", "file_url": "https://a.example/a.pdf"},
        {"type": "input_file", "file_data": "JVBE", "filename": "a.pdf"},
        {"type": "input_file", "file_data": "data:text/csv;base64,YSxi"},
    ]
    await run_plain(agent, [{"role": "user", "content": parts}])

    assert [block["source"] for block in server.bodies[0]["messages"][0]["content"]] == [
        {"type": "base64", "media_type": "image/png", "data": "AAAA"},
        {"type": "url", "url": "https://a.example/a.pdf"},
        {"type": "base64", "media_type": "application/pdf", "data": "JVBE"},
        {"type": "text", "media_type": "text/plain", "data": "a,b"},
    ]


class Bounded(BaseModel):
    stars: int = Field(ge=1)


class Tree(BaseModel):
    children: list["Tree"]


class Basket(BaseModel):
    first: Order
    second: Order | None


@pytest.mark.parametrize(
    ("output_type", "native"), [(Order, True), (Basket, True), (Bounded, False), (Tree, False)]
)
async def test_a_schema_outside_the_subset_goes_through_a_tool(server, agent, output_type, native):
    server.add(improvise)
    result = await run_plain(agent.clone(output_type=output_type))

    assert isinstance(result.final_output, output_type)
    assert ("output_config" in server.bodies[0]) is native
    assert ("final_output" in json.dumps(server.bodies[0]["tools"])) is not native
    assert "tool_choice" not in server.bodies[0]


async def test_usage_counts_the_cache_and_blocks_of_text_are_one_answer(server, agent):
    usage = {
        "input_tokens": 1,
        "cache_read_input_tokens": 20,
        "cache_creation_input_tokens": 300,
        "output_tokens": 9,
        "output_tokens_details": {"thinking_tokens": 4},
    }
    content = [{"type": "text", "text": text} for text in ("It has ", "shipped.")]
    server.add(Raw({"content": content, "usage": usage}))
    result = await run_plain(agent)

    assert result.final_output == "It has shipped."
    assert result.usage.token_counts() == {
        "input_tokens": 321,
        "input_tokens_details": {"cached_tokens": 20, "cache_write_tokens": 300},
        "output_tokens": 9,
        "output_tokens_details": {"reasoning_tokens": 4},
        "total_tokens": 330,
    }


async def test_a_refusal(server, agent):
    server.add(Raw({"content": [{"type": "text", "text": "Well"}], "stop_reason": "refusal"}))
    with pytest.raises(ModelRefusalError):
        await run_plain(agent)


async def test_a_call_that_a_refusal_broke_off_does_not_run(server):
    begun = {"type": "tool_use", "id": "t1", "name": "lookup", "input": {}}
    server.add(Raw({"content": [begun], "stop_reason": "refusal"}), "It ran.")
    agent = Agent("a", model=AnthropicModel("m", base_url=server.url), tools=[lookup])
    with pytest.raises(ModelRefusalError):
        await run_plain(agent)
