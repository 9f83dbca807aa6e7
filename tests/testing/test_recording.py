import asyncio
from pathlib import Path

import pytest

from batonpass import Agent, ModelSettings, RunConfig, Runner, UserError, function_tool
from batonpass.testing import RecordingModel, ReplayMismatch, ReplayModel, assert_path, assert_tools
from tests.support.mock_server import Answer, MockServer
from tests.support.obedient import Shop

KEY = "sk-test-0123456789abcdef"


@function_tool
def track(order: int) -> str:
    """Find a parcel."""
    return "在路上"


agent = Agent("Orders", instructions="Track parcels.", tools=[track])


async def answer(model, streamed=False, agent=agent, text="Where is 7?"):
    config = RunConfig(model=model)
    if not streamed:
        return await Runner.run(agent, text, run_config=config)
    result = Runner.run_streamed(agent, text, run_config=config)
    assert "".join([delta async for delta in result.stream_text()]) == result.final_output
    return result


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("name", ["gpt-5", "anthropic/claude"])
async def test_a_recording_replays_either_way_and_holds_no_key(
    tmp_path, monkeypatch, name, streamed
):
    path = tmp_path / "new" / "calls.json"
    secretive = agent.clone(model_settings=ModelSettings(extra_headers={"x-token": "hush"}))
    with MockServer(Answer(calls=[("track", {"order": 7})]), "On its way.") as server:
        for vendor in "OPENAI", "ANTHROPIC":
            monkeypatch.setenv(f"{vendor}_API_KEY", KEY)
            monkeypatch.setenv(f"{vendor}_BASE_URL", server.url)
        live = await answer(RecordingModel(name, path), streamed, secretive, f"My key is {KEY}")
    text = path.read_text("utf-8")
    assert "在路上" in text and KEY not in text and "hush" not in text
    for replay_streamed in False, True:
        model = ReplayModel(path)
        again = await answer(model, replay_streamed, secretive, f"My key is {KEY}")
        assert (again.final_output, again.usage) == ("On its way.", live.usage)
        model.assert_complete()


async def test_the_sample_replays_and_a_change_is_a_diff():
    sample = Path(__file__).with_name("samples") / "recording-1.json"
    assert (await answer(ReplayModel(sample))).final_output == "On its way."
    model = ReplayModel(sample)
    with pytest.raises(ReplayMismatch, match=r"-instructions: Track parcels.\n\+instructions: Go."):
        await answer(model, agent=agent.clone(instructions="Go."))
    with pytest.raises(ReplayMismatch, match="never made: 1, 2"):
        model.assert_complete()


async def test_runs_may_replay_in_another_order(tmp_path):
    shop, texts = Shop(), ["transfer_to_orders track", "transfer_to_refunds"]
    recorder = RecordingModel(shop.model, tmp_path / "r.json")
    await asyncio.gather(*(answer(recorder, agent=shop.triage, text=text) for text in texts))
    model = ReplayModel(recorder.path)
    for text in reversed(texts):
        await answer(model, agent=shop.triage, text=text)
    model.assert_complete()


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "Record it first"), ("[", "not a recording"), ('{"version": 2}', "newer")],
)
def test_a_bad_file_is_explained(tmp_path, content, message):
    if content:
        (tmp_path / "r.json").write_text(content)
    with pytest.raises(UserError, match=message):
        ReplayModel(tmp_path / "r.json")


async def test_a_failed_assertion_shows_the_run():
    shop = Shop()
    shop.orders.tools.append(shop.tool("mail"))
    result = await Runner.run(shop.triage, "transfer_to_orders track mail")
    assert_path(result, shop.triage, "Orders")
    assert_tools(result, shop.orders.tools[0], "mail")
    assert_tools(result, "mail", "track", ordered=False)
    with pytest.raises(AssertionError, match="Expected the tools mail, track, but got track, mail"):
        assert_tools(result, "mail", "track")
    with pytest.raises(AssertionError) as caught:
        assert_path(result, "Triage", "Refunds")
    assert str(caught.value).splitlines()[:6] == [
        "Expected the path Triage → Refunds, but got Triage → Orders",
        "",
        "  user: 'transfer_to_orders track mail'",
        "  Triage: hands off to Orders",
        '  Orders: calls track({"input": "transfer_to_orders track mail"})',
        "  Orders: gets 'real result'",
    ]
