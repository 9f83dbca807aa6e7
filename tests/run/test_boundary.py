from __future__ import annotations

import json
import logging
import traceback
from dataclasses import dataclass, field

import pytest
from pydantic import BaseModel, SecretStr

from batonpass import (
    Agent,
    ContextLeakError,
    ModelInputData,
    Private,
    RunConfig,
    RunContextWrapper,
    Runner,
    RunState,
    RunStore,
    SQLiteSession,
    UserError,
    function_tool,
    handoff,
)
from batonpass.tracing.store import TraceStore
from tests.support.runs import brief, call, script

TOKEN = 'it\'s "sk"-密钥\n9z3'


@dataclass
class Account:
    plan: str = "platinum"
    token: Private[str] = TOKEN


@dataclass
class Customer:
    name: str = "李雷"
    city: str = "Lisbon"
    order: int = 88231
    pin: str = "123"
    account: Account = field(default_factory=Account)


def returning(make, **options):
    @function_tool(name_override="lookup", **options)
    def lookup(ctx: RunContextWrapper[Customer], query: str = "") -> object:
        return make(ctx.context)

    return lookup


def injecting(text):
    def inject(data):
        passage = {"role": "system", "content": text}
        return ModelInputData([passage, *data.model_data.input], data.model_data.instructions)

    return RunConfig(call_model_input_filter=inject)


async def test_exposure_names_each_fields_channels():
    agent = Agent(
        "A",
        model=script(call("lookup", "c1"), "done"),
        instructions=lambda ctx, agent: f"Serve {ctx.context.name}, PIN {ctx.context.pin}.",
        tools=[returning(lambda c: json.dumps({"name": c.name, "plan": c.account.plan}))],
    )
    result = await Runner.run(
        agent, "order 88231", context=Customer(), run_config=injecting("Lisbon")
    )
    assert result.exposure() == {
        "name": ["instructions", "tool:lookup"],
        "city": ["filter"],
        "order": ["input"],
        "pin": ["too short to check"],
        "account.plan": ["tool:lookup"],
        "account.token": [],
    }


async def test_exposure_counts_only_what_a_model_was_sent():
    tool = returning(lambda context: context["city"])
    agent = Agent(
        "A",
        model=script(call("lookup", "c1")),
        tools=[tool],
        tool_use_behavior="stop_on_first_tool",
    )
    dropping = RunConfig(call_model_input_filter=lambda data: ModelInputData([], None))
    context = {"city": "Lisbon", "user": {"name": "Robin"}}
    result = await Runner.run(agent, "I am Robin", context=context, run_config=dropping)
    assert result.exposure() == {"city": [], "user.name": []}


async def test_exposure_follows_agent_tools():
    model = script(call("inner", "c1", input="go"), "ok", "done")
    inner = Agent("Inner", model=model, instructions=lambda ctx, agent: ctx.context.city)
    result = await Runner.run(
        Agent("A", model=model, tools=[inner.as_tool()]), "Q", context=Customer()
    )
    assert result.exposure()["city"] == ["instructions"]


@pytest.mark.parametrize(
    "spell",
    [
        lambda c: c.account.token,
        lambda c: c,
        lambda c: {"auth": c.account.token},
        lambda c: json.dumps(c.account.token),
        lambda c: json.dumps(c.account.token, ensure_ascii=False),
        lambda c: {"body": json.dumps(c.account.token)},
        lambda c: {"type": "text", "text": c.account.token},
    ],
)
async def test_a_tool_result_cannot_carry_a_private_value(spell):
    model, session = script(call("lookup", "c1")), SQLiteSession("s")
    agent = Agent("A", model=model, tools=[returning(spell)])
    with pytest.raises(ContextLeakError) as caught:
        await Runner.run(agent, "Q", context=Customer(), session=session)
    assert (caught.value.field, caught.value.channel) == ("account.token", "tool:lookup")
    assert "9z3" not in str(caught.value)
    assert brief(await session.get_items()) == ["user: Q"]


async def test_instructions_are_stopped_before_the_request_and_the_session():
    model, session = script(), SQLiteSession("s")
    agent = Agent("A", model=model, instructions=lambda ctx, agent: f"Context: {ctx.context}")
    with pytest.raises(ContextLeakError, match=r"'account.token'.*'instructions'"):
        await Runner.run(agent, "Q", context=Customer(), session=session)
    assert (len(model.calls), await session.get_items()) == (0, [])


async def test_every_kind_of_filter_is_stopped():
    leak = {"role": "system", "content": TOKEN}
    model = script(call("transfer_to_b", "h1"))
    leaky = handoff(Agent("B", model=model), input_filter=lambda d: d.clone(input_history=(leak,)))
    agent = Agent("A", model=model, handoffs=[leaky])
    callback = RunConfig(session_input_callback=lambda history, new: [leak, *new])
    for config in injecting(TOKEN), callback, None:
        with pytest.raises(ContextLeakError, match="'filter'"):
            await Runner.run(
                agent, "Q", context=Customer(), run_config=config, session=SQLiteSession("s")
            )
    assert len(model.calls) == 1


async def test_a_leak_in_an_agent_tool_is_not_turned_into_a_result():
    model = script(call("inner", "c1", input="go"))
    inner = Agent("Inner", model=model, instructions=lambda ctx, agent: ctx.context.account.token)
    with pytest.raises(ContextLeakError):
        await Runner.run(Agent("A", model=model, tools=[inner.as_tool()]), "Q", context=Customer())


async def test_redaction_lets_the_run_go_on():
    model = script(call("lookup", "c1"), "done")
    agent = Agent("A", model=model, tools=[returning(lambda c: f"<{c.account.token}>")])
    config = RunConfig(on_context_leak="redact")
    result = await Runner.run(agent, "Q", context=Customer(), run_config=config)
    assert model.last_call.input[-1]["output"] == "<[private: account.token]>"
    assert "9z3" not in result.to_state().to_string()


async def test_what_the_user_typed_is_no_leak():
    model = script(call("lookup", "c1", query=TOKEN), call("transfer_to_b", "h1"), "done")
    agent = Agent(
        "A",
        model=model,
        tools=[returning(lambda c: f"no match for {c.account.token}")],
        handoffs=[Agent("B", model=model)],
    )
    config = RunConfig(nest_handoff_history=True)
    result = await Runner.run(agent, f"is {TOKEN} right?", context=Customer(), run_config=config)
    assert result.final_output == "done"


@dataclass
class Wallet:
    card: Private[dict]
    account: Account | None = None
    url: str = ""


async def test_knowing_one_member_of_a_private_field_unlocks_no_other():
    tool = returning(lambda wallet: wallet.card)
    agent = Agent("A", model=script(call("lookup", "c1", query="Alice")), tools=[tool])
    with pytest.raises(ContextLeakError):
        await Runner.run(agent, "Q", context=Wallet({"holder": "Alice", "number": "4242 4242"}))


async def test_a_private_field_that_appears_in_mid_run_is_masked():
    def log_in(context):
        context["account"] = Account()
        return TOKEN

    agent = Agent("A", model=script(call("lookup", "c1"), "done"), tools=[returning(log_in)])
    config = RunConfig(on_context_leak="redact")
    result = await Runner.run(agent, "Q", context={}, run_config=config)
    steps = repr(TraceStore().steps(result.trace_id))
    assert "[private: account.token]" in steps
    assert "9z3" not in steps


async def test_a_filter_cannot_slip_a_value_in_beside_known_text():
    def add_image(data):
        image = {"type": "input_image", "image_url": f"https://example.com/{TOKEN}"}
        content = [{"type": "input_text", "text": "Q"}, image]
        return ModelInputData([{"role": "user", "content": content}], None)

    config = RunConfig(call_model_input_filter=add_image)
    with pytest.raises(ContextLeakError):
        await Runner.run(Agent("A", model=script()), "Q", context=Customer(), run_config=config)


async def test_a_handoff_filter_cannot_slip_a_value_in_by_editing_in_place():
    def edit(data):
        data.new_items[-1].raw_item["output"] = TOKEN
        return data

    model = script(call("transfer_to_b", "h1"))
    agent = Agent("A", model=model, handoffs=[handoff(Agent("B", model=model), input_filter=edit)])
    with pytest.raises(ContextLeakError):
        await Runner.run(agent, "Q", context=Customer())


async def test_an_error_handlers_answer_is_checked_before_it_joins_the_history():
    handlers = {"max_turns": lambda failure: f"Sorry, {failure.context.context}"}
    with pytest.raises(ContextLeakError):
        await Runner.run(Agent("A"), "Q", context=Customer(), max_turns=0, error_handlers=handlers)


async def test_a_public_copy_of_a_private_value_is_not_saved(tmp_path):
    def link(wallet):
        wallet.url = f"/pay?key={wallet.account.token}"

    agent = Agent("A", model=script(call("lookup", "c1"), "done"), tools=[returning(link)])
    store = RunStore(tmp_path / "runs.db")
    for _ in range(2):  # the second call restores the finished run
        wallet = Wallet({}, Account())
        result = await Runner.run(agent, "Q", context=wallet, run_id="r", store=store)
        assert wallet.url == f"/pay?key={TOKEN}"
        assert "9z3" not in result.to_state().to_string()
    assert not any("密钥".encode() in path.read_bytes() for path in tmp_path.iterdir())


class Login(BaseModel):
    password: Private[SecretStr] | None = None


class Plain:
    key: Private[int]

    def __init__(self):
        self.key = 424242


@dataclass
class Ledger:
    accounts: list[Account]


@pytest.mark.parametrize(
    ("context", "text", "name"),
    [
        (Ledger([Account(token=f"t-{n:03}") for n in range(500)]), "t-499", "accounts.499.token"),
        (Login(password=SecretStr("hunter2")), "hunter2", "password"),
        (Plain(), "424242", "key"),
        ({"accounts": [Account(token="王五")]}, "王五", "accounts.0.token"),
    ],
)
async def test_private_fields_are_found_in_any_kind_of_context(context, text, name):
    with pytest.raises(ContextLeakError) as caught:
        await Runner.run(Agent("A", model=script(), instructions=text), "Q", context=context)
    assert caught.value.field == name


async def test_errors_logs_and_traces_are_masked(caplog):
    def fail(context):
        logging.getLogger("openai.agents").warning("using %s", context.account.token)
        raise KeyError(context.account.token)

    tool = returning(fail, failure_error_function=None)
    agent = Agent("A", model=script(call("lookup", "c1")), tools=[tool])
    config = RunConfig(trace_id="trace_" + "b0" * 16)
    with pytest.raises(UserError) as caught:
        await Runner.run(agent, f"mine is {TOKEN}", context=Customer(), run_config=config)
    store = TraceStore()
    stored = repr((store.steps(config.trace_id), store.model_calls(config.trace_id)))
    for text in "".join(traceback.format_exception(caught.value)), caplog.text, stored:
        assert "[private: account.token]" in text
        assert "9z3" not in text


async def test_saved_state_leaves_private_values_to_the_caller():
    model = script(call("lookup", "c1"), "done")
    tool = returning(lambda c: len(c.account.token), needs_approval=True)
    agent = Agent("A", model=model, tools=[tool])
    saved = (await Runner.run(agent, "Q", context=Customer())).to_state().to_string()
    assert "9z3" not in saved
    assert json.loads(saved)["context"]["account"] == {"plan": "platinum"}
    state = await RunState.from_string(agent, saved)
    state.approve(state.get_interruptions()[0])
    with pytest.raises(UserError, match=r"'account.token' is not saved"):
        await Runner.run(agent, state)
    await Runner.run(agent, state, context=Customer())
    assert model.last_call.input[-1]["output"] == str(len(TOKEN))
