"""The tracing API, and the options that shape a run's trace."""

import asyncio
import re
from contextlib import nullcontext

import agents
from agents import TracingProcessor, custom_span, get_current_span, get_current_trace, trace
from tests.compat.lab import NO_SESSION, ONCE, boom, scenario
from tests.compat.server import Fail, call


def busy(lab, does="ok"):
    b = lab.agent("B", "b", output_guardrails=[lab.guardrail("output")])
    return lab.agent(
        "A", call("f"), call("transfer_to_b"), tools=[lab.tool(does=does)], handoffs=[b]
    )


@scenario(
    NO_SESSION,
    config={
        "named": {"workflow_name": "w", "group_id": "g", "trace_metadata": {"a": "b"}},
        "own_id": {"trace_id": "trace_own"},
        "disabled": {"tracing_disabled": True},
        "no_content": {"trace_include_sensitive_data": False},
        "flat": {"tracing": {"include_task_and_turn_spans": False}},
    },
)
async def run_config(lab, config):
    await lab.run(busy(lab), config=config)
    lab.note("own id", [each.trace_id == "trace_own" for each in lab.traces])


@scenario(NO_SESSION, failing=["tool", "model"])
async def errors_without_content(lab, failing):
    agent = busy(lab, boom) if failing == "tool" else lab.agent("A", Fail())
    await lab.run(agent, config={"trace_include_sensitive_data": False})
    errors = str([span.error for span in lab.spans])
    lab.note("leaked", "boom" in errors or "scripted failure" in errors)


@scenario(NO_SESSION, outer=[False, True], inner=[False, True])
async def runs_in_one_trace(lab, outer, inner):
    agent = lab.agent("A", "one", "two")
    with trace("outer", group_id="g", disabled=outer), custom_span("step"):
        await lab.run(agent, config={"workflow_name": "inner", "tracing_disabled": inner})
        await lab.run(agent)


@scenario(NO_SESSION, disabled=[False, True])
async def spans_inside_a_tool(lab, disabled):
    def work(_):
        with custom_span("work", {"a": 1}) as span:
            lab.note("current", get_current_span() is span, get_current_trace().name)

    await lab.run(busy(lab, work), config={"tracing_disabled": disabled})
    lab.note("after", get_current_span(), get_current_trace())


@scenario(["streamed"], inside_a_trace=[False, True])
async def trace_of_a_streamed_run(lab, inside_a_trace):
    with trace("outer") if inside_a_trace else nullcontext():
        result = agents.Runner.run_streamed(lab.agent("A", "done"), "Q")
        at_once = result.trace and result.trace.trace_id
        await result.run_loop_task
    lab.note(
        "trace", at_once and at_once == lab.traces[0].trace_id, result.trace and result.trace.name
    )


@scenario(NO_SESSION)
async def switched_off(lab):
    agents.set_tracing_disabled(True)
    await lab.run(busy(lab))
    with trace("t") as off, custom_span("s") as span:
        lab.note("off", off.trace_id, off.export(), span.span_id, span.export())
    agents.set_tracing_disabled(False)


@scenario(NO_SESSION, fails=[False, True])
async def processor_order(lab, fails):
    class Listener(TracingProcessor):
        def heard(self, *what):
            lab.note(*what)
            if fails:
                boom()

        def on_trace_start(self, trace):
            self.heard("trace starts")

        def on_trace_end(self, trace):
            self.heard("trace ends")

        def on_span_start(self, span):
            self.heard("starts", span.span_data.type)

        def on_span_end(self, span):
            self.heard("ends", span.span_data.type)

        def force_flush(self):
            self.heard("flush")

        def shutdown(self):
            pass

    listener = Listener()
    agents.add_trace_processor(listener)
    await lab.run(busy(lab))
    agents.flush_traces()
    agents.remove_trace_processor(listener)
    lab.note("processors", len(agents.get_trace_processors()))


@scenario(NO_SESSION)
async def model_span_objects(lab):
    await lab.run(lab.agent("A", "done"))
    [data] = [span.span_data for span in lab.spans if span.span_data.type == "response"]
    lab.note("response", type(data.response), data.response.output_text, data.input)


@scenario(ONCE)
async def constructors(lab):
    with trace("t", metadata={"a": 1}) as whole:
        for span in [
            agents.agent_span("a", ["h"], ["t"], "str"),
            agents.task_span("t"),
            agents.turn_span(1, "a"),
            agents.function_span("f", "in", "out"),
            agents.generation_span([{"a": 1}], [{"b": 2}], "m", {"c": 3}, {"input_tokens": 1}),
            agents.response_span(),
            agents.handoff_span("a", "b"),
            agents.guardrail_span("g", True),
            agents.mcp_tools_span("s", ["t"]),
            custom_span("c"),
            custom_span("skipped", disabled=True),
        ]:
            with span:
                span.set_error({"message": "m", "data": {"k": 1}})
    exported = lab.spans[0].export()
    lab.note("keys", sorted(exported), exported["object"], sorted(whole.to_json()))
    lab.note("time", bool(re.fullmatch(r"[\d-]+T[\d:.]+\+00:00", exported["ended_at"])))
    lab.note("ids", re.sub(r"(?<=_)\w+", lambda m: str(len(m[0])), agents.gen_span_id()))
    lab.note("ids", re.sub(r"(?<=_)\w+", lambda m: str(len(m[0])), agents.gen_trace_id()))


@scenario(ONCE)
async def started_by_hand(lab):
    lab.note("no trace", custom_span("alone").export())
    whole = trace("t")
    whole.start(mark_as_current=True)
    first = custom_span("first", span_id="span_own")
    first.start()
    with custom_span("beside"), custom_span("under first", parent=first):
        custom_span("under the trace", parent=whole).start()
    first.finish()
    first.finish()

    async def branch(name):
        with custom_span(name):
            await asyncio.sleep(0)
            with custom_span(f"in {name}"):
                pass

    await asyncio.gather(branch("x"), branch("y"))
    with lab.noting_errors("block"), custom_span("fails"):
        boom()
    whole.finish(reset_current=True)
    lab.note("after", first.span_id, get_current_trace())
