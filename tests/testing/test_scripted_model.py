import subprocess
import sys

import pytest

from batonpass import Agent, ModelResponse, RunConfig, Runner, Usage, function_tool
from batonpass.testing import (
    InvalidModelStep,
    ModelStep,
    ScriptedModel,
    UnconsumedModelSteps,
    UnexpectedModelCall,
    assistant_message,
    function_call,
)

DONE = [assistant_message("done")]


@function_tool
def double(number: int) -> int:
    return 2 * number


async def run(model, streamed=False, **options):
    agent = Agent("A", model=model, tools=[double], instructions="Be brief.")
    if not streamed:
        return await Runner.run(agent, "Q", **options)
    result = Runner.run_streamed(agent, "Q", **options)
    result.raw = [e.data async for e in result.stream_events() if e.type == "raw_response_event"]
    return result


@pytest.mark.parametrize("streamed", [False, True])
async def test_plays_its_steps_and_records_each_call(streamed):
    model = ScriptedModel([[function_call("double", {"number": 4}, call_id="c")], DONE])
    result = await run(model, streamed)

    assert result.final_output == "done"
    assert [call.streamed for call in model.calls] == [streamed, streamed]
    assert model.first_call.input == [{"role": "user", "content": "Q"}]
    assert model.first_call.system_instructions == "Be brief."
    assert model.last_call.input[-1]["output"] == "8"
    model.assert_complete()


async def test_a_recorded_call_cannot_be_changed():
    model = ScriptedModel([DONE])
    await run(model)
    model.last_call.input[0]["content"] = "changed"
    assert model.last_call.input[0]["content"] == "Q"


async def echo(call):
    return [assistant_message(call.input[0]["content"])]


@pytest.mark.parametrize(
    "step",
    [
        [
            {
                "type": "message",
                "role": "assistant",
                "content": [{"type": "output_text", "text": "Q"}],
            }
        ],
        {"output": [assistant_message("Q")]},
        ModelResponse([assistant_message("Q")], Usage(), None),
        ModelStep.respond(echo),
    ],
)
async def test_every_form_of_step(step):
    assert (await run(ScriptedModel([step]))).final_output == "Q"


async def test_a_steps_own_usage_wins_over_the_default():
    steps = [[function_call("double", {"number": 1}, call_id="c")]]
    steps.append(ModelStep(DONE, Usage(requests=1, total_tokens=100)))
    result = await run(ScriptedModel(steps, default_usage=Usage(requests=1, total_tokens=5)))
    assert (result.usage.requests, result.usage.total_tokens) == (2, 105)


async def test_raw_usage_is_given_only_when_asked_for():
    model = ScriptedModel([ModelStep(DONE, raw_usage={"a": 1})] * 2)
    asking = RunConfig(model_settings={"preserve_raw_usage": True})
    assert (await run(model)).raw_responses[0].raw_usage is None
    assert (await run(model, run_config=asking)).raw_responses[0].raw_usage == {"a": 1}


async def test_streams_each_item_as_a_provider_would():
    reasoning = {
        "id": "r",
        "type": "reasoning",
        "summary": [{"type": "summary_text", "text": "hm"}],
    }
    call = function_call("double", {"number": 1}, call_id="c")
    events = (await run(ScriptedModel([[reasoning, call], DONE]), streamed=True)).raw

    deltas = [(event.type, event.item_id, event.delta) for event in events if "delta" in event.type]
    assert deltas == [
        ("response.reasoning_summary_text.delta", "r", "hm"),
        ("response.function_call_arguments.delta", "c", '{"number":1}'),
        ("response.output_text.delta", "scripted-message", "done"),
    ]
    assert events[-1].response.output_text == "done"


async def test_streams_exactly_the_events_that_a_step_gives():
    async def events(call):
        yield {"type": "response.output_text.delta", "delta": call.system_instructions}
        yield {"type": "response.completed", "response": {"id": "r", "output": DONE}}

    result = await run(ScriptedModel([ModelStep.stream(events)]), streamed=True)
    assert [event.type for event in result.raw] == [
        "response.output_text.delta",
        "response.completed",
    ]
    assert (result.raw[0].delta, result.final_output) == ("Be brief.", "done")


@pytest.mark.parametrize("streamed", [False, True])
async def test_an_answer_can_be_cut_short(streamed):
    step = ModelResponse(DONE, Usage(), "r", incomplete_reason="max_output_tokens")
    assert (await run(ScriptedModel([step]), streamed)).incomplete_reason == "max_output_tokens"


async def test_raises_a_scripted_error():
    with pytest.raises(ZeroDivisionError):
        await run(ScriptedModel([ZeroDivisionError()]))


async def test_says_when_the_run_and_the_script_differ_in_length():
    with pytest.raises(UnexpectedModelCall) as too_few:
        await run(ScriptedModel())
    assert (too_few.value.call_index, too_few.value.call.system_instructions) == (0, "Be brief.")

    with pytest.raises(UnconsumedModelSteps) as too_many:
        ScriptedModel([DONE, DONE]).assert_complete()
    assert too_many.value.remaining_steps == 2


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        ("done", "invalid_input"),
        (DONE[0], "invalid_input"),
        ({"outptu": DONE}, "unsupported_field"),
        ({"error": ValueError(), "responder": echo}, "conflicting_outcomes"),
    ],
)
def test_an_invalid_step_is_refused_with_those_given_beside_it(step, reason):
    model = ScriptedModel()
    with pytest.raises(InvalidModelStep) as refused:
        model.extend([DONE, step])
    assert (refused.value.reason, refused.value.input_index, model.remaining_steps) == (
        reason,
        1,
        0,
    )


def test_importing_it_loads_neither_pytest_nor_openai():
    program = "import sys, batonpass.testing; print({'pytest', 'openai'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
