import pytest

from batonpass import (
    Agent,
    RunConfig,
    Runner,
    RunState,
    TracingProcessor,
    add_trace_processor,
    function_tool,
    remove_trace_processor,
    trace,
)
from tests.support.runs import call, input_check, output_check, script


class Collector(TracingProcessor):
    def __init__(self):
        self.traces, self.spans = [], []

    def on_trace_start(self, trace):
        self.traces.append(trace)

    def on_span_start(self, span):
        self.spans.append(span)

    def on_trace_end(self, trace): ...
    def on_span_end(self, span): ...
    def shutdown(self): ...
    def force_flush(self): ...

    def tree(self, parent=None):
        children = [span for span in self.spans if span.parent_id == parent]
        return " ".join(
            span.span_data.type + (f"({inner})" if (inner := self.tree(span.span_id)) else "")
            for span in children
        )


@pytest.fixture
def collected():
    add_trace_processor(collector := Collector())
    yield collector
    remove_trace_processor(collector)


@function_tool
def secret() -> str:
    return "classified"


def desk():
    model = script(call("secret", "c1"), call("transfer_to_b", "h1"), "done")
    target = Agent("B", model=model, output_guardrails=[output_check(False)])
    checks = [input_check(False)]
    return Agent("A", model=model, tools=[secret], handoffs=[target], input_guardrails=checks)


async def test_a_run_is_one_trace(collected):
    result = await Runner.run(desk(), "Q", run_config=RunConfig(group_id="chat-1"))
    assert collected.tree() == (
        "task(agent(turn(guardrail function) turn(handoff)) agent(turn guardrail))"
    )
    assert [(t.trace_id, t.export()["group_id"]) for t in collected.traces] == [
        (result.trace_id, "chat-1")
    ]
    assert collected.spans[0].span_data.usage["total_tokens"] == 30


async def test_runs_join_the_current_trace_unless_disabled(collected):
    with trace("both"):
        await Runner.run(Agent("A", model=script("one")), "Q")
        await Runner.run(desk(), "Q", run_config=RunConfig(tracing_disabled=True))
        await Runner.run(Agent("A", model=script("two")), "Q")
    assert (len(collected.traces), collected.tree()) == (1, "task(agent(turn)) task(agent(turn))")


@pytest.mark.parametrize("sensitive", [True, False])
async def test_content_is_traced_only_if_allowed(collected, sensitive):
    await Runner.run(desk(), "Q", run_config=RunConfig(trace_include_sensitive_data=sensitive))
    assert ("classified" in str([span.export() for span in collected.spans])) == sensitive


async def test_a_restored_run_goes_on_in_its_trace(collected):
    tool = function_tool(lambda: "ok", name_override="ask", needs_approval=True)
    agent = Agent("A", model=script(call("ask", "c1"), "done"), tools=[tool])
    paused = await Runner.run(agent, "Q")
    state = await RunState.from_string(agent, paused.to_state().to_string())
    state.approve(paused.interruptions[0])
    await Runner.run(agent, state)
    assert {span.trace_id for span in collected.spans} == {paused.trace_id}
