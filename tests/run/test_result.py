import gc

import pytest
from pydantic import BaseModel

from batonpass import Agent, AgentsException, ModelSettings, Runner, trace
from batonpass.testing import ScriptedModel, assistant_message


def answering():
    return Agent("A", model=ScriptedModel([[assistant_message("done")]]))


async def test_released_agents_are_there_until_nothing_else_holds_them():
    agent = answering()
    result = await Runner.run(agent, "Q")
    result.release_agents()
    assert result.last_agent is result.new_items[0].agent is agent

    del agent
    gc.collect()
    assert result.new_items[0].agent is None
    with pytest.raises(AgentsException, match="released"):
        _ = result.last_agent


async def test_a_streamed_run_knows_its_own_trace_at_once():
    result = Runner.run_streamed(answering(), "Q")
    at_once = result.trace.trace_id
    await result.run_loop_task
    assert at_once == result.trace_id

    with trace("outer") as outer:
        joined = Runner.run_streamed(answering(), "Q")
        await joined.run_loop_task
    assert (joined.trace, joined.trace_id) == (None, outer.trace_id)


def test_settings_can_be_a_field_of_a_programs_own_model():
    class Config(BaseModel):
        settings: ModelSettings

    config = Config(
        settings={"top_p": 1, "reasoning": {"effort": "low"}, "retry": {"max_retries": 2}}
    )
    again = Config.model_validate_json(config.model_dump_json()).settings
    assert (again.top_p, again.reasoning.effort, again.retry.max_retries) == (1, "low", 2)
