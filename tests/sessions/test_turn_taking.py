import asyncio
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context

import pytest

from batonpass.base.errors import SessionError
from batonpass.sessions.access import Batch, open_session
from batonpass.sessions.conversation import Conversation
from batonpass.sessions.settings import SessionSettings
from batonpass.sessions.sqlalchemy import SQLAlchemySession
from batonpass.sessions.sqlite import SQLiteSession
from tests.support.conversations import ListSession, exchanges, user

HOLDER = """
import asyncio, sys
from batonpass.sessions.access import Batch, open_session
from batonpass.sessions.database import open_database
from batonpass.sessions.settings import SessionSettings

async def main(url, lease_seconds, pause):
    settings = SessionSettings(lease_seconds=float(lease_seconds))
    async with open_database(url) as opener, open_session(opener("s"), settings, None) as access:
        print("held", flush=True)
        input() if pause == "stall" else await asyncio.to_thread(input)
        await access.write(Batch("key", "A", [{"role": "user", "content": "holder"}]))

asyncio.run(main(*sys.argv[1:]))
"""


def held(session, **settings):
    return open_session(session, SessionSettings(**settings), None)


@pytest.fixture
async def start_holder(url):
    """Starts a process that holds the session until it is sent a line, and then writes."""
    started = []

    async def start(lease_seconds, pause="wait"):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], asyncio.subprocess.PIPE)
        arguments = "-c", HOLDER, url, str(lease_seconds), pause
        started.append(await asyncio.create_subprocess_exec(sys.executable, *arguments, **pipes))
        assert await started[-1].stdout.readline() == b"held\n"
        return started[-1]

    yield start
    for process in started:
        if process.returncode is None:
            process.kill()
        await process.communicate()


async def converse(session, number):
    async with held(session) as access:
        for step, item in enumerate(exchanges(1, number)):
            await access.write(Batch(f"{number}/{step}", "A", [item]))
            await asyncio.sleep(0.001)


async def test_runs_go_in_the_order_they_came(open_id):
    await asyncio.gather(*(converse(open_id("s"), n) for n in range(5)))
    assert await open_id("s").get_items() == exchanges(5)


def test_threads_with_loops_of_their_own_take_turns():
    session = ListSession()
    threads = [threading.Thread(target=asyncio.run, args=[converse(session, n)]) for n in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    pairs = sorted((session.items[n : n + 2] for n in range(0, 12, 2)), key=str)
    assert pairs == [exchanges(1, n) for n in range(6)]


async def test_objects_of_a_users_own_class_take_turns_if_they_have_one_id():
    stored, sessions = [], [ListSession("ada") for _ in range(3)]
    for session in sessions:
        session.items = stored
    await asyncio.gather(*(converse(session, n) for n, session in enumerate(sessions)))
    assert stored == exchanges(3)
    async with held(ListSession("ada")):
        elsewhere = converse(ListSession("bob"), 0)
        await asyncio.wait_for(asyncio.create_task(elsewhere, context=Context()), 60)


async def test_a_session_that_gets_its_id_in_a_run_stays_held():
    session = ListSession(None)

    async def another():
        async with held(session, wait_seconds=0):
            pass

    async with held(session):
        session.session_id = "conv_1"
        with pytest.raises(SessionError, match="'conv_1' is still held"):
            await asyncio.create_task(another(), context=Context())


async def test_separate_sessions_in_memory_do_not_wait_for_each_other():
    both = asyncio.Barrier(2)

    async def meet():
        async with held(SQLiteSession("same id"), wait_seconds=0):
            return await both.wait()

    assert sorted(await asyncio.gather(meet(), meet())) == [0, 1]


async def test_another_process_is_waited_for(open_id, start_holder):
    holder = await start_holder(lease_seconds=600)
    with pytest.raises(SessionError, match=f"'s' is still held .* process {holder.pid}.*wait_sec"):
        async with held(open_id("s"), wait_seconds=0.05):
            pass
    waiting = asyncio.create_task(converse(open_id("s"), 0))
    await holder.communicate(b"\n")
    await waiting
    assert await open_id("s").get_items() == [user("holder"), *exchanges(1)]


async def test_a_holder_that_died_on_this_machine_is_not_waited_for(open_id, start_holder):
    holder = await start_holder(lease_seconds=600)
    holder.kill()
    await holder.wait()
    async with held(open_id("s"), wait_seconds=0) as access:
        await access.write(Batch("key", "A", exchanges(1)))
    assert await open_id("s").get_items() == exchanges(1)


async def test_a_holder_that_stalled_past_its_lease_may_not_write(open_id, start_holder):
    holder = await start_holder(lease_seconds=0.2, pause="stall")
    await converse(open_id("s"), 0)
    _, errors = await holder.communicate(b"\n")
    assert b"another took the session" in errors
    assert await open_id("s").get_items() == exchanges(1)


async def test_a_live_holder_renews_its_lease(open_id):
    async def expiry():
        return (await open_id("s")._store.reclaim(lambda claim, _: claim)).expires

    async with held(open_id("s"), lease_seconds=0.06), asyncio.timeout(60):
        seen = set()
        while len(seen) < 3:
            seen.add(await expiry())
            await asyncio.sleep(0.01)
    assert await open_id("s")._store.reclaim(lambda claim, _: claim) is None


async def test_cancelling_at_any_moment_frees_the_session(open_id):
    for steps in range(25):
        runs = [asyncio.create_task(converse(open_id("s"), n)) for n in range(2)]
        await asyncio.sleep(steps / 2500)
        for run in runs:
            run.cancel()
        await asyncio.gather(*runs, return_exceptions=True)
        assert await open_id("s")._store.reclaim(lambda claim, _: claim) is None
        async with held(open_id("s"), wait_seconds=0):
            pass


async def test_nested_runs_go_ahead_and_take_turns_among_themselves(open_id):
    async with held(open_id("s")):
        await asyncio.gather(*(converse(open_id("s"), n) for n in range(3)))
        await Conversation(open_id("s")).undo()
    assert await open_id("s").get_items() == exchanges(2)


async def test_a_nested_run_that_reaches_the_session_by_another_address(tmp_path):
    inner = SQLAlchemySession.from_url("s", url=f"sqlite:///{tmp_path}/s.db")
    async with held(SQLiteSession("s", tmp_path / "s.db")) as outer:
        async with held(inner, wait_seconds=0) as access:
            await access.write(Batch("1", "A", [user("inner")]))
        await outer.write(Batch("2", "A", [user("outer")]))
    assert await inner.get_items() == [user("inner"), user("outer")]
    await inner.engine.dispose()


async def test_busy_tool_threads_do_not_hold_up_sqlite(tmp_path):
    loop, finish = asyncio.get_running_loop(), threading.Event()
    loop.set_default_executor(ThreadPoolExecutor(1))
    tool = loop.run_in_executor(None, finish.wait, 60)
    await converse(SQLiteSession("s", tmp_path / "s.db"), 0)
    assert not tool.done()
    finish.set()


async def test_a_run_that_outlives_the_one_that_started_it_keeps_the_session(open_id):
    inside, go_on = asyncio.Event(), asyncio.Event()

    async def background():
        async with held(open_id("s")) as access:
            inside.set()
            await go_on.wait()
            await access.write(Batch("key", "A", [user("background")]))

    async with held(open_id("s")):
        task = asyncio.create_task(background())
        await inside.wait()
    with pytest.raises(SessionError, match="held by a run in this process"):
        async with held(open_id("s"), wait_seconds=0.01):
            pass
    go_on.set()
    await asyncio.gather(converse(open_id("s"), 0), task)
    assert await open_id("s").get_items() == [user("background"), *exchanges(1)]


async def test_two_runs_that_each_need_the_others_session():
    first, second, both = ListSession("first"), ListSession("second"), asyncio.Barrier(2)

    async def nest(outer, inner):
        async with held(outer):
            await both.wait()
            await converse(inner, 0)

    outcomes = await asyncio.gather(
        nest(first, second), nest(second, first), return_exceptions=True
    )
    (refusal,) = filter(None, outcomes)
    assert "would never become free" in str(refusal)
    assert first.items + second.items == exchanges(1)
