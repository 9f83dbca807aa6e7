"""Traces, spans and processors, as programs written for the OpenAI Agents SDK use them."""

import asyncio
import contextvars
import re
from dataclasses import dataclass, field

import pytest

from batonpass import tracing
from batonpass.base.privacy import Privacy, current_privacy
from batonpass.tracing import custom_span, get_current_span, get_current_trace, trace


class Heard(tracing.TracingProcessor):
    def __init__(self):
        self.events, self.spans = [], []

    def on_trace_start(self, trace):
        self.events.append(("trace start", trace.name))

    def on_trace_end(self, trace):
        self.events.append(("trace end", trace.name))

    def on_span_start(self, span):
        self.events.append(("span start", span.span_data.type))

    def on_span_end(self, span):
        self.events.append(("span end", span.span_data.type))
        self.spans.append(span.export())

    def shutdown(self):
        pass

    def force_flush(self):
        pass


@pytest.fixture
def heard(store):
    tracing.add_trace_processor(processor := Heard())
    return processor


@pytest.fixture
def provider():
    original = tracing.get_trace_provider()
    tracing.set_trace_provider(tracing.DefaultTraceProvider())
    yield tracing.get_trace_provider()
    tracing.set_trace_provider(original)


def test_spans_nest_and_processors_hear_of_them_in_order(heard):
    with trace("w", group_id="g") as whole, tracing.agent_span("A") as outer, custom_span("c"):
        assert get_current_trace() is whole
    assert get_current_trace() is get_current_span() is None
    assert heard.events == [
        ("trace start", "w"),
        ("span start", "agent"),
        ("span start", "custom"),
        ("span end", "custom"),
        ("span end", "agent"),
        ("trace end", "w"),
    ]
    assert [span["parent_id"] for span in heard.spans] == [outer.span_id, None]
    assert re.fullmatch("trace_[0-9a-f]{32}", whole.trace_id)
    assert re.fullmatch("span_[0-9a-f]{24}", outer.span_id)
    assert outer.started_at <= outer.ended_at and outer.ended_at.endswith("+00:00")


@pytest.mark.parametrize(
    ("span", "exported"),
    [
        (
            tracing.function_span("f", "", 0),
            {"type": "function", "name": "f", "input": "", "output": "0", "mcp_data": None},
        ),
        (
            tracing.task_span("t"),
            {"type": "custom", "name": "task", "data": {"sdk_span_type": "task", "name": "t"}},
        ),
        (
            tracing.response_span({"id": "resp_1"}),
            {"type": "response", "response_id": "resp_1", "usage": None},
        ),
        (tracing.handoff_span("A"), {"type": "handoff", "from_agent": "A", "to_agent": None}),
        (tracing.mcp_tools_span("s", ["t"]), {"type": "mcp_tools", "server": "s", "result": ["t"]}),
        (custom_span("c"), {"type": "custom", "name": "c", "data": {}}),
    ],
)
def test_exported_data(span, exported):
    assert span.span_data.export() == exported


def test_a_response_set_as_a_dict_is_read_as_an_object():
    assert tracing.response_span({"id": "resp_1"}).span_data.response.id == "resp_1"


def test_nothing_is_recorded_outside_a_trace_or_under_what_is_disabled(heard):
    with custom_span("no trace") as span:
        assert span.export() is None
    with trace("off", disabled=True), custom_span("c"):
        assert not tracing.is_recording()
    with trace("on"), custom_span("off", disabled=True), custom_span("c"):
        assert not tracing.is_recording()
    assert heard.events == [("trace start", "on"), ("trace end", "on")]


def test_the_environment_turns_tracing_off_and_the_program_overrules_it(provider, monkeypatch):
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "True")
    assert trace("w").export() is None
    tracing.set_tracing_disabled(False)
    assert trace("w").export()["workflow_name"] == "w"


def test_a_provider_may_bring_its_own_clock_and_ids(provider):
    class Frozen(tracing.DefaultTraceProvider):
        def time_iso(self):
            return "2020-01-02T03:04:05.678901+00:00"

        def gen_span_id(self):
            return "span_1"

    tracing.set_trace_provider(Frozen())
    with trace("w"), custom_span("c") as span:
        pass
    assert (span.span_id, span.ended_at) == ("span_1", "2020-01-02T03:04:05.678901+00:00")


def test_an_explicit_parent_wins_over_the_current_one(heard):
    with trace("w") as whole, custom_span("outer") as outer:
        assert custom_span("c", parent=whole).parent_id is None
    assert custom_span("c", parent=outer).parent_id == outer.span_id


async def test_concurrent_tasks_keep_their_own_parents(heard):
    async def branch(name):
        with custom_span(name) as span:
            await asyncio.sleep(0)
            return custom_span("leaf").parent_id == span.span_id

    with trace("w"):
        assert await asyncio.gather(branch("a"), branch("b")) == [True, True]


def test_a_span_may_be_finished_from_another_context(heard):
    with trace("w"):
        span = custom_span("c")
        contextvars.copy_context().run(span.start, mark_as_current=True)
        span.finish(reset_current=True)
        span.finish()
    assert len(heard.spans) == 1


def test_a_failing_processor_stops_neither_the_program_nor_the_others(heard, caplog):
    class Broken(Heard):
        def on_span_end(self, span):
            raise RuntimeError("broken")

    tracing.set_trace_processors([Broken(), heard])
    with trace("w"), custom_span("c"):
        pass
    assert len(heard.spans) == 1
    assert "Broken failed in on_span_end" in caplog.text


def test_a_saved_trace_goes_on_and_its_key_is_saved_only_on_request(heard):
    first = trace("w", group_id="g", metadata={"a": "b"}, tracing={"api_key": "sk-secret"})
    assert "sk-secret" not in str(first.to_json())
    again = tracing.resume_trace(first.to_json(include_tracing_api_key=True))
    assert (again.export(), again.tracing_api_key) == (first.export(), "sk-secret")


@dataclass
class Account:
    token: str = field(repr=False)


def traced_under(privacy, data):
    def run():
        current_privacy.set(privacy)
        with trace("w"), custom_span("c", {"held": data}) as span:
            span.set_error({"message": f"failed on {data}", "data": {"held": data}})

    contextvars.copy_context().run(run)


@pytest.mark.parametrize(
    "data",
    ['a 12"34\\ b', {'12"34\\': 1}, [1, 2, 3, {"deep": ['12"34\\']}], Account('12"34\\'), 77881234],
)
def test_private_values_are_masked_in_any_shape(heard, store, data):
    before = repr(data)
    traced_under(Privacy(lambda: lambda text: re.sub(r'12"34\\|77881234', "[masked]", text)), data)
    for kept in str(heard.spans[0]["span_data"]), str(store.steps("last")[0].data):
        assert "[masked]" in kept
        assert '12"34' not in kept and "77881234" not in kept
    assert repr(data) == before


def test_a_tools_result_is_masked_as_it_is_exported(heard):
    def run():
        current_privacy.set(Privacy(lambda: lambda text: text.replace("secret", "[masked]")))
        with trace("w"), tracing.function_span("f", output={"token": b"secret"}):
            pass

    contextvars.copy_context().run(run)
    assert heard.spans[0]["span_data"]["output"] == "{'token': b'[masked]'}"


def test_withheld_content_reaches_no_processor(heard):
    traced_under(Privacy(withhold_content=True), "my diagnosis")
    assert heard.spans[0]["error"]
    assert "diagnosis" not in str(heard.spans)
