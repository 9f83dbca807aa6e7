import asyncio
import os
import shutil
import sqlite3
import stat
import time
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date, timedelta
from pathlib import Path

import pytest
from pydantic import BaseModel

from batonpass import (
    Agent,
    EncryptedSession,
    Private,
    RunConflictError,
    RunContextWrapper,
    RunHooks,
    Runner,
    RunNotFoundError,
    RunState,
    RunStore,
    RunStoreError,
    SessionError,
    SQLiteSession,
    UserError,
    function_tool,
)
from batonpass.durable.holding import Hold
from tests.support.servers import Postgres
from tests.support.stateless import Stateless, call

SAMPLES = Path(__file__).parent / "samples"


@dataclass
class Account:
    token: Private[str] = "sk-private-token"
    refunds: list[int] = field(default_factory=list)


class Desk:
    """An agent whose refund can be held in mid-call, with `go_on` cleared."""

    def __init__(self, **tool_options):
        self.effects, self.started, self.go_on = [], asyncio.Event(), asyncio.Event()
        self.go_on.set()

        @function_tool(**tool_options)
        async def refund(ctx: RunContextWrapper[Account], amount: int) -> str:
            self.effects.append(amount)
            ctx.context.refunds.append(amount)
            self.started.set()
            await self.go_on.wait()
            return f"退款 {amount}"

        self.model = Stateless([call("refund", "a", amount=5)], [call("refund", "b", amount=7)])
        self.agent = Agent("Desk", model=self.model, tools=[refund])

    def run(self, store, input="Refund it.", **options):
        options = {"context": Account(), "run_id": "r", **options}
        return Runner.run(self.agent, input, store=store, **options)

    async def run_into_the_tool(self, store, **options):
        self.go_on.clear()
        task = asyncio.create_task(self.run(store, **options))
        await self.started.wait()
        return task

    async def interrupt(self, store, **options):
        task = await self.run_into_the_tool(store, **options)
        task.cancel()
        await asyncio.wait([task])
        self.go_on.set()


def bytes_in(directory):
    return b"".join(path.read_bytes() for path in directory.glob("runs.db*"))


async def test_a_finished_run_returns_its_result_and_repeats_nothing(store):
    desk, text = Desk(), "退款 \0 🙂 it's"
    first = await desk.run(store, text)
    again = await desk.run(store, text, context=(account := Account("another-token")))
    assert again.final_output == first.final_output == "退款 5 | 退款 7"
    assert (desk.effects, desk.model.requests, again.usage.requests) == ([5, 7], 3, 3)
    assert account == Account("another-token", [5, 7])
    run = await store.get("r")
    assert (run.status, run.agent, run.input) == ("finished", "Desk", text)
    assert (run.context, run.final_output) == ({"refunds": [5, 7]}, first.final_output)


def test_plain_code_and_streams_share_a_run(store):
    desk, options = Desk(needs_approval=True), {"run_id": "r", "store": store}
    paused = Runner.run_sync(desk.agent, "Hi", context=Account(), **options)
    asyncio.run(store.approve("r", paused.interruptions[0], always=True))

    async def stream():
        result = Runner.run_streamed(desk.agent, "Hi", Account(), **options)
        return "".join([text async for text in result.stream_text()])

    assert asyncio.run(stream()) == "退款 5 | 退款 7"
    assert desk.effects == [5, 7]


async def test_a_mistaken_call_leaves_the_run_as_it_was(store):
    desk, session = Desk(needs_approval=True), SQLiteSession("s")
    await desk.run(store, session=session)
    with pytest.raises(UserError, match="different input"):
        await desk.run(store, "Something else.", session=session)
    with pytest.raises(UserError, match="begun in session 's'"):
        await desk.run(store)
    with pytest.raises(UserError, match="private context field 'token'"):
        await desk.run(store, session=session, context=Account(""))
    with pytest.raises(UserError, match="agent 'Desk', which cannot be reached"):
        await Runner.run(Agent("Other"), "Refund it.", session=session, run_id="r", store=store)
    assert (await store.get("r")).status == "paused"


async def test_a_removed_tool_is_named_and_can_be_put_back(store):
    desk = Desk(idempotent=True)
    await desk.interrupt(store)
    tool = desk.agent.tools.pop()
    with pytest.raises(UserError, match="call of 'refund', which agent 'Desk' no longer has"):
        await desk.run(store)
    run = await store.get("r")
    assert run.status == "failed" and "no longer has" in run.error
    desk.agent.tools.append(tool)
    assert (await desk.run(store)).context_wrapper.context.refunds == [5, 7]
    assert (await store.get("r")).error is None


async def test_a_context_that_cannot_be_saved_is_refused_at_once(store):
    desk = Desk()
    with pytest.raises(UserError, match="field 'db' is a object"):
        await desk.run(store, context={"db": object()})
    assert desk.model.requests == 0
    assert await store.list() == []


@pytest.mark.parametrize(
    ("answer", "effects", "told"),
    [
        (lambda store, item: store.approve("r", item), [5, 5, 7], "退款 5"),
        (lambda store, item: store.resolve("r", item, "by hand"), [5, 7], "by hand"),
        (lambda store, item: store.reject("r", item), [5, 7], "not known whether it took effect"),
    ],
)
async def test_an_unknown_outcome_waits_for_a_person(store, url, answer, effects, told):
    desk = Desk()
    await desk.interrupt(store)
    run = await store.get("r")
    assert (run.status, run.context) == ("interrupted", {"refunds": []})
    assert run.unfinished_calls == [call("refund", "a", amount=5)]
    for _ in range(2):
        [item] = (await desk.run(store)).interruptions
        assert (item.reason, desk.effects) == ("unknown_outcome", [5])
    with closing(RunStore(url)) as elsewhere:
        await answer(elsewhere, (await elsewhere.get("r")).interruptions[0])
    assert (await store.get("r")).status == "answered"
    assert told in (await desk.run(store)).final_output
    assert desk.effects == effects


async def test_an_approval_is_good_for_one_attempt(store):
    desk = Desk(needs_approval=True)
    paused = await desk.run(store)
    state, [item] = paused.to_state(), paused.interruptions
    state.approve(item)
    saved = state.to_string()
    await desk.interrupt(store, input=state)
    for _ in range(2):  # only the second time does the store have a question to misapply it to
        restored = await RunState.from_string(desk.agent, saved, context_override=Account())
        [doubt] = (await desk.run(store, restored, context=None)).interruptions
        assert (doubt.reason, desk.effects) == ("unknown_outcome", [5])
    with pytest.raises(UserError, match="not waiting on call 'a'"):
        await store.approve("r", item)


async def test_a_finished_calls_context_survives_a_failing_hook(store):
    class Failing(RunHooks):
        async def on_tool_end(self, context, *_):
            raise ValueError(f"no luck with {context.context.token}")

    desk = Desk()
    with pytest.raises(UserError):
        await desk.run(store, hooks=Failing())
    assert (await store.get("r")).error.endswith("no luck with [private: token]")
    assert [event async for event in store.events("r")][-1].error.endswith("[private: token]")
    assert (await desk.run(store)).context_wrapper.context.refunds == desk.effects == [5, 7]


async def test_a_typed_context_comes_back_typed(store):
    class Line(BaseModel):
        day: date
        tags: set[str]

    class Order(BaseModel):
        lines: list[Line] = []
        by_number: dict[int, Line] = {}

    line = Line(day=date(2026, 1, 2), tags={"急"})

    @function_tool
    def add(ctx: RunContextWrapper) -> str:
        ctx.context.lines.append(line)
        ctx.context.by_number[3] = line
        return "ok"

    agent = Agent("Clerk", model=Stateless([call("add")]), tools=[add])
    for order in (Order(), Order()):
        await Runner.run(agent, "Add.", context=order, run_id="r", store=store)
        assert order == Order(lines=[line], by_number={3: line})


async def test_a_second_caller_leaves_a_live_run_alone(store, url):
    desk = Desk()
    first = await desk.run_into_the_tool(store)
    with closing(RunStore(url)) as elsewhere:
        with pytest.raises(RunConflictError, match=f"being run by process {os.getpid()}"):
            await desk.run(elsewhere)
        run = await elsewhere.get("r")
    assert (run.status, run.interruptions) == ("running", [])
    desk.go_on.set()
    assert (await first).final_output == "退款 5 | 退款 7"


async def test_callers_that_race_repeat_no_effect(store):
    desk = Desk()
    ends = await asyncio.gather(*(desk.run(store) for _ in range(6)), return_exceptions=True)
    outputs = {end.final_output for end in ends if not isinstance(end, RunConflictError)}
    assert (outputs, desk.effects, desk.model.requests) == ({"退款 5 | 退款 7"}, [5, 7], 3)


async def test_calls_can_be_answered_at_the_same_moment(store):
    desk = Desk(needs_approval=True)
    desk.model.turns = [[call("refund", str(amount), amount=amount) for amount in range(5)]]
    paused = await desk.run(store)
    await asyncio.gather(*(store.approve("r", item) for item in paused.interruptions))
    assert (await store.get("r")).status == "answered"


async def test_the_first_answer_stands(store):
    desk = Desk(needs_approval=True)
    [item] = (await desk.run(store)).interruptions
    for _ in range(2):
        await store.reject("r", item)
    with pytest.raises(RunConflictError, match="first answer stands"):
        await store.approve("r", item)
    with pytest.raises(RunNotFoundError):
        await store.approve("other", item)
    await desk.run(store)
    assert desk.effects == []


async def test_an_abandoned_run_can_be_pruned_and_a_live_one_cannot(url):
    with RunStore(url) as store:
        await Desk().interrupt(store)
        live = await (desk := Desk()).run_into_the_tool(store, run_id="live")
        assert await store.prune(timedelta(0)) == 0
        assert await store.prune(timedelta(0), failed=True) == 1
        desk.go_on.set()
        assert (await live).final_output == "退款 5 | 退款 7"


async def test_a_holder_that_went_silent_is_replaced_and_starts_nothing_more(url, monkeypatch):
    monkeypatch.setattr(Hold, "renew", lambda *_: None)
    silent, successor = Desk(), Desk()
    with closing(RunStore(url, lease_seconds=0.2)) as store:
        stale = await silent.run_into_the_tool(store)
        [item] = (await successor.run(store)).interruptions
        silent.go_on.set()
        with pytest.raises(RunConflictError, match="taken over"):
            await stale
        assert (item.reason, silent.effects, successor.effects) == ("unknown_outcome", [5], [])
        assert (await store.get("r")).status == "paused"


async def test_a_lease_is_renewed_while_the_event_loop_is_blocked(tmp_path):
    path = tmp_path / "runs.db"
    async with RunStore(path, lease_seconds=0.1).open("r", None):
        with closing(sqlite3.connect(path)) as reader:
            first = reader.execute("SELECT expires FROM batonpass_runs").fetchall()
            while reader.execute("SELECT expires FROM batonpass_runs").fetchall() == first:
                time.sleep(0.01)
            assert reader.execute("SELECT expires FROM batonpass_runs").fetchall() > first


async def test_a_position_is_taken_once(store):
    await Desk(needs_approval=True).run(store)
    async with store.open("r", None) as log:
        with pytest.raises(RunConflictError, match="entry 1 that another process wrote"):
            await log.append(1, [{"v": 2, "type": "input_passed"}], "running")


async def test_cancelling_keeps_the_running_calls_result_and_starts_no_other(store):
    desk = Desk()
    desk.model.turns = [[call("refund", "a", amount=5), call("refund", "b", amount=7)]]
    task = await desk.run_into_the_tool(store)
    await store.cancel("r")
    desk.go_on.set()
    for attempt in (task, desk.run(store)):
        with pytest.raises(RunConflictError, match="was cancelled"):
            await attempt
    run = await store.get("r")
    assert (run.status, run.context, run.unfinished_calls) == ("cancelled", {"refunds": [5]}, [])
    assert desk.effects == [5]


async def test_listing_and_pruning(store):
    await Desk().run(store, run_id="done", session=SQLiteSession("s"))
    for run_id in ("waits", "dropped"):
        await Desk(needs_approval=True).run(store, run_id=run_id)
    await store.cancel("dropped")
    with pytest.raises(UserError, match="nothing to cancel"):
        await store.cancel("done")

    async def listed(**filters):
        return [run.run_id for run in await store.list(**filters)]

    assert await listed(limit=2) == ["dropped", "waits"]
    assert await listed(status="paused") == ["waits"]
    assert await listed(session_id="s") == ["done"]
    assert await store.prune(timedelta(days=1)) == 0
    assert await store.prune(timedelta(0)) == 2
    assert await listed() == ["waits"]


async def test_deleting_a_session_stops_its_live_run(store):
    desk = Desk()
    task = await desk.run_into_the_tool(store, session=SQLiteSession("s"))
    assert await store.delete_session("s") == 1
    desk.go_on.set()
    with pytest.raises(RunConflictError):
        await task
    assert (desk.effects, await store.list()) == ([5], [])


async def test_the_files_are_private_and_hold_nothing_private_or_deleted(tmp_path):
    store = RunStore(tmp_path / "runs.db")
    await Desk().run(store, "My address is Elm Street.", session=SQLiteSession("s"))
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()} == {0o600}
    assert b"Elm Street" in bytes_in(tmp_path) and b"sk-private" not in bytes_in(tmp_path)
    await store.delete_session("s")
    assert b"Elm Street" not in bytes_in(tmp_path)


async def test_an_encrypted_session_encrypts_the_journal(tmp_path):
    def session(key="the key"):
        return EncryptedSession("s", SQLiteSession("s"), key)

    path, desk = tmp_path / "runs.db", Desk(needs_approval=True)
    store = RunStore(path)
    [item] = (await desk.run(store, "Elm Street", session=session())).interruptions
    with pytest.raises(UserError, match="is encrypted"):
        await store.get("r")
    with pytest.raises(UserError, match="begun in an encrypted session"):
        await desk.run(store, "Elm Street", session=SQLiteSession("s"))
    with pytest.raises(SessionError, match="cannot be decrypted"):
        await desk.run(store, "Elm Street", session=session("another key"))
    await RunStore(path, encryption_key="the key").approve("r", item, always=True)
    assert (await desk.run(store, "Elm Street", session=session())).final_output
    assert b"Elm Street" not in bytes_in(tmp_path) and b"refund" not in bytes_in(tmp_path)


async def test_a_run_outlasts_a_restart_of_postgres():
    with Postgres() as server, closing(RunStore(server.empty_database())) as store:
        desk = Desk()
        task = await desk.run_into_the_tool(store)
        server.stop()
        desk.go_on.set()
        await asyncio.to_thread(server.start)
        assert (await task).final_output == "退款 5 | 退款 7"
        assert desk.effects == [5, 7]


async def test_a_write_whose_answer_was_lost_is_stored_once(store, monkeypatch):
    transact = store._database.transact
    monkeypatch.setattr(
        store._database, "transact", lambda *work: [transact(*work), transact(*work)][1]
    )
    await Desk().run(store)
    assert len((await store.get("r")).new_items) == 5


async def test_a_store_in_format_1_goes_on(tmp_path):
    store, desk = RunStore(shutil.copy(SAMPLES / "runs-1.db", tmp_path)), Desk()
    assert (await store.get("finished")).final_output == "退款 5 | 退款 7"
    assert (await store.get("submitted")).input == "Refund it."
    [item] = (await desk.run(store, run_id="interrupted")).interruptions
    await store.resolve("interrupted", item, "by hand")
    assert (await desk.run(store, run_id="interrupted")).final_output == "by hand | 退款 7"
    with_key = RunStore(tmp_path / "runs-1.db", encryption_key="the key")
    assert (await with_key.get("encrypted")).context == {"refunds": [5, 7]}


@pytest.mark.parametrize(
    ("edit", "complaint"),
    [
        ("UPDATE batonpass_format SET version = 99", "in format 99.*Upgrade"),
        ("""UPDATE batonpass_entries SET record = replace(record, 'sion":1', 'sion":9')""", "Upg"),
        ("UPDATE batonpass_entries SET record = '{' WHERE position = 2", "damaged"),
        ("DELETE FROM batonpass_entries WHERE position = 2", "damaged"),
    ],
)
async def test_a_newer_or_damaged_store_is_refused(tmp_path, edit, complaint):
    path = shutil.copy(SAMPLES / "runs-1.db", tmp_path)
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.execute(edit)
    with pytest.raises(UserError, match=complaint):
        await Desk().run(RunStore(path), run_id="interrupted")


async def test_a_store_that_cannot_work_says_why(tmp_path):
    for database in (":memory:", "redis://127.0.0.1/0", "postgresql://me:secret@127.0.0.1:x/db"):
        with pytest.raises(UserError) as refusal:
            RunStore(database)
        assert "secret" not in str(refusal.value)
    (tmp_path / "notes.txt").write_text("Not a database. " * 20)
    nowhere = f"postgresql://me:secret@/db?host={tmp_path}&password=secret"
    for database in (tmp_path / "notes.txt", tmp_path / "no" / "runs.db", nowhere):
        with pytest.raises(RunStoreError, match="cannot be used") as failure:
            await Desk().run(store := RunStore(database))
        assert "secret" not in f"{failure.value} {store!r}"
    for run_id in ("a\0b", "x" * 256, 17):
        with pytest.raises(UserError, match="1 to 255 printable"):
            await Desk().run(RunStore(tmp_path / "runs.db"), run_id=run_id)
