from dataclasses import dataclass

import pytest
from pydantic import BaseModel, Field

from batonpass import (
    Agent,
    CodeInterpreterTool,
    FileSearchTool,
    RunContextWrapper,
    Runner,
    ToolGuardrailFunctionOutput,
    ToolOutputFileContent,
    ToolOutputGuardrailTripwireTriggered,
    ToolOutputImage,
    UserError,
    WebSearchTool,
    function_tool,
    tool_input_guardrail,
    tool_output_guardrail,
)
from batonpass.testing import ScriptedModel, assistant_message, function_call


async def output_of(tool, arguments="{}"):
    """What the model reads after calling `tool`."""
    steps = [[function_call(tool.name, arguments, call_id="c1")], [assistant_message("ok")]]
    model = ScriptedModel(steps)
    await Runner.run(Agent("a", model=model, tools=[tool]), "go")
    return model.last_call.input[-1]["output"]


def returning(value, **options):
    return function_tool(lambda: value, name_override="t", **options)


class Stock(BaseModel):
    item: str = Field(description="Its name.")
    count: int = 3


@pytest.mark.parametrize(
    ("value", "output"),
    [
        (None, "None"),
        ([], "[]"),
        ("茶\0\ud800", "茶\0\ufffd"),
        ({"type": ["unhashable"]}, "{'type': ['unhashable']}"),
        ({"type": "image"}, "{'type': 'image'}"),
        ([{"type": "text", "text": "a"}, 1], "[{'type': 'text', 'text': 'a'}, 1]"),
        ({"type": "text", "text": "a\ud800"}, [{"type": "input_text", "text": "a\ufffd"}]),
        (
            (ToolOutputImage(image_url="u", detail="low"), ToolOutputFileContent(file_id="f")),
            [
                {"type": "input_image", "image_url": "u", "detail": "low"},
                {"type": "input_file", "file_id": "f"},
            ],
        ),
    ],
    ids=ascii,
)
async def test_what_the_model_reads(value, output):
    assert await output_of(returning(value)) == output


async def test_a_declared_output_is_checked_and_sent_as_json():
    assert (
        await output_of(returning({"item": "茶"}, output_type=Stock)) == '{"item":"茶","count":3}'
    )
    assert "An error" in await output_of(returning({"count": 1}, output_type=Stock))
    schema = {"type": "object", "properties": {"a": {"type": "integer"}}}
    assert await output_of(returning('{"a": 1}', output_json_schema=schema)) == '{"a":1}'
    with pytest.raises(UserError, match="must return a JSON object"):
        await output_of(returning([1], output_json_schema=schema))


async def test_tool_guardrails_reject_or_stop():
    @tool_input_guardrail
    def closed(data):
        return ToolGuardrailFunctionOutput.reject_content(f"{data.context.tool_name} is closed")

    @tool_output_guardrail(name="no keys")
    async def no_keys(data):
        return ToolGuardrailFunctionOutput.raise_exception(data.output)

    assert await output_of(returning(1, tool_input_guardrails=[closed])) == "t is closed"
    with pytest.raises(ToolOutputGuardrailTripwireTriggered, match="no keys"):
        await output_of(returning(1, tool_output_guardrails=[no_keys]))
    with pytest.raises(UserError, match="allow"):
        await output_of(returning(1, tool_input_guardrails=[tool_input_guardrail(lambda _: None)]))


@dataclass
class Lookup:
    city: str


async def input_of_nested_run(arguments, **options):
    """The nested agent's input and `tool_input`; None if it did not run."""
    seen = []

    def instructions(ctx: RunContextWrapper, agent):
        seen.append(ctx.tool_input)
        return ""

    model = ScriptedModel([[assistant_message("ok")]])
    inner = Agent("inner", instructions=instructions, model=model)
    told = await output_of(inner.as_tool(None, None, **options), arguments)
    return (model.last_call.input[0]["content"], seen[0]) if seen else told


async def test_an_agent_tool_passes_on_its_arguments():
    assert await input_of_nested_run({"input": "你好"}) == ("你好", None)
    assert "input: Field required" in await input_of_nested_run({})
    plain = await input_of_nested_run({"city": "北京"}, parameters=Lookup)
    assert plain == ('{"city": "北京"}', {"city": "北京"})
    described, _ = await input_of_nested_run({"item": "茶"}, parameters=Stock)
    assert '"count": 3' in described
    assert "- item (string, required) - Its name." in described
    full, _ = await input_of_nested_run({"city": "x"}, parameters=Lookup, include_input_schema=True)
    assert '"title": "Lookup"' in full
    built, _ = await input_of_nested_run(
        {"city": "x"}, parameters=Lookup, input_builder=lambda options: options["params"]["city"]
    )
    assert built == "x"


def test_hosted_tools_describe_themselves_in_the_responses_format():
    files = FileSearchTool(["vs_1"], include_search_results=True)
    assert files.to_param() == {"type": "file_search", "vector_store_ids": ["vs_1"]}
    assert files.includes == ["file_search_call.results"]
    assert WebSearchTool(external_web_access=False).to_param()["external_web_access"] is False
    config = {"type": "code_interpreter", "container": {"type": "auto"}}
    assert CodeInterpreterTool(config).to_param() == config
