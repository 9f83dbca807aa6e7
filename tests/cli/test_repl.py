import io

import pytest

from batonpass import Agent, function_tool, run_demo_loop
from batonpass.testing import ScriptedModel, assistant_message, function_call


@function_tool
def lookup() -> str:
    return "found"


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("ending", ["", " Quit \nnever read\n"])
async def test_talks_on_with_the_agent_that_answered(stream, ending, monkeypatch, capsys):
    calls = [function_call(name, {}, call_id=name) for name in ("lookup", "transfer_to_b")]
    first = ScriptedModel([calls])
    second = ScriptedModel([[assistant_message("你好\x1b[2J")], [assistant_message("again")]])
    agent = Agent("A", model=first, tools=[lookup], handoffs=[Agent("B", model=second)])
    monkeypatch.setattr("sys.stdin", io.StringIO(f"one\n\ntwo\n{ending}"))

    await run_demo_loop(agent, stream=stream)

    said = [item["content"] for item in second.last_call.input if item.get("role") == "user"]
    assert said == ["one", "two"]
    shown = capsys.readouterr().out
    assert "你好\\x1b[2J\n" in shown and "again\n" in shown
    assert ("[tool output: found]" in shown) == ("[Agent updated: B]" in shown) == stream
