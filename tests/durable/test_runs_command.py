import asyncio
import json

import pytest
from click.testing import CliRunner

from batonpass import Agent, EncryptedSession, Runner, RunStore, SQLiteSession, function_tool
from batonpass.cli.main import main
from tests.support.stateless import Stateless, call


@function_tool(needs_approval=True)
def refund(amount: int) -> str:
    return f"refunded {amount}"


@function_tool(failure_error_function=None)
def pay() -> str:
    raise ConnectionError("no answer")


clerk = Agent("Clerk", model=Stateless([call("refund", "a", amount=7)]), tools=[refund])
desk = Agent(
    "Desk",
    model=Stateless([call("refund", "a", amount=5), call("clerk", "b", input="Go.")]),
    tools=[refund, clerk.as_tool("clerk", "")],
)
payer = Agent("Payer", model=Stateless([call("pay")]), tools=[pay])


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "runs.db")


@pytest.fixture
def run(db):
    def run(agent=desk, input="退款 [red]\x1b[2J", **options):
        return Runner.run_sync(agent, input, run_id="r", store=RunStore(db), **options)

    return run


@pytest.fixture
def cli(db):
    def cli(line, code=0):
        environment = {"BATONPASS_RUNS_DB": db, "KEY": "the key"}
        result = CliRunner().invoke(main, line, env=environment, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    return cli


def test_approvals_are_shown_and_answered(run, cli):
    run(context={"tier": "gold"})
    assert cli("runs list --status paused").splitlines()[1].split()[:3] == ["r", "paused", "Desk"]
    shown = cli("runs show r")
    assert "退款 [red]\\x1b[2J" in shown and '{"tier":"gold"}' in shown
    waiting = json.loads(cli("runs show r --json"))["interruptions"]
    assert [(each["call"], each["agent"]) for each in waiting] == [("a", "Desk"), ("b/a", "Clerk")]

    assert "--call b/a" in cli("runs approve r", code=2)
    assert "has not been run" in cli("runs resolve r done --call a", code=2)
    assert "still wait: 1" in cli("runs approve r --call b/a")
    assert "Call Runner.run again" in cli("runs reject r -m 'Too much.'")
    assert run(context={}).final_output == "Too much. | refunded 7"
    assert "waits for no answer" in cli("runs approve r", code=2)
    assert json.loads(cli("runs list --json"))[0]["status"] == "finished"


def test_a_call_that_may_have_run_is_not_approved_by_habit(run, cli):
    with pytest.raises(Exception, match="no answer"):
        run(payer)
    assert "No result yet: call: pay({})" in cli("runs show r")
    assert "Call Runner.run again" in cli("runs retry r", code=2)
    run(payer)
    assert "--again" in cli("runs approve r", code=2)
    cli("runs resolve r 已付")
    assert run(payer).final_output == "已付"


def test_cancelling_and_pruning(run, cli):
    assert "no SQLite file" in cli("runs list", code=2)
    run()
    assert "no run 'x'" in cli("runs cancel x", code=2)
    assert cli("runs prune --older-than 0s") == "Erased 0 runs.\n"
    cli("runs cancel r")
    assert "such as 30d" in cli("runs prune --older-than soon", code=2)
    assert cli("runs prune --older-than 0s") == "Erased 1 run.\n"
    assert cli("runs list") == "There are no such runs.\n"


def test_an_encrypted_run_needs_its_key(run, cli):
    run(clerk, session=EncryptedSession("s", SQLiteSession("s"), "the key"))
    assert "paused" in cli("runs list --session s")
    assert "--key-env" in cli("runs show r", code=2)
    assert "Approved refund" in cli("runs approve r --key-env KEY")


@pytest.mark.parametrize("name", ["runs.db", "chat.db"])
def test_deleting_a_session_purges_its_runs(run, db, tmp_path, name):
    run(session=SQLiteSession("s", tmp_path / name))
    apart = [] if name == "runs.db" else ["--runs-db", db]
    line = ["sessions", "delete", "s", "--yes", "--db", str(tmp_path / name), *apart]
    assert "session 's', 1 run" in CliRunner().invoke(main, line).output
    assert asyncio.run(RunStore(db).list()) == []
