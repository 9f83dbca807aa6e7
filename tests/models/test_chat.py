"""Chat Completions, and the ways in which compatible servers depart from it."""

import json

import pytest

from batonpass import (
    Agent,
    ModelBehaviorError,
    ModelRefusalError,
    ModelSettings,
    OpenAIChatCompletionsModel,
    ToolOutputImage,
    UserError,
    WebSearchTool,
    function_tool,
    handoff,
    remove_all_tools,
)
from batonpass.models.vendors import VENDORS, Vendor
from tests.models.kit import (
    PIXEL,
    Order,
    chunk,
    completion,
    lookup,
    outputs_of,
    raw_events,
    run_plain,
    run_streamed,
    violations,
)
from tests.support.mock_server import Answer, Raw, error, improvise, sse


@pytest.fixture
def agent(server):
    server.default = "Done."
    return Agent(
        "a", model=OpenAIChatCompletionsModel("alias", base_url=server.url), tools=[lookup]
    )


def call(arguments=None, name=None, **fields):
    return {"function": {"name": name, "arguments": arguments}, **fields}


def stream_of_calls(*parts):
    return sse(*[chunk(tool_calls=[part]) for part in parts], chunk("stop"), "[DONE]")


def answer_sent_back(server):
    return next(each for each in server.bodies[-1]["messages"] if each["role"] == "assistant")


@function_tool
def photo() -> ToolOutputImage:
    return ToolOutputImage(image_url=PIXEL)


async def test_a_full_request_matches_the_published_schema(server, run):
    server.add(Answer("Looking.", [("photo", {}), ("lookup", {})]), improvise)
    settings = ModelSettings(
        temperature=1, tool_choice="photo", parallel_tool_calls=True, max_tokens=50, top_logprobs=2,
        reasoning={"effort": "low"}, verbosity="low", metadata={"a": "b"}, store=False,
    )  # fmt: skip
    parts = [
        {"type": "input_text", "text": "This:"},
        {"type": "input_image", "image_url": PIXEL},
        {"type": "input_file", "file_data": "data:application/pdf;base64,AA", "filename": "a.pdf"},
        {"type": "input_audio", "input_audio": {"data": "AA", "format": "wav"}},
    ]
    model = OpenAIChatCompletionsModel("m", base_url=server.url, vendor=VENDORS["openai"])
    agent = Agent(
        "a", instructions="Help.", model=model, model_settings=settings, output_type=Order,
        tools=[photo, lookup], handoffs=[Agent("b")],
    )  # fmt: skip
    await run(agent, [{"role": "developer", "content": "Hi"}, {"role": "user", "content": parts}])

    first, second = server.bodies
    assert first["max_completion_tokens"] == 50
    assert first["response_format"]["json_schema"]["strict"] is True
    roles = "system developer user assistant tool tool user"
    assert [message["role"] for message in second["messages"]] == roles.split()
    assert not violations("CreateChatCompletionRequest", first)
    assert not violations("CreateChatCompletionRequest", second)
    assert violations("CreateChatCompletionRequest", first | {"messages": [{"role": "tool"}]})


ONE, TWO = '{"id": 1}', '{"id": 2}'
TWO_CALLS = {
    "no index": [call(ONE, "lookup", id="a"), call(TWO, "lookup", id="b")],
    "both index 0": [call(ONE, "lookup", id="a", index=0), call(TWO, "lookup", id="b", index=0)],
    "no ids": [call(ONE, "lookup", index=0), call(TWO, "lookup", index=1)],
    "one id for both": [call(ONE, "lookup", id="a", index=0), call(TWO, "lookup", id="a", index=1)],
    "empty ids, index 0": [
        call(ONE, "lookup", id="", index=0),
        call(TWO, "lookup", id="", index=0),
    ],
    "nothing but names": [call("", "lookup"), call(ONE), call("", "lookup"), call(TWO)],
    "name in every delta": [
        call(piece, "lookup") for piece in ["", '{"id"', ": 1}", "", '{"id"', ": 2}", ""]
    ],
    "interleaved by index": [
        call('{"id"', "lookup", id="a", index=0),
        call('{"id"', "lookup", id="b", index=1),
        call(": 1}", index=0),
        call(": 2}", index=1),
    ],
    "interleaved by id": [
        call('{"id"', "lookup", id="a"),
        call('{"id"', "lookup", id="b"),
        call(": 1}", id="a"),
        call(": 2}", id="b"),
    ],
    "a new id on every delta": [
        call('{"id"', "lookup", id="a", index=0),
        call(": 1}", id="b", index=0),
        call(TWO, "lookup", id="c", index=1),
    ],
    "the name last": [
        call(ONE, index=0),
        call(None, "lookup", index=0),
        call(TWO, "lookup", index=1),
    ],
    "arguments as objects": [call({"id": 1}, "lookup"), call({"id": 2}, "lookup")],
}


@pytest.mark.parametrize("shape", TWO_CALLS)
async def test_two_streamed_calls_each_run_once(server, agent, shape):
    server.add(stream_of_calls(*TWO_CALLS[shape]))
    result = await run_streamed(agent)

    assert outputs_of(result) == ["order 1 has shipped", "order 2 has shipped"]
    ids = [each["id"] for each in answer_sent_back(server)["tool_calls"]]
    assert len(set(filter(None, ids))) == 2


async def test_a_nested_object_does_not_start_a_new_call(server, agent):
    pieces = ['{"x": [', '{"a": 1}', ",", '{"a": 2}', '], "id": 1}']
    server.add(stream_of_calls(*[call(piece, "lookup") for piece in pieces]))
    assert outputs_of(await run_streamed(agent)) == ["order 1 has shipped"]


async def test_an_id_that_every_turn_reuses_is_replaced(server, agent, run):
    server.add(*[Answer(calls=[("lookup", {"id": n}, "call_0")]) for n in (1, 2)])
    assert outputs_of(await run(agent)) == ["order 1 has shipped", "order 2 has shipped"]


async def test_an_id_is_replaced_even_if_a_filter_hid_its_first_use(server, agent):
    triage = agent.clone(name="triage", handoffs=[handoff(agent, input_filter=remove_all_tools)])
    server.add(
        Answer(calls=[("transfer_to_a", {}, "call_0")]), Answer(calls=[("lookup", {}, "call_0")])
    )
    assert outputs_of(await run_plain(triage)) == ["order 0 has shipped"]


@pytest.mark.parametrize(
    ("arguments", "runs", "replayed"),
    [("", True, {}), (None, True, {}), ({"id": 0}, True, {"id": 0}), ('{"id":', False, {})],
)
async def test_arguments_that_are_not_a_json_string(server, agent, arguments, runs, replayed):
    server.add(completion(tool_calls=[call(arguments, "lookup", id="a")]))
    (output,) = outputs_of(await run_plain(agent))

    assert (output == "order 0 has shipped") == runs
    (sent,) = answer_sent_back(server)["tool_calls"]
    assert json.loads(sent["function"]["arguments"]) == replayed


async def test_odd_chunks(server, agent):
    server.add(
        sse(
            {"id": "", "choices": [], "prompt_filter_results": []},
            {"choices": None, "usage": None},
            {"choices": [{"index": 0, "delta": None}]},
            chunk(content=None, tool_calls=None, role="assistant"),
            chunk(content="Hel"),
            {"choices": [{"index": 1, "delta": {"content": "another choice"}}]},
            chunk(content=[{"type": "text", "text": "lo."}]),
            {"usage": {"prompt_tokens": None, "completion_tokens": 2, "total_tokens": None}},
            "[DONE]",
        )
    )
    result = await run_streamed(agent)
    assert (result.final_output, result.usage.total_tokens) == ("Hello.", 2)


async def test_a_finish_reason_ends_a_stream_that_has_no_end_marker(server, agent):
    server.add(sse(chunk("stop", content="Hello.")))
    assert (await run_streamed(agent)).final_output == "Hello."


async def test_the_order_of_events(server, agent):
    server.add(Answer("Checking.", [("lookup", "{}")], "Easy."))
    kinds = [event.type.removeprefix("response.") for event in await raw_events(agent)]

    assert kinds[: kinds.index("completed")] == [
        "created",
        "output_item.added",
        "reasoning_summary_part.added",
        "reasoning_summary_text.delta",
        "reasoning_summary_part.done",
        "output_item.added",
        "content_part.added",
        "output_text.delta",
        "output_item.added",
        "function_call_arguments.delta",
        "output_item.done",
        "content_part.done",
        "output_item.done",
        "output_item.done",
    ]


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
async def test_reasoning_goes_back_in_the_field_it_came_in(server, agent, field):
    thoughts = [chunk(**{field: piece}) for piece in ("Let me ", "look.")]
    server.add(sse(*thoughts, chunk("stop", tool_calls=[call("{}", "lookup", id="a")])))
    await run_streamed(agent)

    message = answer_sent_back(server)
    assert message.keys() == {"role", "content", "tool_calls", field}
    assert message[field] == "Let me look."


async def test_signatures_go_back_whole(server, agent):
    signed = {"google": {"thought_signature": "abc"}}
    detail = {"type": "reasoning.text", "index": 0}
    server.add(
        sse(
            chunk(content="Checking."),
            chunk(reasoning_details=[detail | {"text": "Let me "}]),
            chunk(reasoning_details=[detail | {"text": "look.", "signature": "s"}]),
            chunk("stop", tool_calls=[call("{}", "lookup", id="a", extra_content=signed)]),
        )
    )
    await run_streamed(agent)

    message = answer_sent_back(server)
    assert message["reasoning_details"] == [detail | {"text": "Let me look.", "signature": "s"}]
    assert message["tool_calls"][0]["extra_content"] == signed
    assert message["content"] == "Checking."


async def test_a_program_can_keep_reasoning_from_going_back(server, agent):
    asked = []
    agent.model.should_replay_reasoning_content = asked.append
    server.add(Answer(calls=[("lookup", {})], reasoning="Hm."))
    await run_plain(agent)

    assert "reasoning_content" not in answer_sent_back(server)
    assert (asked[0].model, asked[0].reasoning.origin_model) == ("alias", "alias")


async def test_typed_output_on_a_server_where_a_schema_suppresses_calls(server, agent, run):
    def like_vllm(request):
        wants_call = "response_format" not in request.body and len(request.body["messages"]) < 3
        return Answer(calls=[("lookup", {"id": 7})]) if wants_call else improvise(request)

    server.default = like_vllm
    result = await run(agent.clone(output_type=Order))

    assert outputs_of(result) == ["order 7 has shipped"]
    assert result.final_output == Order(id=1, status="text")
    assert server.bodies[0]["tool_choice"] == "required"
    assert "final_output" not in json.dumps(result.to_input_list())


async def test_typed_output_on_a_server_that_cannot_force_a_call(server, agent, run):
    server.add(error(400, "tool_choice 'required' is not supported"), improvise)
    result = await run(agent.clone(output_type=Order))

    assert result.final_output == Order(id=1, status="text")
    assert [body["tool_choice"] for body in server.bodies] == ["required", "auto"]


async def test_with_tools_switched_off_the_schema_is_enforced(server, agent):
    server.add(improvise)
    await run_plain(agent.clone(output_type=Order, model_settings={"tool_choice": "none"}))

    assert server.bodies[0]["response_format"]["type"] == "json_schema"
    assert len(server.bodies[0]["tools"]) == 1


async def test_the_typed_answer_outranks_text_that_follows_it(server, agent):
    answer = call('{"response": [1]}', "final_output", id="a")
    server.add(sse(chunk(tool_calls=[answer]), chunk("stop", content="There you go.")))
    assert (await run_streamed(agent.clone(output_type=list[int]))).final_output == [1]


async def test_the_answer_tool_avoids_a_tool_of_the_same_name(server, agent):
    mine = function_tool(lambda: "mine", name_override="final_output")
    server.add(
        Answer(calls=[("final_output", {})]), Answer(calls=[("final_output_", {"response": 1})])
    )
    result = await run_plain(agent.clone(tools=[mine], output_type=int))

    assert (outputs_of(result), result.final_output) == (["mine"], 1)


@pytest.mark.parametrize(
    ("reply", "words"),
    [(completion(refusal="I cannot."), "I cannot"), (completion("content_filter"), "filter")],
)
async def test_a_refusal(server, agent, reply, words):
    server.add(reply)
    with pytest.raises(ModelRefusalError, match=words):
        await run_plain(agent)


async def test_a_filter_that_objects_after_some_text_flags_it(server, agent):
    server.add(sse(chunk(content="Well"), chunk("content_filter"), "[DONE]"))
    assert (await run_streamed(agent)).raw_responses[0].incomplete_reason == "content_filter"


async def test_a_failure_given_as_the_finish_reason(server, agent):
    server.add(completion("error", content="Well"))
    with pytest.raises(ModelBehaviorError, match="failed"):
        await run_plain(agent)


async def test_citations_and_log_probabilities(server, agent):
    cited = {"url": "https://a.example", "title": "A", "start_index": 0, "end_index": 2}
    message = {"content": "Hi", "annotations": [{"type": "url_citation", "url_citation": cited}]}
    logprobs = {"content": [{"token": "Hi", "logprob": -0.5, "bytes": None, "top_logprobs": []}]}
    server.add(Raw({"choices": [{"message": message, "logprobs": logprobs}]}))
    (part,) = (await run_plain(agent)).raw_responses[0].output[0].content

    assert (part.annotations[0].url, part.logprobs[0].logprob) == ("https://a.example", -0.5)


async def test_a_text_only_server_is_not_sent_a_tools_image(server):
    model = OpenAIChatCompletionsModel(
        "m", base_url=server.url, vendor=Vendor(takes_tool_media=False)
    )
    server.add(Answer(calls=[("photo", {})]), "Done.")
    await run_plain(Agent("a", model=model, tools=[photo]))

    assert "cannot be shown" in server.bodies[1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("tools", "item", "words"),
    [
        ([WebSearchTool()], {"role": "user", "content": "Hi"}, "WebSearchTool needs .* Responses"),
        ([], {"type": "item_reference", "id": "msg_1"}, "item_reference"),
        ([], {"role": "user", "content": [{"type": "input_image", "file_id": "f"}]}, "image_url"),
    ],
)
async def test_what_the_format_cannot_carry_is_refused(server, agent, tools, item, words):
    with pytest.raises(UserError, match=words):
        await run_plain(agent.clone(tools=tools), [item])
    assert not server.requests


async def test_a_stored_prompt_is_ignored_with_a_warning_or_refused(server, agent, caplog):
    agent.prompt = {"id": "pmpt_1"}
    await run_plain(agent)
    assert "prompt needs OpenAI's Responses API" in caplog.text

    agent.model = OpenAIChatCompletionsModel("m", None, None, True, base_url=server.url)
    with pytest.raises(UserError, match="prompt needs"):
        await run_plain(agent)


@pytest.mark.parametrize(
    ("finish_reason", "incomplete_reason"),
    [
        ("content_filter: RECITATION", "content_filter"),
        ("model_length", "max_output_tokens"),
        ("model_context_window_exceeded", "model_context_window_exceeded"),
        ("repetition", "repetition"),
        ("eos", None),
    ],
)
async def test_other_servers_words_for_a_cut_answer(server, finish_reason, incomplete_reason):
    server.add(completion(finish_reason, content="It was the"))
    model = OpenAIChatCompletionsModel("m", base_url=server.url)
    assert (await run_plain(Agent("a", model=model))).incomplete_reason == incomplete_reason


@pytest.mark.parametrize("finish_reason", ["abort", "network_error"])
async def test_other_servers_words_for_a_failure_in_mid_answer(server, finish_reason):
    server.add(completion(finish_reason, content="It was the"))
    with pytest.raises(ModelBehaviorError, match=finish_reason):
        await run_plain(Agent("a", model=OpenAIChatCompletionsModel("m", base_url=server.url)))
