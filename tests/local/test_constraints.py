"""The tiny model has random weights: left alone, it never writes a call or JSON."""

import enum
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, WithJsonSchema

from batonpass import Agent, ModelSettings, UserError, function_tool
from batonpass.models.local import LocalModel
from batonpass.models.local.constraints import complete
from tests.support.llama import write_tiny_model


class Size(enum.Enum):
    SMALL = "小"
    LARGE = "大"


class Parcel(BaseModel):
    size: Size
    fragile: bool


@function_tool
def ship(parcel: Parcel) -> str:
    return f"shipped {parcel.size.name}"


@function_tool
def ship_abroad(country: Literal["中国", "France"]) -> str:
    return f"abroad {country}"


def shipper(model, **settings):
    return Agent(
        name="Shipper",
        model=model,
        tools=[ship, ship_abroad],
        model_settings=ModelSettings(**settings),
        tool_use_behavior="stop_on_first_tool",
    )


def tools_called(result):
    return [item.tool_name for item in result.new_items if item.type == "tool_call_item"]


async def test_required_yields_a_valid_call(tiny, run):
    result = await run(shipper(tiny, tool_choice="required"), "Any text: 你好 🙂 \0 \ud800")
    assert result.final_output in ("shipped SMALL", "shipped LARGE", "abroad 中国", "abroad France")
    assert result.usage.input_tokens > result.usage.output_tokens > 0


@pytest.mark.parametrize("name, start", [("ship", "shipped "), ("ship_abroad", "abroad ")])
async def test_a_named_tool_is_the_one_called(tiny, run, name, start):
    result = await run(shipper(tiny, tool_choice=name), "Go")
    assert tools_called(result) == [name]
    assert result.final_output.startswith(start)


@pytest.mark.parametrize("choice", ["none", "auto"])
async def test_no_call_is_forced_otherwise(tiny, run, choice):
    result = await run(shipper(tiny, tool_choice=choice, max_tokens=8), "Go")
    assert tools_called(result) == []
    assert result.raw_responses[0].incomplete_reason == "max_output_tokens"


@pytest.mark.parametrize("keywords", [{"pattern": "^(?!no)"}, {"format": "postcode"}])
async def test_a_keyword_that_cannot_be_enforced_leaves_the_rest_enforced(tiny, run, keywords):
    @function_tool
    def mark(code: Annotated[str, WithJsonSchema({"type": "string", "maxLength": 2} | keywords)]):
        return code

    result = await run(shipper(tiny, tool_choice="mark").clone(tools=[mark]), "Go")
    assert len(result.final_output) <= 2


async def test_naming_an_absent_tool_is_refused(tiny, run):
    with pytest.raises(UserError, match="cancel"):
        await run(shipper(tiny, tool_choice="cancel"), "Go")


async def test_required_covers_handoffs(tiny, run):
    targets = [Agent(name=name, model=tiny, output_type=bool) for name in ("退款", "账单")]
    settings = ModelSettings(tool_choice="required")
    triage = Agent(name="Triage", model=tiny, handoffs=targets, model_settings=settings)
    assert (await run(triage, "Go")).last_agent in targets


async def test_typed_output(tiny, run):
    result = await run(Agent(name="Packer", model=tiny, output_type=Parcel), "Go")
    assert isinstance(result.final_output, Parcel)


async def test_typed_output_follows_a_forced_call(tiny, run):
    agent = shipper(tiny, tool_choice="ship", max_tokens=150).clone(
        output_type=Parcel, tool_use_behavior="run_llm_again"
    )
    result = await run(agent, "Go")
    assert tools_called(result) == ["ship"]
    assert isinstance(result.final_output, Parcel)
    assert result.raw_responses[1].usage.output_tokens > 150  # the draft is counted too


async def test_a_forced_call_begins_in_the_models_own_syntax(tmp_path, cache, monkeypatch, run):
    template = (
        "{{ tools | tojson if tools }}{% for m in messages %}[{{ m.role }}]{{ m.content }}"
        "{% for c in m.tool_calls or [] %}[CALL]{{ c.function.name }}[ARGS]"
        "{{ c.function.arguments | tojson }}{% endfor %}<|im_end|>{% endfor %}"
        "{% if add_generation_prompt %}[assistant]{% endif %}"
    )
    prompts = []

    async def overhear(post, body):
        async def noted(path, sent):
            prompts.append(sent.get("prompt"))
            return await post(path, sent)

        return await complete(noted, body)

    monkeypatch.setattr("batonpass.models.local.local_model.complete", overhear)
    model = LocalModel(f"local/{write_tiny_model(tmp_path / 'model', template)}")
    await run(shipper(model, tool_choice="ship"), "Go")
    await model.close()
    assert prompts[-1].endswith("[user]Go<|im_end|>[assistant][CALL]ship[ARGS]")
