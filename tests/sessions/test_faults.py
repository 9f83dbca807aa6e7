import asyncio
import json
import multiprocessing
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import redis
import sqlalchemy as sa

from batonpass.base.errors import SessionError, UserError
from batonpass.sessions import sqlite
from batonpass.sessions.access import Batch, open_session
from batonpass.sessions.backend import LOG, Change, Note, Query
from batonpass.sessions.conversation import Conversation
from batonpass.sessions.database import list_sessions, open_database
from batonpass.sessions.redis import RedisSession
from batonpass.sessions.sqlalchemy import SQLAlchemySession
from batonpass.sessions.sqlite import SQLiteSession
from tests.support.conversations import exchanges, texts, user
from tests.support.servers import Postgres, Redis

WRITER = """
import asyncio, sys
from batonpass.sessions.database import open_database

async def main(url, name, batches, size):
    async with open_database(url) as opener:
        input()
        session = opener("s")
        for n in range(int(batches)):
            items = [{"role": "user", "content": f"{name} {n} " + "x" * int(size)}] * 3
            await session.add_items(items)
            print(n, flush=True)

asyncio.run(main(*sys.argv[1:]))
"""


def start_writer(url, name, batches, size):
    command = [sys.executable, "-c", WRITER, url, name, str(batches), str(size)]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(command, bufsize=0, **pipes)


def whole_batches(items):
    labels = [tuple(text.split()[:2]) for text in texts(items)]
    assert labels[::3] == labels[1::3] == labels[2::3]
    return labels[::3]


async def plant(session, **change):
    await session._store.update(Query(), lambda _: Change(**change, facts={"planted": ""}))


async def test_eight_processes_lose_and_tear_nothing(url, open_id):
    writers = [start_writer(url, f"p{n}", 25, 5000) for n in range(8)]
    for writer in writers:
        writer.stdin.write(b"go\n")
    assert "".join(writer.communicate()[1].decode() for writer in writers) == ""
    batches = whole_batches(await open_id("s").get_items())
    for name in (f"p{n}" for n in range(8)):
        assert [int(n) for writer, n in batches if writer == name] == list(range(25))


async def test_kill_9_while_writing_leaves_a_usable_history(url, open_id):
    for round_ in range(3):
        with start_writer(url, f"p{round_}", 10**6, 200_000) as writer:
            writer.stdin.write(b"go\n")
            writer.stdout.readline()
            await asyncio.sleep(0.004 * round_)
            writer.kill()
            confirmed = 1 + len(writer.stdout.readlines())
        batches = whole_batches(await open_id("s").get_items())
        assert sum(name == f"p{round_}" for name, _ in batches) in (confirmed, confirmed + 1)
    await open_id("s").add_items(exchanges(1))
    assert (await Conversation(open_id("s")).undo()).items == exchanges(1)
    assert all(entry.time for entry in await Conversation(open_id("s")).audit())


async def test_a_damaged_row_is_skipped_with_a_warning(open_id, caplog):
    session = open_id("ada")
    await session.add_items(exchanges(2))
    await plant(session, add=['{"role": "us', "42"], notes=[Note(LOG, "?"), Note("agent", "{")])
    assert await session.get_items(2) == exchanges(1, 1)
    assert "Session 'ada'" in caplog.text and "damaged" in caplog.text
    async with open_session(session, None, None) as access:
        assert (await access.recall(None)).items == exchanges(2)
    assert (await Conversation(session).undo()).items == exchanges(1, 1)
    assert len(await Conversation(session).audit()) == 4
    assert await session.get_items() == exchanges(1)


async def test_bytes_that_are_not_text_spoil_only_their_row(tmp_path):
    session = SQLiteSession("s", tmp_path / "s.db")
    await session.add_items(exchanges(2))
    with closing(sqlite3.connect(tmp_path / "s.db")) as other, other:
        other.execute("UPDATE agent_messages SET message_data = CAST(x'ff00' AS TEXT) WHERE id = 1")
        other.execute("UPDATE agent_messages SET message_data = x'ff00' WHERE id = 2")
    assert await session.get_items() == exchanges(1, 1)
    assert (await Conversation(session).undo()).items == exchanges(1, 1)


async def test_a_newer_format_is_refused_and_left_alone(open_id):
    session = open_id("ada")
    await plant(session, add=[json.dumps(user("q"))], notes=[Note(LOG, '{"v": 99}')])
    for action in (session.add_items(exchanges(1)), session.pop_item()):
        with pytest.raises(SessionError, match=r"'ada'.*format 99.*Upgrade"):
            await action
    assert await session.get_items() == [user("q")]


async def test_an_item_that_is_not_json_stores_none_of_its_batch(open_id):
    with pytest.raises(TypeError, match="object cannot be written as JSON"):
        await open_id("s").add_items([user("fine"), user(object())])
    assert await open_id("s").get_items() == []


async def test_a_lone_surrogate_is_replaced(make):
    await make("会话\ud800").add_items([user("a\ud83db")])
    assert await make("会话\ud800").get_items() == [user("a\ufffdb")]


async def test_a_locked_database(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.05)
    session = SQLiteSession("ada", tmp_path / "s.db")
    await session.add_items(exchanges(1))
    with closing(sqlite3.connect(tmp_path / "s.db")) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(SessionError, match=r"'ada'.*s\.db.*locked"):
            await session.add_items(exchanges(1, 1))
        assert await SQLiteSession("ada", tmp_path / "s.db").get_items() == exchanges(1)
    await session.add_items(exchanges(1, 1))
    assert await session.get_items() == exchanges(2)


async def test_a_full_database(tmp_path):
    session = SQLiteSession("ada", tmp_path / "s.db")
    await session.add_items(exchanges(1))
    session._store._connection.execute("PRAGMA max_page_count = 20")
    with pytest.raises(SessionError, match=r"'ada'.*full"):
        await session.add_items([user("fits"), user("x" * 10**6)])
    await session.add_items(exchanges(1, 1))
    assert await session.get_items() == exchanges(2)


async def test_a_full_redis(redis_url):
    async with open_database(redis_url) as opener:
        await opener("ada").add_items(exchanges(1))
        with redis.Redis.from_url(redis_url) as admin:
            admin.config_set("maxmemory", 1)
            try:
                with pytest.raises(SessionError, match=r"'ada'.*maxmemory") as failure:
                    await opener("ada").add_items([user("private words")])
            finally:
                admin.config_set("maxmemory", 0)
        assert "private words" not in str(failure.value)
        assert await opener("ada").get_items() == exchanges(1)


@pytest.mark.parametrize("name", ["no-folder/s.db", "notes.txt"])
def test_a_path_that_is_no_database(tmp_path, name):
    (tmp_path / "notes.txt").write_text("Not a database. " * 99)
    with pytest.raises(SessionError, match=f"'ada'.*{name}"):
        SQLiteSession("ada", tmp_path / name)
    assert (tmp_path / "notes.txt").read_text() == "Not a database. " * 99


@pytest.mark.parametrize("kind", [Redis, Postgres])
async def test_a_lost_connection(kind):
    with kind() as server:
        async with open_database(server.empty_database()) as opener:
            session = opener("ada")
            async with open_session(session, None, None) as access:
                await access.write(Batch("1", "A", exchanges(1)))
                server.restart()
                await access.write(Batch("2", "A", exchanges(1, 1)))
            server.stop()
            with pytest.raises(SessionError, match=f"'ada'.*{server.port}"):
                await session.add_items([user("lost")])
            server.start()
            assert await session.get_items() == exchanges(2)


async def test_errors_leave_out_the_password(redis_url, postgres_url):
    in_redis = RedisSession.from_url("s", url=redis_url.replace("//", "//nobody:hunter2@"))
    in_sql = SQLAlchemySession.from_url("s", url=postgres_url.replace("postgres@", "x:hunter2@"))
    for session in (in_redis, in_sql):
        with pytest.raises(SessionError) as failure:
            await session.get_items()
        assert "hunter2" not in str(failure.value)
    await in_redis.close()


async def test_missing_tables_and_missing_rights(postgres_url):
    owner = SQLAlchemySession.from_url("s", url=postgres_url)
    with pytest.raises(SessionError, match=r"no table agent_sessions.*create_tables=True"):
        await owner.get_items()
    async with owner.engine.begin() as connection:
        await connection.execute(sa.text("REVOKE CREATE ON SCHEMA public FROM PUBLIC"))
        await connection.execute(sa.text("CREATE ROLE guest LOGIN"))
    url = postgres_url.replace("postgres@", "guest@")
    guest = SQLAlchemySession.from_url("s", url=url, create_tables=True)
    with pytest.raises(SessionError, match="may not create the table"):
        await guest.get_items()
    await owner.engine.dispose()
    await guest.engine.dispose()


def test_a_table_name_is_never_sql():
    with pytest.raises(UserError, match="cannot name a table"):
        SQLiteSession("s", messages_table='x"; DROP TABLE agent_sessions; --')


async def test_a_cancelled_read_does_not_erase_an_engine_in_memory():
    session = SQLAlchemySession.from_url("s", url="sqlite://", create_tables=True)
    await session.add_items(exchanges(1))
    for steps in range(1, 20):
        reading = asyncio.create_task(session.get_items())
        for _ in range(steps):
            await asyncio.sleep(0)
        reading.cancel()
        await asyncio.gather(reading, return_exceptions=True)
        assert await session.get_items() == exchanges(1)
    await session.engine.dispose()


async def test_dropped_tables_are_made_again_and_a_libpq_url_works(postgres_url):
    url = f"{postgres_url}?sslmode=disable"
    session = SQLAlchemySession.from_url("s", url=url, create_tables=True)
    await session.add_items([user("old")])
    async with session.engine.begin() as connection:
        await connection.execute(sa.text("DROP TABLE agent_messages, agent_messages_notes"))
    await session.add_items(exchanges(1))
    assert await session.get_items() == exchanges(1)
    await session.engine.dispose()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_session_made_before_a_fork_works_on_both_sides(tmp_path):
    session = SQLiteSession("s", tmp_path / "s.db")

    def add(number):
        asyncio.run(session.add_items(exchanges(1, number)))

    add(0)
    child = multiprocessing.get_context("fork").Process(target=add, args=[1])
    child.start()
    child.join()
    add(2)
    assert asyncio.run(session.get_items()) == exchanges(3)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_keeps_its_writes_when_its_parent_closes_the_file(tmp_path):
    forks = multiprocessing.get_context("fork")
    parents, meet = SQLiteSession("other", tmp_path / "s.db"), forks.Barrier(2, timeout=60)
    asyncio.run(parents.add_items(exchanges(1)))

    def write_before_and_after():
        session = SQLiteSession("s", tmp_path / "s.db")
        asyncio.run(session.add_items(exchanges(1)))
        meet.wait()
        meet.wait()
        asyncio.run(session.add_items(exchanges(1, 1)))

    child = forks.Process(target=write_before_and_after)
    child.start()
    meet.wait()
    parents.close()
    meet.wait()
    child.join()
    assert asyncio.run(SQLiteSession("s", tmp_path / "s.db").get_items()) == exchanges(2)


async def test_losing_the_race_for_a_lease_again_and_again_is_no_failure(postgres_url):
    session = SQLAlchemySession.from_url("s", url=postgres_url, create_tables=True)
    lost = []

    @sa.event.listens_for(session.engine.sync_engine, "before_cursor_execute")
    def rival(connection, cursor, statement, values, *_):
        if statement.startswith("INSERT INTO agent_messages_leases") and len(lost) < 10:
            lost.append(statement)
            cursor.execute(statement, values)

    async with open_session(session, None, None) as access:
        await access.write(Batch("key", "A", exchanges(1)))
    assert (len(lost), await session.get_items()) == (10, exchanges(1))
    await session.engine.dispose()


async def test_a_listing_has_the_true_time_whatever_the_servers_zone(postgres_url):
    zone = {"connect_args": {"server_settings": {"timezone": "Asia/Shanghai"}}}
    session = SQLAlchemySession.from_url(
        "s", url=postgres_url, engine_kwargs=zone, create_tables=True
    )
    await session.add_items(exchanges(1))
    (listing,) = await list_sessions(lambda _: session)
    assert abs(listing.updated - datetime.now(UTC)) < timedelta(minutes=20)
    await session.engine.dispose()
