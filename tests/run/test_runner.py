import asyncio
import gc
import pickle
import subprocess
import sys
import weakref

import pytest

from batonpass import (
    Agent,
    AgentHooks,
    Budget,
    BudgetExceeded,
    GuardrailFunctionOutput,
    InputGuardrail,
    InputGuardrailTripwireTriggered,
    ItemHelpers,
    ModelBehaviorError,
    ModelInputData,
    ModelResponse,
    RunConfig,
    RunHooks,
    Runner,
    RunState,
    SQLiteSession,
    ToolContext,
    Usage,
    UserError,
    flush_traces,
    function_tool,
    handoff,
)
from batonpass.testing import ScriptedModel, assistant_message
from tests.support.mock_server import Answer, MockServer, error
from tests.support.runs import brief, call, input_check, script


@function_tool
def echo(text: str = "") -> str:
    return text


def recording(base, prefix, log):
    def hook(name):
        async def record(self, *args, **kwargs):
            log.append(f"{prefix}.{name}")

        return record

    return type("Hooks", (base,), {n: hook(n[3:]) for n in dir(base) if n.startswith("on_")})()


async def test_hooks_fire_in_order():
    log, model = [], script(call("echo", "c1"), call("transfer_to_b", "h1"), "done")
    target = Agent("B", model=model, hooks=recording(AgentHooks, "B", log))
    agent = Agent("A", model=model, tools=[echo], hooks=recording(AgentHooks, "A", log))
    agent.handoffs.append(handoff(target, on_handoff=lambda ctx: log.append("callback")))
    await Runner.run(agent, "Q", hooks=recording(RunHooks, "R", log))
    ask = "R.llm_start {0}.llm_start {0}.llm_end R.llm_end".format
    assert " ".join(log) == (
        f"R.agent_start A.start {ask('A')} R.tool_start A.tool_start R.tool_end A.tool_end "
        f"{ask('A')} callback R.handoff A.handoff "
        f"R.agent_start B.start {ask('B')} R.agent_end B.end"
    )


async def test_tools_of_one_turn_run_at_once_and_know_their_call():
    both = asyncio.Barrier(2)

    @function_tool
    async def meet(ctx: ToolContext) -> str:
        await both.wait()
        return f"{ctx.tool_name} {ctx.tool_call_id} {ctx.context}"

    model = script([call("meet", "c1"), call("meet", "c2")], "done")
    await Runner.run(Agent("A", model=model, tools=[meet]), "Q", context="mine")
    assert brief(model.last_call.input)[-2:] == ["c1 -> meet c1 mine", "c2 -> meet c2 mine"]


def judged_by(model):
    async def judge(ctx, agent, input):
        await Runner.run(Agent("Judge", model=model), input, context=ctx.context)
        return GuardrailFunctionOutput(None, False)

    return InputGuardrail(judge, run_in_parallel=False)


def with_nested_runs():
    model = script("fine", call("inner", "c1", input="x"), "inner", "done")
    inner = Agent("Inner", model=model).as_tool()
    return Agent("A", model=model, tools=[inner], input_guardrails=[judged_by(model)])


async def test_total_usage_includes_the_runs_of_guardrails():
    result = await Runner.run(with_nested_runs(), "Q")
    assert (result.usage.total_tokens, result.total_usage.total_tokens) == (30, 40)
    split = {name: usage.requests for name, usage in result.usage_by_agent.items()}
    assert split == {"Judge": 1, "A": 2, "Inner": 1}


@pytest.mark.parametrize(
    ("budget", "limit", "requests"),
    [
        (Budget(requests=2), "requests", 2),
        (Budget(tokens=25), "tokens", 3),
        (Budget(tool_calls=0), "tool_calls", 2),
    ],
)
async def test_a_budget_counts_nested_runs(budget, limit, requests):
    agent = with_nested_runs()
    with pytest.raises(BudgetExceeded) as caught:
        await Runner.run(agent, "Q", run_config=RunConfig(budget=budget))
    assert (caught.value.limit, len(agent.model.calls)) == (limit, requests)
    assert caught.value.run_data.new_items[0].tool_name == "inner"
    assert pickle.loads(pickle.dumps(caught.value)).limit == limit


async def test_a_budget_that_is_just_enough_is_not_exceeded():
    config = RunConfig(budget=Budget(tokens=40, requests=4, tool_calls=1, seconds=60))
    assert (await Runner.run(with_nested_runs(), "Q", run_config=config)).final_output == "done"


async def test_the_calls_that_a_budget_allows_are_finished_and_stored():
    model, session = script([call("echo", f"c{n}", text="x") for n in range(3)]), SQLiteSession("s")
    config = RunConfig(budget=Budget(tool_calls=2))
    with pytest.raises(BudgetExceeded):
        await Runner.run(
            Agent("A", model=model, tools=[echo]), "Q", session=session, run_config=config
        )
    assert brief(await session.get_items())[-2:] == ["c0 -> x", "c1 -> x"]


async def test_a_lost_chain_is_resent_through_the_request_filter(monkeypatch):
    def redact(data):
        items = [i | {"content": "***"} if "content" in i else i for i in data.model_data.input]
        return ModelInputData(items, None)

    lost = error(400, code="previous_response_not_found")
    with MockServer(Answer(calls=[("echo", {})]), lost, "done") as server:
        monkeypatch.setenv("OPENAI_API_KEY", "test")
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        config = RunConfig(call_model_input_filter=redact)
        agent = Agent("A", tools=[echo])
        await Runner.run(agent, "my number", auto_previous_response_id=True, run_config=config)
    assert [len(body["input"]) for body in server.bodies] == [1, 1, 3]
    assert server.bodies[-1]["input"][0]["content"] == "***"


async def test_a_repeated_call_does_not_put_a_chain_out_of_step():
    model = script(call("echo", "c1"), [call("echo", "c1"), call("echo", "c2", text="x")], "done")
    await Runner.run(Agent("A", model=model, tools=[echo]), "Q", auto_previous_response_id=True)
    sent = model.last_call
    assert (sent.previous_response_id, brief(sent.input)[1:]) == ("resp_1", ["call c2", "c2 -> x"])


async def test_a_tools_typed_output_keeps_its_type_when_restored():
    tool = function_tool(lambda: Budget(tokens=1), name_override="get")
    agent = Agent(
        "A",
        model=script(call("get", "c1")),
        tools=[tool],
        output_type=Budget,
        tool_use_behavior="stop_on_first_tool",
    )
    saved = (await Runner.run(agent, "Q")).to_state().to_string()
    restored = await Runner.run(agent, await RunState.from_string(agent, saved))
    assert restored.final_output == Budget(tokens=1)


async def test_a_time_budget_interrupts_a_tool():
    @function_tool
    async def hang() -> str:
        await asyncio.Event().wait()

    agent = Agent("A", model=script(call("hang", "c1")), tools=[hang])
    with pytest.raises(BudgetExceeded, match="seconds"):
        await Runner.run(agent, "Q", run_config=RunConfig(budget=Budget(seconds=0.05)))


@pytest.mark.parametrize("checks_handoffs", [False, True])
async def test_a_specialists_input_guardrails_run_on_request(checks_handoffs):
    model, session = script(call("transfer_to_b", "h1"), "done"), SQLiteSession("s")
    strict = Agent("B", model=model, input_guardrails=[input_check(True)])
    config = RunConfig(run_handoff_input_guardrails=checks_handoffs)
    run = Runner.run(
        Agent("A", model=model, handoffs=[strict]), "Q", run_config=config, session=session
    )
    if checks_handoffs:
        with pytest.raises(InputGuardrailTripwireTriggered):
            await run
        assert await session.get_items() == []
    else:
        assert (await run).final_output == "done"


async def test_a_guardrail_reads_the_latest_text_with_or_without_a_session():
    agent = Agent("A", model=script("a", "b", "c"), input_guardrails=[input_check(False)])
    session = SQLiteSession("s")
    for text, options in ("one", {}), ("two", {"session": session}), ("三", {"session": session}):
        result = await Runner.run(agent, text, **options)
        saw = result.input_guardrail_results[0].output.output_info["saw"]
        assert ItemHelpers.last_user_text(saw) == text


@pytest.mark.parametrize(
    "callback",
    [
        lambda history, new: new,
        lambda history, new: [dict(item) for item in history + new],
        lambda history, new: [item.update(content="edited") or item for item in history] + new,
    ],
)
async def test_a_session_input_callback_stores_only_the_new_message(callback):
    agent, session = Agent("A", model=script("one", "two")), SQLiteSession("s")
    for _ in range(2):
        config = RunConfig(session_input_callback=callback)
        await Runner.run(agent, "hi", session=session, run_config=config)
    stored = brief(await session.get_items())
    assert stored == ["user: hi", "assistant: one", "user: hi", "assistant: two"]


async def test_nested_history_does_not_repeat_a_message_in_the_input_list():
    model = script(["passing you on", call("transfer_to_b", "h1")], "done")
    agent = Agent("A", model=model, handoffs=[Agent("B", model=model)])
    result = await Runner.run(agent, "Q", run_config=RunConfig(nest_handoff_history=True))
    assert brief(result.to_input_list()).count("assistant: passing you on") == 1


async def test_the_last_agent_is_not_resumed_through_a_disabled_handoff():
    model, session = script(call("transfer_to_admin", "h1"), "a", "b", "c"), SQLiteSession("s")
    for_admins = handoff(Agent("Admin", model=model), is_enabled=lambda ctx, agent: ctx.context)
    agent, config = (
        Agent("A", model=model, handoffs=[for_admins]),
        RunConfig(resume_last_agent=True),
    )
    paths = [
        (await Runner.run(agent, "Q", context=is_admin, session=session, run_config=config)).path
        for is_admin in (True, True, False)
    ]
    assert paths == [["A", "Admin"], ["Admin"], ["A"]]


async def test_previous_response_id_sends_only_new_items():
    model = script(call("echo", "c1", text="x"), "done")
    agent = Agent("A", model=model, tools=[echo])
    result = await Runner.run(agent, "Q", previous_response_id="resp_0")
    assert [(each.previous_response_id, brief(each.input)) for each in model.calls] == [
        ("resp_0", ["user: Q"]),
        ("resp_1", ["c1 -> x"]),
    ]
    assert result.last_response_id == "resp_2"


async def test_previous_response_id_and_a_session_work_together():
    model, session = script("one", "two"), SQLiteSession("s")
    agent = Agent("A", model=model)
    first = await Runner.run(agent, "1", session=session)
    await Runner.run(agent, "2", session=session, previous_response_id=first.last_response_id)
    sent = model.last_call
    assert (sent.previous_response_id, brief(sent.input)) == ("resp_1", ["user: 2"])
    assert len(await session.get_items()) == 4


async def test_an_answer_cut_short_is_flagged_and_is_never_typed_output():
    cut = ModelResponse(
        [assistant_message("[1")], Usage(), None, incomplete_reason="max_output_tokens"
    )
    agent = Agent("A", model=ScriptedModel([cut, cut]))
    assert (await Runner.run(agent, "Q")).incomplete_reason == "max_output_tokens"
    with pytest.raises(ModelBehaviorError, match="cut short"):
        await Runner.run(agent.clone(output_type=list[int]), "Q")


async def test_a_correction_asks_for_the_answer_alone():
    model = script("three", '{"response": 3}')
    agent = Agent("A", model=model, tools=[echo], output_type=int)
    result = await Runner.run(agent, "Q", run_config=RunConfig(output_retries=1))
    assert [each.model_settings.tool_choice for each in model.calls] == [None, "none"]
    assert result.final_output == 3


async def test_a_lone_surrogate_is_replaced(monkeypatch):
    @function_tool
    def odd() -> str:
        return "b\ud800"

    session = SQLiteSession("s")
    with MockServer(Answer(calls=[("odd", {})]), "done") as server:
        monkeypatch.setenv("OPENAI_API_KEY", "test")
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        result = await Runner.run(Agent("A", tools=[odd]), "a\udfff", session=session)
    for items in server.bodies[1]["input"], await session.get_items(), result.to_input_list():
        assert (items[0]["content"], items[2]["output"]) == ("a\ufffd", "b\ufffd")
    assert "b\ufffd" in result.to_state().to_string()


@pytest.mark.parametrize(
    ("mistake", "raised", "complaint"),
    [
        ({"tools": [len]}, UserError, "'B' has 'len'.*@function_tool"),
        ({"tools": [Agent("C")]}, UserError, "'B' has 'C'.*as_tool"),
        ({"handoffs": ["C"]}, UserError, "'B'.*handoffs. List an Agent"),
        ({"input_guardrails": [print]}, UserError, "'B' has 'print'.*@input_guardrail"),
        ({"instructions": lambda ctx: ""}, TypeError, r"'B'.*\(context, agent\)"),
    ],
)
async def test_a_misdeclared_specialist_fails_before_anything_happens(mistake, raised, complaint):
    model, session = script(), SQLiteSession("s")
    with pytest.raises(raised, match=complaint):
        await Runner.run(
            Agent("A", model=model, handoffs=[Agent("B", **mistake)]), "Q", session=session
        )
    assert (len(model.calls), await session.get_items()) == (0, [])


def test_declarations_that_are_wrong_at_once_fail_at_once():
    with pytest.raises(TypeError, match="'A': tools must be a list"):
        Agent("A", tools=echo)
    with pytest.raises(UserError, match="'B' needs an on_handoff"):
        handoff(Agent("B"), input_type=int)


async def test_run_sync_works_inside_a_running_loop():
    assert Runner.run_sync(Agent("A", model=script("done")), "Q").final_output == "done"


async def test_no_agent_outlives_its_runs():
    alive = []
    for number in range(20):
        agent = Agent("A", model=script(call("echo", "c1"), "done"), tools=[echo])
        alive.append(weakref.ref(agent))
        if number % 2:
            await Runner.run(agent, "Q", context={"a": 1})
        else:
            async for _ in Runner.run_streamed(agent, "Q").stream_text():
                pass
    del agent
    await asyncio.sleep(0)
    flush_traces()
    gc.collect()
    assert [ref() for ref in alive] == [None] * 20


PLAIN_PROGRAM = """
import asyncio, sys
from {package} import Agent, Runner, SQLiteSession, function_tool

@function_tool
def echo(text: str) -> str:
    '''Echoes.'''
    return text

async def stream():
    print("".join([text async for text in Runner.run_streamed(agent, "Q").stream_text()]))

agent = Agent("A", tools=[echo])
print(Runner.run_sync(agent, "Q", session=SQLiteSession("s")).final_output)
asyncio.run(stream())
heavy = "openai mcp redis sqlalchemy cryptography xllamacpp opentelemetry dbos graphviz rich click"
print([name for name in heavy.split() if name in sys.modules])
"""


@pytest.mark.parametrize("package", ["batonpass", "agents"])
def test_a_plain_run_imports_neither_openai_nor_an_extra(package, monkeypatch):
    with MockServer(Answer(calls=[("echo", {"text": "x"})]), "one", "two") as server:
        monkeypatch.setenv("OPENAI_API_KEY", "test")
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        command = [sys.executable, "-W", "error", "-c", PLAIN_PROGRAM.format(package=package)]
        done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("one\ntwo\n[]\n", "")
