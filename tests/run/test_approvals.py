import json
from pathlib import Path

import pytest

from batonpass import (
    Agent,
    InputGuardrail,
    InputGuardrailTripwireTriggered,
    RunConfig,
    Runner,
    RunState,
    SQLiteSession,
    UserError,
    function_tool,
    handoff,
    remove_all_tools,
)
from batonpass import GuardrailFunctionOutput as Verdict
from tests.support.runs import WAITING, brief, call, input_check, script

SAMPLES = Path(__file__).parent / "samples"


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @function_tool(needs_approval=lambda ctx, arguments, call_id: arguments["amount"] > 10)
    def pay(amount: int) -> str:
        paid.append(amount)
        return f"paid {amount}"

    return pay


async def test_only_calls_that_the_rule_picks_wait(pay, paid):
    model = script([call("pay", "c1", amount=5), call("pay", "c2", amount=50)])
    result = await Runner.run(Agent("A", model=model, tools=[pay]), "Q")
    assert (result.final_output, paid) == (None, [5])
    assert [(i.name, i.call_id, i.arguments) for i in result.interruptions] == [
        ("pay", "c2", '{"amount":50}')
    ]


async def test_arguments_that_would_be_coerced_cannot_slip_past_the_rule():
    @function_tool(needs_approval=lambda ctx, arguments, call_id: arguments["account"] == 9)
    def close(account: int) -> str:
        return "closed"

    model = script([call("close", "c1", account="9"), call("close", "c2", account=8)])
    result = await Runner.run(Agent("A", model=model, tools=[close]), "Q")
    assert [request.call_id for request in result.interruptions] == ["c1"]


async def test_an_unanswered_call_keeps_waiting(pay, paid):
    agent = Agent("A", model=script(call("pay", "c1", amount=50)), tools=[pay])
    again = await Runner.run(agent, (await Runner.run(agent, "Q")).to_state())
    assert ([i.call_id for i in again.interruptions], paid) == (["c1"], [])


@pytest.mark.parametrize(
    ("message", "formatter", "told"),
    [
        (None, None, "Tool execution was not approved."),
        (None, lambda args: f"No {args.tool_name}.", "No pay."),
        ("Too much.", lambda args: "unused", "Too much."),
    ],
)
async def test_the_model_is_told_of_a_rejection(pay, paid, message, formatter, told):
    model = script(call("pay", "c1", amount=50), "ok")
    agent = Agent("A", model=model, tools=[pay])
    state = (await Runner.run(agent, "Q")).to_state()
    state.reject(state.get_interruptions()[0], rejection_message=message)
    await Runner.run(agent, state, run_config=RunConfig(tool_error_formatter=formatter))
    assert (model.last_call.input[-1]["output"], paid) == (told, [])


async def test_always_approve_covers_later_calls_of_that_agent_only(pay, paid):
    model = script(
        call("pay", "c1", amount=50),
        call("pay", "c2", amount=60),
        call("transfer_to_b", "h1"),
        call("pay", "c3", amount=70),
    )
    agent = Agent("A", model=model, tools=[pay], handoffs=[Agent("B", model=model, tools=[pay])])
    state = (await Runner.run(agent, "Q")).to_state()
    state.approve(state.get_interruptions()[0], always_approve=True)
    result = await Runner.run(agent, await RunState.from_json(agent, state.to_json()))
    assert (paid, result.interruptions[0].call_id) == ([50, 60], "c3")


async def test_a_verdict_is_bound_to_the_arguments_that_were_shown(pay):
    agent = Agent("A", model=script(call("pay", "c1", amount=50)), tools=[pay])
    result = await Runner.run(agent, "Q")
    altered = await RunState.from_string(
        agent, result.to_state().to_string().replace(":50", ":5000")
    )
    with pytest.raises(UserError, match="not waiting on call 'c1'"):
        altered.approve(result.interruptions[0])


async def test_nested_calls_with_one_id_are_answered_apart(pay, paid):
    model = script(
        [call("clerk", "a", input="x"), call("clerk", "b", input="y")],
        call("pay", "c1", amount=50),
        call("pay", "c1", amount=50),
        "first",
    )
    agent = Agent("A", model=model, tools=[Agent("Clerk", model=model, tools=[pay]).as_tool()])
    state = (await Runner.run(agent, "Q")).to_state()
    state.approve(state.get_interruptions()[0])
    result = await Runner.run(agent, state)
    assert (paid, [each.path for each in result.interruptions]) == ([50], [("b",)])


async def test_going_on_from_one_state_twice_does_not_repeat_the_call(pay, paid):
    model = script(call("pay", "c1", amount=50), ConnectionError(), "done")
    agent = Agent("A", model=model, tools=[pay])
    state = (await Runner.run(agent, "Q")).to_state()
    state.approve(state.get_interruptions()[0])
    with pytest.raises(ConnectionError):
        await Runner.run(agent, state)
    assert ((await Runner.run(agent, state)).final_output, paid) == ("done", [50])


async def test_a_tool_that_was_disabled_during_the_wait_does_not_run(pay, paid):
    model = script(call("pay", "c1", amount=50), "ok")
    agent = Agent("A", model=model, tools=[pay])
    state = (await Runner.run(agent, "Q")).to_state()
    state.approve(state.get_interruptions()[0])
    pay.is_enabled = False
    await Runner.run(agent, state)
    assert (model.last_call.input[-1]["output"], paid) == ("Tool 'pay' not found.", [])


async def test_a_late_approval_leaves_a_valid_history(pay):
    model = script(call("pay", "c1", amount=50), "hello", "it is paid", "bye")
    agent, session = Agent("A", model=model, tools=[pay]), SQLiteSession("s")
    state = (await Runner.run(agent, "pay", session=session)).to_state()
    await Runner.run(agent, "hi", session=session)
    assert brief(model.last_call.input) == ["user: pay", "call c1", f"c1 -> {WAITING}", "user: hi"]
    state.approve(state.get_interruptions()[0])
    await Runner.run(agent, state, session=session)
    await Runner.run(agent, "thanks", session=session)
    assert brief(model.last_call.input) == [
        "user: pay",
        "call c1",
        "c1 -> paid 50",
        "assistant: it is paid",
        "user: hi",
        "assistant: hello",
        "user: thanks",
    ]


async def test_added_input_follows_the_results_and_is_checked(pay):
    no_swearing = InputGuardrail(lambda ctx, agent, input: Verdict(None, "darn" in str(input)))
    model = script(call("pay", "c1", amount=50), "done")
    agent = Agent("A", model=model, tools=[pay], input_guardrails=[no_swearing])
    result = await Runner.run(agent, "Q")
    polite, rude = result.to_state(), result.to_state()
    for state, text in (polite, "by card"), (rude, "darn"):
        state.approve(result.interruptions[0])
        state.add_input(text)
    await Runner.run(agent, await RunState.from_json(agent, polite.to_json()))
    assert brief(model.last_call.input) == ["user: Q", "call c1", "c1 -> paid 50", "user: by card"]
    with pytest.raises(InputGuardrailTripwireTriggered):
        await Runner.run(agent, rude)


async def test_added_input_meets_the_starting_agents_guardrails_and_can_be_withdrawn(pay):
    no_swearing = InputGuardrail(lambda ctx, agent, input: Verdict(None, "darn" in str(input)))
    model = script(call("transfer_to_b", "h1"), call("pay", "c1", amount=50), "done")
    target = Agent("B", model=model, tools=[pay])
    agent = Agent("A", model=model, handoffs=[target], input_guardrails=[no_swearing])
    state = (await Runner.run(agent, "Q")).to_state()
    state.approve(state.get_interruptions()[0])
    state.add_input("darn")
    with pytest.raises(InputGuardrailTripwireTriggered):
        await Runner.run(agent, state)
    state.clear_pending_input()
    assert (await Runner.run(agent, state)).final_output == "done"


async def test_input_that_no_model_would_see_is_refused(pay):
    model = script(call("pay", "c1", amount=50))
    agent = Agent("A", model=model, tools=[pay], tool_use_behavior="stop_on_first_tool")
    with pytest.raises(UserError, match="would never see this input"):
        (await Runner.run(agent, "Q")).to_state().add_input("and this")


async def test_two_copies_of_a_state_both_reach_the_session(pay):
    model = script(call("pay", "c1", amount=50), "declined", "paid")
    agent, session = Agent("A", model=model, tools=[pay]), SQLiteSession("s")
    result = await Runner.run(agent, "Q", session=session)
    for answer in RunState.reject, RunState.approve:
        answer(state := result.to_state(), result.interruptions[0])
        await Runner.run(agent, state, session=session)
    assert brief(await session.get_items())[-3:] == ["call c1", "c1 -> paid 50", "assistant: paid"]


async def test_input_blocked_after_a_pause_is_not_stored(pay):
    model = script(call("pay", "c1", amount=50), call("transfer_to_b", "h1"), "unused")
    strict = Agent("B", model=model, input_guardrails=[input_check(True)])
    agent, session = Agent("A", model=model, tools=[pay], handoffs=[strict]), SQLiteSession("s")
    options = {"session": session, "run_config": RunConfig(run_handoff_input_guardrails=True)}
    state = (await Runner.run(agent, "Q", **options)).to_state()
    state.approve(state.get_interruptions()[0])
    with pytest.raises(InputGuardrailTripwireTriggered):
        await Runner.run(agent, state, **options)
    assert await session.get_items() == []


async def test_a_paused_runs_response_id_is_not_chained_onto(pay):
    model, session = script(call("pay", "c1", amount=50), "ok"), SQLiteSession("s")
    agent = Agent("A", model=model, tools=[pay])
    paused = await Runner.run(agent, "Q", session=session)
    await Runner.run(agent, "no", session=session, previous_response_id=paused.last_response_id)
    sent = model.last_call
    assert sent.previous_response_id is None
    assert brief(sent.input) == ["user: Q", "call c1", f"c1 -> {WAITING}", "user: no"]


async def test_the_caller_may_bring_the_result_of_a_stored_call(pay):
    model, session = script(call("pay", "c1", amount=50), "ok"), SQLiteSession("s")
    agent = Agent("A", model=model, tools=[pay])
    await Runner.run(agent, "Q", session=session)
    by_hand = {"type": "function_call_output", "call_id": "c1", "output": "paid by hand"}
    await Runner.run(agent, [by_hand], session=session)
    whole = ["user: Q", "call c1", "c1 -> paid by hand"]
    assert brief(model.last_call.input) == brief(await session.get_items())[:-1] == whole


def support_desk(model, pay):
    clerk = Agent("Clerk", model=model, tools=[pay])
    refunds = Agent("退款", model=model, tools=[clerk.as_tool()])
    to_refunds = handoff(refunds, "refunds", input_filter=remove_all_tools)
    return Agent(
        "Triage", model=model, handoffs=[to_refunds], input_guardrails=[input_check(False)]
    )


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("state-*.json")), ids=lambda path: path.name)
async def test_a_state_of_every_format_version_goes_on(sample, pay, paid):
    model = script("paid", "已退款")
    agent = support_desk(model, pay)
    state = await RunState.from_string(agent, sample.read_text(encoding="utf-8"))
    state.approve(state.get_interruptions()[0])
    result = await Runner.run(agent, state)
    assert (result.final_output, result.path, paid) == ("已退款", ["Triage", "退款"], [50])
    assert (result.context_wrapper.context, result.usage.total_tokens) == ({"user": "李雷"}, 50)
    assert brief(model.last_call.input) == ["user: 我要退款", "call c1", "c1 -> paid"]


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        (lambda saved: {"$schemaVersion": "1.26"}, "saved by the OpenAI Agents SDK"),
        (lambda saved: saved | {"$schemaVersion": "batonpass/99"}, "Upgrade batonpass"),
        (lambda saved: saved | {"journal": saved["journal"][:1] + saved["journal"][5:]}, "damaged"),
        (lambda saved: {"$schemaVersion": "batonpass/1"}, "damaged"),
        (lambda saved: [], "not a saved run state"),
    ],
)
async def test_an_unreadable_state_is_refused_with_the_cause(pay, change, complaint):
    saved = json.loads((SAMPLES / "state-1.json").read_text(encoding="utf-8"))
    with pytest.raises(UserError, match=complaint):
        await RunState.from_json(support_desk(script(), pay), change(saved))


async def test_a_changed_graph_is_refused_by_name(pay):
    saved = (SAMPLES / "state-1.json").read_text(encoding="utf-8")
    with pytest.raises(UserError, match="agent '退款', which cannot be reached"):
        await RunState.from_string(Agent("Triage"), saved)
    agent = support_desk(script(), pay)
    agent.handoffs[0].agent.tools[0].name = "renamed"
    with pytest.raises(UserError, match="unfinished call of 'clerk'"):
        await Runner.run(agent, await RunState.from_string(agent, saved))
