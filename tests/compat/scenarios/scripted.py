"""`agents.testing`."""

from agents import ModelResponse, ModelRetryAdvice, ModelRetrySettings, Usage, retry_policies
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from tests.compat.lab import NO_SESSION, ONCE, Boom, scenario

DONE = [assistant_message("done")]
CALL = [function_call("f", {"x": 1}, call_id="c")]
USAGE = Usage(requests=1, input_tokens=3, output_tokens=4, total_tokens=7)


async def _echo(call):
    return [assistant_message(call.input[0]["content"])]


@scenario(
    NO_SESSION,
    steps={
        "lists": [CALL, DONE],
        "step": [ModelStep(DONE, USAGE, "own")],
        "fields": [{"output": DONE, "response_id": None}],
        "response": [ModelResponse(DONE, Usage(), "own")],
        "responder": [ModelStep.respond(_echo)],
        "error": [Boom()],
        "explicit_stream": [ModelStep.stream([], output=DONE)],
        "too_few": [CALL],
        "too_many": [DONE, DONE],
    },
    options={"default": {}, "traced": {"emit_traces": True, "default_usage": USAGE}},
)
async def script(lab, steps, options):
    model = ScriptedModel(steps, **options)
    await lab.run(lab.agent("A", model=model, tools=[lab.tool()], instructions="i"))
    for call in model.calls:
        lab.note(
            "call", call.system_instructions, call.input, call.tools, call.tracing, call.streamed
        )
    lab.note("ends", model.first_call.input, model.last_call.input, model.remaining_steps)
    with lab.noting_errors("assert_complete"):
        model.assert_complete()


@scenario(NO_SESSION, suggested=[True, False])
async def retry_advice(lab, suggested):
    failure = ModelStep.raise_error(Boom(), retry_advice=ModelRetryAdvice(suggested, retry_after=0))
    retry = ModelRetrySettings(1, policy=retry_policies.provider_suggested())
    model = ScriptedModel([failure, DONE])
    await lab.run(lab.agent("A", model=model, model_settings={"retry": retry}))


@scenario(
    ONCE,
    step={
        "text": "done",
        "bare_item": DONE[0],
        "unknown_field": {"nope": 1},
        "error": {"error": 1},
        "responder": {"responder": 1},
        "events": {"stream_events": 1},
        "conflict": {"error": Boom(), "responder": _echo},
        "advice": {"retry_advice": ModelRetryAdvice()},
    },
)
async def invalid_step(lab, step):
    model = ScriptedModel()
    try:
        model.extend([DONE, step])
    except Exception as error:
        lab.note("refused", error, error.reason, error.input_index, model.remaining_steps)
