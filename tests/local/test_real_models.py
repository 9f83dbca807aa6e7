"""Trained models on real llama.cpp. These are slow, so they are few and their answers short."""

import asyncio

import pytest
from pydantic import BaseModel

from batonpass import Agent, ModelSettings, function_tool
from batonpass.models.anthropic import AnthropicModel
from batonpass.models.chat import OpenAIChatCompletionsModel
from batonpass.models.local import LocalModel
from batonpass.models.responses import OpenAIResponsesModel
from tests.support.llama import start_or_skip

QUESTION = "What is the temperature in Paris?"


class Weather(BaseModel):
    city: str
    celsius: int


@function_tool
def get_temperature(city: str) -> str:
    """Get the temperature in a city."""
    return f"It is 23 degrees Celsius in {city}."


def tool_outputs(result):
    return [item.output for item in result.new_items if item.type == "tool_call_output_item"]


@pytest.mark.parametrize(
    "adapter", [OpenAIResponsesModel, OpenAIChatCompletionsModel, AnthropicModel]
)
async def test_each_wire_format_carries_a_tool_call_and_its_result(llama, run, adapter):
    model = adapter("granite", base_url=f"{llama.url}/v1", api_key=llama.key)
    settings = ModelSettings(max_tokens=48, include_usage=True)
    agent = Agent(name="A", model=model, tools=[get_temperature], model_settings=settings)
    result = await run(agent, QUESTION)
    assert tool_outputs(result) == ["It is 23 degrees Celsius in Paris."]
    assert "23" in result.final_output
    assert result.usage.requests == 2
    assert result.usage.input_tokens > result.usage.output_tokens > 0


async def test_typed_output_leaves_the_model_free_to_call_a_tool(llama, run):
    agent = Agent(name="A", model="local", tools=[get_temperature], output_type=Weather)
    result = await run(agent, QUESTION)
    assert len(tool_outputs(result)) == 1
    assert result.final_output == Weather(city="Paris", celsius=23)


@pytest.fixture(scope="module")
def smollm():
    model = LocalModel("local/HuggingFaceTB/SmolLM2-135M-Instruct")
    start_or_skip(model)
    yield model
    asyncio.run(model.close())


async def test_a_llama_whose_template_has_no_tools_reads_their_results(smollm, run):
    settings = ModelSettings(tool_choice="required", max_tokens=48)
    agent = Agent(name="A", model=smollm, tools=[get_temperature], model_settings=settings)
    result = await run(agent, QUESTION)
    assert tool_outputs(result) == ["It is 23 degrees Celsius in Paris."]
    assert "23" in result.final_output
