import time

import pytest

from batonpass.base.errors import SessionError
from batonpass.sessions.access import Batch, Chain, cipher_of, open_session
from batonpass.sessions.conversation import Conversation
from batonpass.sessions.encrypted import EncryptedSession
from batonpass.sessions.settings import SessionSettings
from batonpass.sessions.sqlite import SQLiteSession
from tests.support.conversations import ListSession, exchanges, said, user


async def test_nothing_readable_reaches_the_database(tmp_path):
    async def ask(*_):
        return "secret summary"

    session = EncryptedSession("s", SQLiteSession("s", tmp_path / "s.db"), "secret key")
    batch = Batch("secret key of write", "secret agent", [user("secret"), said("secret")] * 3)
    batch.blocked, batch.hidden_tools = [user("secret blocked")], ["secret_tool"]
    batch.answered_by, batch.chain = "secret agent", Chain("secret_id", "", 1, "secret digest")
    settings = SessionSettings(max_turns=1, summary_model="m")
    async with open_session(session, settings, None) as access:
        await access.write(batch)
        assert "secret summary" in str(await access.recall(ask))
    await Conversation(session).undo()
    stored = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert b"hkdf-v1" in stored
    assert b"secret" not in stored
    assert "secret" not in repr(vars(session)) + repr(vars(session.cipher))


@pytest.mark.parametrize("kind", [SQLiteSession, ListSession])
async def test_a_wrong_key_is_an_error_and_destroys_nothing(kind):
    stored = kind("ada")
    right, wrong = (EncryptedSession("ada", stored, key) for key in ("right", "wrong"))
    await right.add_items(exchanges(20))
    conversation = Conversation(wrong)
    for action in (wrong.get_items(2), wrong.pop_item(), conversation.undo(), conversation.turns()):
        with pytest.raises(SessionError, match="'ada' cannot be decrypted"):
            await action
    assert await right.get_items() == exchanges(20)


async def test_a_tampered_or_plain_item_is_skipped_with_a_warning(caplog):
    stored = ListSession()
    session = EncryptedSession("ada", stored, "key")
    await session.add_items(exchanges(2))
    stored.items[-1]["payload"] = stored.items[-1]["payload"][:-8] + "AAAA"
    stored.items.append(user("planted without the key"))
    assert await session.get_items(2) == exchanges(2)[1:3]
    assert "'ada': skipped 2 items" in caplog.text
    assert await session.pop_item() == user("q1")


async def test_items_and_their_audit_expire(monkeypatch):
    session = EncryptedSession("s", SQLiteSession("s"), "key")
    await session.add_items(exchanges(2))
    await Conversation(session).undo()
    token = cipher_of(session).encrypt(b"journal")
    later = time.time() + 602
    monkeypatch.setattr(time, "time", lambda: later)
    assert await session.pop_item() is None
    assert await EncryptedSession("s", session.underlying_session, "new key").get_items() == []
    await session.add_items([user("new")])
    assert await session.get_items(3) == [user("new")]
    assert [entry.item for entry in await Conversation(session).audit()] == [user("new")]
    assert cipher_of(session).decrypt(token) == b"journal"


async def test_max_scan_items():
    session = EncryptedSession("s", SQLiteSession("s"), "key", max_scan_items=2)
    await session.add_items(exchanges(2))
    assert await session.get_items(2) == exchanges(1, 1)
    with pytest.raises(RuntimeError, match="max_scan_items=2"):
        await session.get_items()
