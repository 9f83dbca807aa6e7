"""Every model call of a run, a summary's too, is filtered, checked, hooked, counted and traced."""

import json
from dataclasses import dataclass

import pytest

from batonpass import (
    Agent,
    Budget,
    BudgetExceeded,
    ContextLeakError,
    FallbackModel,
    GuardrailFunctionOutput,
    InputGuardrailTripwireTriggered,
    ItemHelpers,
    ModelInputData,
    OpenAIProvider,
    Private,
    RunConfig,
    RunContextWrapper,
    RunHooks,
    Runner,
    RunState,
    SessionSettings,
    SQLiteSession,
    flush_traces,
    function_tool,
    input_guardrail,
)
from batonpass.evals import replay
from batonpass.tracing.store import TraceStore
from tests.support import conversations as items
from tests.support.counter import Counter
from tests.support.mock_server import MockServer
from tests.support.runs import call, input_check, script

CARD = "4242424242424242"


@dataclass
class Customer:
    token: Private[str] = "tok_83be1f"


class Summarised:
    """A session whose first turn has left the window."""

    def __init__(self, summary="They paid.", **fields):
        self.summariser, self.model = script(summary), script("answer")
        self.agent, self.session = Agent("A", model=self.model, **fields), SQLiteSession("s")

    async def run(self, text="hi", *, hooks=None, context=None, instructions=None, **config):
        first = [items.user(f"card {CARD}"), items.call("charge"), items.result("ledger line")]
        await self.session.add_items([*first, *items.exchanges(1)])
        window = SessionSettings(
            max_turns=1, summary_model=self.summariser, summary_instructions=instructions
        )
        config = RunConfig(session_settings=window, **config)
        options = {"hooks": hooks, "context": context, "run_config": config}
        return await Runner.run(self.agent, text, session=self.session, **options)


async def test_the_filter_sees_a_summarys_items_before_the_model_does():
    def hide(data):
        kept = [item for item in data.model_data.input if "call_id" not in item]
        return ModelInputData(json.loads(json.dumps(kept).replace(CARD, "****")), "Be brief.")

    await (run := Summarised()).run(call_model_input_filter=hide)
    sent = run.summariser.last_call
    assert "card ****" in str(sent.input) and sent.system_instructions == "Be brief."
    assert CARD not in str(sent.input) and "ledger line" not in str(sent.input)


async def test_a_summary_is_hooked_counted_and_traced_and_the_trace_still_replays():
    class Hooks(RunHooks):
        async def on_llm_start(self, context, agent, system_prompt, input_items):
            seen.append("start")

        async def on_llm_end(self, context, agent, response):
            seen.append(items.texts(response.items)[0])

    seen, run = [], Summarised()
    result = await run.run(hooks=Hooks())
    assert seen == ["start", "They paid.", "start", "answer"]
    assert {name: usage.requests for name, usage in result.usage_by_agent.items()} == {
        "(summary)": 1,
        "A": 1,
    }
    flush_traces()
    assert [each.agent for each in TraceStore().model_calls(result.trace_id)] == ["(summary)", "A"]
    assert TraceStore().trace(result.trace_id).path == result.path == ["A"]
    assert (await replay(result.trace_id, run.agent)).difference is None


async def test_a_summary_is_checked_for_private_values_and_takes_from_the_budget():
    with pytest.raises(ContextLeakError):
        await (run := Summarised()).run(context=Customer(), instructions="Use tok_83be1f.")
    assert not run.summariser.calls
    with pytest.raises(BudgetExceeded):
        await (run := Summarised()).run(budget=Budget(requests=1))
    assert (len(run.summariser.calls), len(run.model.calls)) == (1, 0)


async def test_a_failing_summary_model_is_passed_over_but_a_failing_filter_is_not(caplog):
    assert (await Summarised(OSError("down")).run()).final_output == "answer"
    assert "OSError: down" in caplog.text
    with pytest.raises(ZeroDivisionError):
        await (run := Summarised()).run(call_model_input_filter=lambda data: 1 / 0)
    assert not run.summariser.calls


@pytest.mark.parametrize("in_parallel", [True, False])
async def test_only_a_message_that_has_passed_its_guardrails_causes_a_summary(in_parallel):
    @input_guardrail(run_in_parallel=in_parallel)
    def polite(context, agent, input):
        return GuardrailFunctionOutput(None, "idiot" in ItemHelpers.last_user_text(input))

    with pytest.raises(InputGuardrailTripwireTriggered):
        await (run := Summarised(input_guardrails=[polite])).run("idiot")
    assert not run.summariser.calls
    result = await (run := Summarised(input_guardrails=[polite])).run()
    assert len(result.input_guardrail_results) == 1
    assert items.texts(run.model.last_call.input)[0].endswith("They paid.")
    assert items.texts(await run.session.get_items(4)) == ["q0", "a0", "hi", "answer"]


@pytest.mark.parametrize(("guarded", "summaries"), [(False, [True]), (True, [False, True])])
async def test_an_input_callback_runs_twice_only_if_guardrails_precede_a_summary(
    guarded, summaries
):
    def note(history, new):
        seen.append("They paid." in str(history))
        return history + new

    seen = []
    await Summarised(input_guardrails=[input_check(False)] * guarded).run(
        session_input_callback=note
    )
    assert seen == summaries


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_response_names_the_model_that_gave_it_also_once_saved(streamed):
    with MockServer("hello") as server:
        backup = OpenAIProvider(api_key="test", base_url=server.url).get_model("backup")
        agent = Agent("A", model=FallbackModel(script(OSError("down")), FallbackModel(backup)))
        if streamed:
            result = Runner.run_streamed(agent, "Q")
            await result.run_loop_task
        else:
            result = await Runner.run(agent, "Q")
    restored = await Runner.run(agent, await RunState.from_json(agent, result.to_state().to_json()))
    for [response] in (result.raw_responses, restored.raw_responses):
        assert (response.provider, response.model) == ("openai", "backup")


async def test_a_rejections_message_is_checked_for_private_values():
    counter = Counter()
    state = (await counter.say("refund 1", None, context=Customer())).to_state()
    state.reject(state.get_interruptions()[0], rejection_message=f"Not for {Customer()}")
    with pytest.raises(ContextLeakError):
        await counter.say(state, None)
    assert len(counter.model.calls) == 1


def asking(inner, how):
    if how == "input_builder":
        return inner.as_tool("ask", "Asks.", input_builder=lambda _: f"About {Customer()}")

    @function_tool
    async def ask(ctx: RunContextWrapper, input: str) -> str:
        text = f"About {ctx.context}"
        await Runner.run(inner, text if how == "text" else [{"role": "user", "content": text}])
        return "asked"

    return ask


@pytest.mark.parametrize("how", ["text", "items", "input_builder"])
async def test_only_what_the_end_user_typed_may_reach_an_inner_model(how):
    def run(text):
        inner = Agent("Inner", model=script("inner"))
        model = script(call("ask", "c1", input="go"), "done")
        agent = Agent("Outer", model=model, tools=[asking(inner, how)])
        return inner.model, Runner.run(agent, text, context=Customer())

    model, running = run("Hello")
    with pytest.raises(ContextLeakError, match=r"'token'.*'input'"):
        await running
    assert not model.calls
    model, running = run("My token is tok_83be1f")
    await running
    assert "tok_83be1f" in str(model.last_call.input)
