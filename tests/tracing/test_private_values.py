"""A private value is masked in all of a trace: around the run, and before it was marked."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass

import pytest
from click.testing import CliRunner
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from batonpass import (
    Agent,
    OpenTelemetryProcessor,
    Private,
    Runner,
    RunState,
    add_trace_processor,
    custom_span,
    flush_traces,
    function_tool,
    trace,
)
from batonpass.cli.main import main
from batonpass.tracing import BatchTraceProcessor, TracingExporter, default_processor
from tests.support.runs import call, script

TOKEN = "Zq9x7w-Tok-4f9a77c2"


@dataclass
class Login:
    token: Private[str | None] = None


def assert_masked(store):
    exported = repr(store.export("last"))
    assert "[private: token]" in exported and TOKEN[:6] not in exported
    assert store.traces(search=TOKEN[:6]) == []
    on_disk = b"".join(path.read_bytes() for path in store.path.parent.iterdir())
    assert TOKEN[:6].lower().encode() not in on_disk.lower()


async def traced_around_a_run(pause):
    with trace(f"for {TOKEN}", group_id=TOKEN, metadata={"k": [TOKEN], "channel": "email"}):
        with custom_span(f"before {TOKEN}", {"k": TOKEN}) as before:
            before.set_error({"message": "x" * 262 + TOKEN, "data": None})
        with custom_span(f"around {TOKEN}", {"k": TOKEN}):
            pause()
            await Runner.run(Agent("A", model=script("ok")), "parcel", context=Login(TOKEN))
        pause()
        with custom_span("after", {"k": TOKEN}):
            pass


@pytest.mark.parametrize("pause", [lambda: None, flush_traces], ids=["queued", "flushed"])
async def test_what_is_traced_around_a_run_is_masked(store, pause):
    await traced_around_a_run(pause)
    assert_masked(store)
    [summary] = store.traces(search="email parcel around")
    assert summary.metadata == {"k": ["[private: token]"], "channel": "email"}


async def test_what_was_queued_before_the_run_is_masked_while_the_trace_is_open(store):
    agent = Agent("A", model=script("ok"))
    # The writer is held, so that all of it is one batch and there is nothing stored to rewrite.
    with default_processor()._backlog.handling, trace("w", metadata={"k": TOKEN}):
        with custom_span("before", {"k": TOKEN}):
            pass
        await Runner.run(agent, "Q", context=Login(TOKEN))
        assert_masked(store)


def logging_in(login, pause, **options):
    @function_tool(**options)
    def log_in(token: str) -> str:
        pause()
        login.token = token
        return "Welcome."

    return log_in


@pytest.mark.parametrize("pause", [lambda: None, flush_traces], ids=["queued", "flushed"])
@pytest.mark.parametrize("behavior", ["run_llm_again", "stop_on_first_tool"])
async def test_a_value_that_is_marked_after_the_user_typed_it(store, pause, behavior):
    login = Login()
    model = script([f"Trying {TOKEN}.", call("log_in", "c1", token=TOKEN)], "done")
    agent = Agent("A", model=model, tools=[logging_in(login, pause)], tool_use_behavior=behavior)
    # Enough messages for a shared block, and a last one that is cut short inside the value.
    texts = [f"It is {TOKEN}"] * 20 + ["parcel " + "x" * 283 + TOKEN + "x" * 681 + TOKEN]
    await Runner.run(agent, [{"role": "user", "content": t} for t in texts], context=login)
    assert_masked(store)
    assert store.model_call("last", 0).input[0]["content"] == "It is [private: token]"
    assert len(store.traces(search="parcel log_in")) == 1
    store.prune(max_age_days=0)
    with closing(sqlite3.connect(store.path)) as database:
        assert database.execute("SELECT count(*) FROM blocks").fetchone() == (0,)


async def test_a_value_that_is_marked_after_a_pause(store):
    login, model = Login(), script(call("log_in", "c1", token=TOKEN), "done")
    agent = Agent("A", model=model, tools=[logging_in(login, flush_traces, needs_approval=True)])
    saved = (await Runner.run(agent, f"It is {TOKEN}", context=login)).to_state().to_string()
    flush_traces()
    state = await RunState.from_string(agent, saved)
    state.approve(state.get_interruptions()[0])
    await Runner.run(agent, state, context=login)
    assert_masked(store)


async def test_another_trace_that_shares_a_block_is_left_whole(store):
    history, login = [{"role": "user", "content": TOKEN}] * 20, Login()
    other = await Runner.run(Agent("A", model=script("ok")), history)
    model = script(call("log_in", "c1", token=TOKEN), "done")
    agent = Agent("A", model=model, tools=[logging_in(login, flush_traces)])
    await Runner.run(agent, history, context=login)
    assert TOKEN not in repr(store.export("last"))
    assert store.model_call(other.trace_id, 0).input[0]["content"] == TOKEN


async def test_an_exporter_gets_masked_what_was_still_queued(store):
    exported = []

    class Keeper(TracingExporter):
        def export(self, items):
            exported.extend(item.export() for item in items)

    add_trace_processor(BatchTraceProcessor(Keeper()))
    await traced_around_a_run(lambda: None)
    flush_traces()
    assert exported[0]["group_id"] == "[private: token]"
    assert TOKEN not in repr(exported)


async def test_opentelemetry_gets_masked_the_spans_that_end_after_the_run_began(store):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    add_trace_processor(OpenTelemetryProcessor(provider, capture_content=True))
    await traced_around_a_run(lambda: None)
    _before, *others = exporter.get_finished_spans()
    assert others[-1].name == "invoke_workflow for [private: token]"
    assert TOKEN not in "".join(span.to_json() for span in others)


async def test_values_past_the_cap_are_stored_as_not_checked(store):
    context = {"plan": "pro", "rows": [f"row {n:03}" for n in range(300)], "city": "Lisbon"}
    agent = Agent("A", model=script("ok"), instructions="pro, row 299, Lisbon")
    await Runner.run(agent, "Q", context=context)
    assert store.model_call("last", 0).exposure == {
        "plan": ["too short to check"],
        "rows": ["not checked"],
        "city": ["not checked"],
    }
    shown = CliRunner().invoke(main, ["traces", "show", "last", "--call", "1"]).output
    assert "unknown (too short to check)" in shown and "not exposed" not in shown


async def test_a_table_in_the_context_keeps_its_doubts_and_not_its_keys(store):
    context = {"ages": {f"user{n}": 42 for n in range(150)}}
    await Runner.run(Agent("A", model=script("ok")), "42", context=context)
    assert store.model_call("last", 0).exposure == {"ages": ["too short to check"]}
