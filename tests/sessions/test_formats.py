"""What the OpenAI Agents SDK stored opens here, and what we store has its layout."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import asyncpg
import pytest
import redis

from batonpass.sessions.access import Chain, open_session
from batonpass.sessions.conversation import Conversation
from batonpass.sessions.database import open_database
from batonpass.sessions.encrypted import EncryptedSession
from batonpass.sessions.redis import RedisSession
from batonpass.sessions.settings import SessionSettings
from batonpass.sessions.sqlalchemy import SQLAlchemySession
from batonpass.sessions.sqlite import SQLiteSession
from tests.support.conversations import call, exchanges, result, said, texts, user

SAMPLES = Path(__file__).with_name("samples")
ITEMS = [user("我要退款 🙂"), call("refund"), result("done"), said("Refunded.")]


async def load(sample, url):
    if url.startswith("redis"):
        with redis.Redis.from_url(url) as client:
            for key, value in json.loads((SAMPLES / f"{sample}-redis.json").read_bytes()).items():
                if isinstance(value, list):
                    client.rpush(key, *value)
                else:
                    client.hset(key, mapping=value)
    elif url.startswith("postgres"):
        connection = await asyncpg.connect(url)
        await connection.execute((SAMPLES / f"{sample}-postgres.sql").read_text("utf-8"))
        await connection.close()
    else:
        with closing(sqlite3.connect(url)) as connection:
            connection.executescript((SAMPLES / f"{sample}-sqlite.sql").read_text("utf-8"))


async def test_the_references_data_opens_and_can_be_added_to(url, open_id):
    await load("reference", url)
    session = open_id("plain")
    assert await session.get_items() == ITEMS
    await session.add_items(exchanges(1))
    for undone in (exchanges(1), ITEMS):
        assert (await Conversation(session).undo()).items == undone
    audit = await Conversation(session).audit()
    assert [entry.item for entry in audit] == [*ITEMS, *exchanges(1)]
    assert [entry.time is not None for entry in audit] == [False] * 4 + [True] * 2


async def test_our_tables_are_added_beside_the_references_without_create_tables(postgres_url):
    await load("reference", postgres_url)
    session = SQLAlchemySession.from_url("plain", url=postgres_url)
    assert await session.pop_item() == ITEMS[-1]
    await session.engine.dispose()


@pytest.mark.parametrize(("name", "key"), [("会话", "a key"), ("fernet", "A" * 42 + "E=")])
async def test_the_references_encrypted_data_opens(tmp_path, name, key):
    await load("reference", str(tmp_path / "s.db"))
    stored = SQLiteSession(name, tmp_path / "s.db")
    session = EncryptedSession(name, stored, key, ttl=None)
    assert await session.get_items() == ITEMS
    await session.add_items([user("new")])
    theirs, ours = [{**envelope, "payload": ""} for envelope in await stored.get_items(2)]
    assert ours == theirs


@pytest.mark.parametrize("url", ["sqlite", "redis"], indirect=True)
async def test_format_1(url, open_id):
    await load("format-1", url)
    session = open_id("plain")
    async with open_session(session, SessionSettings(1, summary_model="m"), None) as access:
        recalled = await access.recall(None)
        assert recalled.chain == await access.chain_of("resp_1")
    assert recalled.chain == Chain("resp_1", "openai", 4, "digest")
    assert recalled.last_agent == "Refunds"
    assert texts(recalled.items)[0].endswith("A refund was made.")
    audit = await Conversation(session).audit()
    assert [entry.status for entry in audit] == ["blocked", *["kept"] * 4, "undone"]
    assert (await Conversation(session).undo()).tools_run == ["refund", "log"]


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
async def test_format_2(url, open_id):
    await load("format-2", url)
    conversation = Conversation(open_id("plain"))
    turns = await conversation.turns()
    assert [(turn.question, turn.answer, texts(turn.waiting_calls)) for turn in turns] == [
        ("refund 1", "re: refund 1", []),
        ("refund 2", "", ["refund"]),
    ]
    undone = [entry.item for entry in await conversation.audit() if entry.status == "undone"]
    assert texts(undone) == ["parcel?", "re: parcel?"]


async def test_sqlite_rows_are_one_item_each_and_clearing_leaves_nothing(tmp_path):
    path = tmp_path / "s.db"
    session = SQLiteSession("s", path, "my_sessions", "my_messages")
    await session.add_items([*ITEMS, user("tell nobody")])
    await session.pop_item()
    with closing(sqlite3.connect(path)) as other:
        rows = other.execute("SELECT message_data FROM my_messages ORDER BY id").fetchall()
        assert [json.loads(text) for (text,) in rows] == ITEMS
        assert other.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        await session.clear_session()
        assert not [line for line in other.iterdump() if line.startswith('INSERT INTO "my_')]
    session.close()
    assert b"tell nobody" not in b"".join(file.read_bytes() for file in tmp_path.iterdir())
    with pytest.raises(RuntimeError, match="closed"):
        await session.get_items()


async def test_both_sqlite_classes_share_a_file(tmp_path):
    alchemy = SQLAlchemySession.from_url("s", url=f"sqlite:///{tmp_path}/s.db", create_tables=True)
    await alchemy.add_items([*ITEMS, *exchanges(1)])
    assert (await Conversation(SQLiteSession("s", tmp_path / "s.db")).undo()).items == exchanges(1)
    assert await alchemy.get_items() == ITEMS
    await alchemy.engine.dispose()


async def test_redis_keys_share_the_prefix_and_the_ttl(redis_url):
    session = RedisSession.from_url("s", url=redis_url, key_prefix="app", ttl=900)
    await session.add_items(ITEMS)
    assert await session.ping()
    with redis.Redis.from_url(redis_url, decode_responses=True) as client:
        assert list(map(json.loads, client.lrange("app:s:messages", 0, -1))) == ITEMS
        assert client.hgetall("app:s").keys() == {"session_id", "created_at", "updated_at"}
        assert all(key.startswith("app:s") and client.ttl(key) > 0 for key in client.scan_iter())
        await session.clear_session()
        assert client.keys() == []
    await session.close()


async def test_a_summary_does_not_outlive_a_clear_by_another_program(tmp_path):
    await load("format-1", path := str(tmp_path / "s.db"))
    with closing(sqlite3.connect(path)) as other, other:
        other.execute("DELETE FROM agent_messages")
    async with open_database(path) as opener:
        settings = SessionSettings(9, summary_model="m")
        async with open_session(opener("plain"), settings, None) as access:
            assert (await access.recall(None)).last_agent is None
            await opener("plain").add_items(exchanges(1))
            assert (await access.recall(None)).items == exchanges(1)


async def test_an_engine_that_maps_tables_to_a_schema(postgres_url):
    admin = await asyncpg.connect(postgres_url)
    await admin.execute("CREATE SCHEMA tenant")
    options = {"execution_options": {"schema_translate_map": {None: "tenant"}}}
    session = SQLAlchemySession.from_url(
        "s", url=postgres_url, engine_kwargs=options, create_tables=True
    )
    await session.add_items(ITEMS)
    assert await admin.fetchval("SELECT count(*) FROM tenant.agent_messages") == 4
    await admin.close()
    await session.engine.dispose()
