import pytest
from sqlalchemy.ext.asyncio import create_async_engine

from batonpass.sessions.encrypted import EncryptedSession
from batonpass.sessions.redis import RedisSession
from batonpass.sessions.sqlalchemy import SQLAlchemySession
from batonpass.sessions.sqlite import AsyncSQLiteSession, SQLiteSession
from batonpass.testing.session_contract import check_session_contract
from tests.support.conversations import ListSession


async def test_each_real_store(make):
    await check_session_contract(make)


@pytest.mark.parametrize(
    "make_session",
    [
        SQLiteSession,
        AsyncSQLiteSession,
        ListSession,
        lambda name: EncryptedSession(name, ListSession(), "a key"),
    ],
)
async def test_sessions_in_memory(make_session):
    await check_session_contract(make_session)


@pytest.mark.parametrize("database", [":memory:", "{folder}/sessions.db"])
async def test_sqlalchemy_on_sqlite(database, tmp_path):
    engine = create_async_engine(f"sqlite+aiosqlite:///{database.format(folder=tmp_path)}")
    await check_session_contract(
        lambda name: SQLAlchemySession(name, engine=engine, create_tables=True)
    )
    await engine.dispose()


async def test_a_redis_client_that_decodes_replies(redis_url):
    owner = RedisSession.from_url("", url=redis_url, redis_kwargs={"decode_responses": True})
    await check_session_contract(lambda name: RedisSession(name, redis_client=owner.redis_client))
    await owner.close()


class OldestFirst(ListSession):
    async def get_items(self, limit=None):
        return self.items[:limit]


class DropsNul(ListSession):
    async def add_items(self, items):
        self.items += [item for item in items if "\0" not in str(item.get("content"))]


class Shared(ListSession):
    def __init__(self, session_id, everyone=[]):  # noqa: B006
        self.items = everyone


@pytest.mark.parametrize(
    ("kind", "rule"),
    [
        (OldestFirst, "a limit gives the newest items"),
        (DropsNul, "any text is kept unchanged"),
        (Shared, "sessions do not touch each other"),
    ],
)
async def test_a_faulty_store_is_told_which_rule_it_breaks(kind, rule):
    with pytest.raises(AssertionError, match=rule) as failure:
        await check_session_contract(kind)
    assert "items come back in order" not in str(failure.value)
