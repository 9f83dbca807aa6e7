import asyncio
import json

import pytest
from click.testing import CliRunner

from batonpass import Agent, EncryptedSession, Runner, RunStore, SQLiteSession
from batonpass.cli.main import main
from batonpass.testing import ScriptedModel, assistant_message
from batonpass.tracing.store import TraceStore
from tests.support.conversations import call, exchanges, result, said, user
from tests.support.counter import Counter

ITEMS = [*exchanges(1), user("我要退款"), call("refund"), result("done"), said("好")]


def lines(items):
    return "".join(json.dumps(item) + "\n" for item in items)


def sessions(*arguments, code=0, **options):
    outcome = CliRunner().invoke(main, ["sessions", *arguments], catch_exceptions=False, **options)
    assert outcome.exit_code == code, outcome.output
    return outcome.stdout if code == 0 else outcome.stderr


@pytest.fixture(autouse=True)
def database(tmp_path, monkeypatch):
    monkeypatch.setenv("BATONPASS_SESSIONS_DB", str(tmp_path / "s.db"))
    return tmp_path / "s.db"


@pytest.mark.parametrize("store", ["sqlite", "redis", "postgres"])
def test_every_command(store, request, database):
    url = f"sqlite:///{database}" if store == "sqlite" else request.getfixturevalue(f"{store}_url")
    db = "--db", url
    assert "Imported 6 items" in sessions("import", "张三", "-", *db, input=lines(ITEMS))
    sessions("import", "other", "-", *db, input=lines(exchanges(1)))
    listed = json.loads(sessions("list", "--json", *db))
    assert {each["session_id"]: each["items"] for each in listed} == {"张三": 6, "other": 2}
    assert "Turn 2\n  user: 我要退款\n  call: refund({})" in sessions("show", "张三", *db)
    assert list(map(json.loads, sessions("export", "张三", *db).splitlines())) == ITEMS

    assert "not undone: refund" in sessions("undo", "张三", *db)
    turns = json.loads(sessions("show", "张三", "--json", *db))
    assert turns == [{"items": exchanges(1), "tools_run": []}]
    assert "undone   [-]  user: 我要退款" in sessions("show", "张三", "--audit", *db)
    audit = json.loads(sessions("show", "张三", "--audit", "--json", *db))
    assert [entry["status"] for entry in audit] == ["kept"] * 2 + ["undone"] * 4

    sessions("delete", "张三", *db, input="n\n", code=1)
    assert "张三" in sessions("list", *db)
    sessions("delete", "张三", *db, input="y\n")
    assert "张三" not in sessions("list", *db) and "other" in sessions("list", *db)


def test_delete_erases_the_sessions_traces_too(database):
    agent = Agent("A", model=ScriptedModel([[assistant_message("Hello")]] * 2))
    Runner.run_sync(agent, "Hi", session=SQLiteSession("to keep", database))
    before = len(TraceStore().traces(limit=10**6))
    Runner.run_sync(agent, "Hi", session=SQLiteSession("to erase", database))
    assert "and 1 trace." in sessions("delete", "to erase", "--yes")
    assert len(TraceStore().traces(limit=10**6)) == before


def test_an_encrypted_session_needs_its_key(database):
    asyncio.run(EncryptedSession("s", SQLiteSession("s", database), "right").add_items(ITEMS))
    assert "--key-env" in sessions("undo", "s", code=2)
    assert "cannot be decrypted" in sessions("undo", "s", "--key-env=K", env={"K": "no"}, code=1)
    assert "我要退款" in sessions("show", "s", "--key-env=K", env={"K": "right"})
    assert "right" not in sessions("show", "s", "--key-env=right", code=2)


def test_stored_text_cannot_steer_the_terminal():
    sessions("import", "[red]\x1b[2J", "-", input=lines([user("\x1b]0;x\x07\nassistant: forged")]))
    for output in (sessions("list", color=True), sessions("show", "[red]\x1b[2J", "--audit")):
        assert "\\x1b" in output and "\x1b[2J" not in output and "\x07" not in output
    assert "[red]" in sessions("list")
    assert "\n  assistant: forged" not in sessions("show", "[red]\x1b[2J")


def test_mistakes_are_named_and_change_nothing(tmp_path, database):
    assert "no SQLite file" in sessions("list", code=2)
    assert not database.exists()
    assert "No store goes by mongodb://" in sessions("list", "--db=mongodb://x", code=2)
    for scheme in ("redis", "postgresql"):
        assert "hunter" not in sessions("list", f"--db={scheme}://me@127.0.0.1:hunter", code=2)
    assert "line 2" in sessions("import", "s", "-", input=lines([user("a"), {}]), code=2)
    (kept := tmp_path / "kept.jsonl").write_text("kept")
    for command in (
        ["show", "nobody"],
        ["undo", "nobody"],
        ["export", "nobody", str(kept)],
        ["delete", "nobody", "-y"],
    ):
        assert "There is no session 'nobody'" in sessions(*command, code=2)
    assert kept.read_text() == "kept"
    assert sessions("list") == "There are no sessions.\n"


def test_undo_cancels_the_turns_paused_run(database):
    with RunStore(database) as store:
        durable = {"run_id": "r", "store": store}
        asyncio.run(Counter().say("refund 250", SQLiteSession("s", database), **durable))
        assert "Cancelled its run 'r'" in sessions("undo", "s")
        assert asyncio.run(store.get("r")).status == "cancelled"
