"""What must hold on each wire format, plain and streamed."""

import json

import pytest

from batonpass import (
    Agent,
    ModelBehaviorError,
    ModelSettings,
    ModelTracing,
    RunConfig,
    ToolOutputImage,
    function_tool,
)
from batonpass.models.switch import ModelRequestForbidden, set_model_requests_allowed
from tests.models.kit import PIXEL, Order, lookup, outputs_of, raw_events, run_plain, violations
from tests.support.mock_server import Answer, improvise


async def test_a_tool_runs_and_its_result_goes_back(server, model, run):
    server.add(Answer("Checking.", [("lookup", {"id": 7}), ("lookup", {"id": 8})]), "Both have.")
    result = await run(Agent("a", instructions="Be brief.", model=model, tools=[lookup]))

    assert result.final_output == "Both have."
    assert outputs_of(result) == ["order 7 has shipped", "order 8 has shipped"]
    sent = json.dumps(server.bodies[1])
    assert all(text in sent for text in ["Be brief.", "Checking.", *outputs_of(result)])
    usage = result.usage
    assert (usage.requests, usage.input_tokens, usage.total_tokens) == (2, 20, 30)
    assert usage.input_tokens_details.cached_tokens == 8
    assert result.raw_responses[0].request_id == "req_mock"
    assert server.requests[0].connection == server.requests[1].connection


async def test_any_text_passes_both_ways(server, model, run):
    server.add("退款 🎉 \0 \u2028 data: \ud83d")
    result = await run(Agent("a", model=model), "你好\0\udc80")

    assert result.final_output == "退款 🎉 \0 \u2028 data: \ufffd"
    assert json.dumps("你好\0\ufffd") in json.dumps(server.bodies[0])


async def test_an_answer_cut_by_the_token_limit_is_flagged(server, model, run):
    server.add(Answer("It has", cut_short=True))
    result = await run(Agent("a", model=model))

    assert result.final_output == "It has"
    assert result.raw_responses[-1].incomplete_reason == "max_output_tokens"


async def test_running_out_of_tokens_while_reasoning_is_an_error(server, model, run):
    server.add(Answer(reasoning="Let me see", cut_short=True))
    with pytest.raises(ModelBehaviorError, match="max_tokens"):
        await run(Agent("a", model=model))


async def test_a_call_cut_before_its_arguments_does_not_run(server, model, run):
    server.add(Answer(calls=[("lookup", "")], cut_short=True), "Sorry.")
    result = await run(Agent("a", model=model, tools=[lookup]))

    assert "shipped" not in outputs_of(result)[0]


@pytest.mark.parametrize("tools", [[], [lookup]], ids=["alone", "with tools"])
async def test_typed_output(server, model, run, tools):
    server.add(*[Answer(calls=[("lookup", {"id": 7})])] * len(tools), improvise)
    result = await run(Agent("a", model=model, tools=tools, output_type=Order))

    assert result.final_output == Order(id=1, status="text")
    assert len(outputs_of(result)) == len(tools)
    assert result.new_items[-1].type == "message_output_item"


async def test_typed_output_in_a_markdown_fence(server, model, run):
    server.add('```json\n{"id": 1, "status": "new"}\n```')
    result = await run(Agent("a", model=model, tools=[lookup], output_type=Order))

    assert result.final_output == Order(id=1, status="new")


async def test_images_reach_the_model_from_the_user_and_from_a_tool(server, model):
    @function_tool
    def photo() -> ToolOutputImage:
        return ToolOutputImage(image_url="https://images.example/parcel.png")

    server.add(Answer(calls=[("photo", {}), ("lookup", {})]), "A parcel.")
    question = [{"role": "user", "content": [{"type": "input_image", "image_url": PIXEL}]}]
    await run_plain(Agent("a", model=model, tools=[photo, lookup]), question)

    sent = json.dumps(server.bodies[1])
    assert "AAAA" in sent
    assert "parcel.png" in sent


async def test_extras_reach_the_wire(server, model):
    from openai import omit

    settings = ModelSettings(
        extra_headers={"X-Team": "a", "User-Agent": "mine", "X-Unset": omit},
        extra_query={"beta": True},
        extra_body={"seed": 1, "model": "other"},
        extra_args={"service_tier": "flex", "timeout": 5},
    )
    server.add("Hello.")
    await run_plain(Agent("a", model=model, model_settings=settings))

    (request,) = server.requests
    assert request.path.endswith("?beta=true")
    assert (request.headers["x-team"], request.headers["user-agent"]) == ("a", "mine")
    assert "x-unset" not in request.headers
    assert request.body.items() >= {"seed": 1, "model": "other", "service_tier": "flex"}.items()
    assert "timeout" not in request.body


async def test_an_argument_given_twice_is_refused(server, model):
    settings = ModelSettings(temperature=1, extra_args={"temperature": 0})
    with pytest.raises(TypeError, match="temperature"):
        await run_plain(Agent("a", model=model, model_settings=settings))
    assert not server.requests


async def test_raw_usage_is_kept_on_request(server, model, run):
    server.add("Hello.", "Hello.")
    kept = await run(Agent("a", model=model, model_settings={"preserve_raw_usage": True}))
    usual = await run(Agent("a", model=model))

    assert 5 in kept.raw_responses[0].raw_usage.values()
    assert usual.raw_responses[0].raw_usage is None


async def test_events_are_openai_objects_that_spell_the_answer(server, model):
    from openai.types.responses import ResponseCompletedEvent, ResponseTextDeltaEvent

    server.add(Answer("It has shipped.", reasoning="Easy one."))
    events = await raw_events(Agent("a", model=model))

    deltas = [event.delta for event in events if isinstance(event, ResponseTextDeltaEvent)]
    assert deltas == ["It ", "has ", "shipped."]
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert isinstance(events[-1], ResponseCompletedEvent)
    assert events[-1].response.output_text == "It has shipped."


async def test_events_match_the_published_schema(server, model):
    server.add(Answer("Checking.", [("lookup", {"id": 7})], "Easy one."), "Done.")
    for event in await raw_events(Agent("a", model=model, tools=[lookup])):
        if not hasattr(event, "response"):
            assert not violations("ResponseStreamEvent", event.model_dump(exclude_unset=True))


async def test_a_model_can_be_called_without_a_run(server, model):
    server.add("One.", "Two.")
    arguments = None, "Hi", ModelSettings(), [], None, [], ModelTracing.DISABLED

    response = await model.get_response(*arguments)
    events = [event async for event in model.stream_response(*arguments)]

    assert response.output[0].content[0].text == "One."
    assert events[-1].response.output_text == "Two."


async def test_a_subclass_that_overrides_the_public_methods_is_obeyed(server, model, run):
    class Shouting(type(model)):
        async def get_response(self, system_instructions, *args, **kwargs):
            return await super().get_response("SHOUT", *args, **kwargs)

        async def stream_response(self, system_instructions, *args, **kwargs):
            async for event in super().stream_response("SHOUT", *args, **kwargs):
                yield event

    server.add(Answer("HELLO", cut_short=True))
    result = await run(Agent("a", model=Shouting("m", base_url=server.url)))

    assert "SHOUT" in json.dumps(server.bodies[0])
    assert (result.final_output, result.usage.total_tokens) == ("HELLO", 15)
    assert result.raw_responses[0].incomplete_reason == "max_output_tokens"


@pytest.mark.parametrize("sensitive", [True, False])
async def test_the_model_span(server, model, run, spans, sensitive):
    server.add("A secret answer.")
    config = RunConfig(trace_include_sensitive_data=sensitive)
    await run(Agent("a", model=model), "A secret question.", run_config=config)

    (data,) = [
        each.span_data for each in spans if each.span_data.type in ("response", "generation")
    ]
    assert data.usage["total_tokens"] == 15
    assert str(vars(data)).count("A secret") == (2 if sensitive else 0)


async def test_the_switch_forbids_requests(server, model, run):
    set_model_requests_allowed(False)
    try:
        with pytest.raises(ModelRequestForbidden, match="'m'"):
            await run(Agent("a", model=model))
    finally:
        assert set_model_requests_allowed(True) is False
    assert not server.requests
