from dataclasses import dataclass

import jsonschema
import pytest
from pydantic import BaseModel, RootModel

from batonpass import AgentOutputSchema, ModelBehaviorError, UserError
from batonpass.agent.output_schema import output_schema_for
from batonpass.base.jsonio import decode


class Note(BaseModel):
    text: str


@dataclass
class Point:
    x: int


@pytest.mark.parametrize(
    ("output_type", "name", "answer", "value"),
    [
        (Note, "Note", '{"text": "好\\u0000"}', Note(text="好\0")),
        (list[Note], "list[Note]", '{"response": [{"text": "a"}]}', [Note(text="a")]),
        (Point, "Point", '{"response": {"x": 1}}', Point(1)),
        (RootModel[int], "RootModel[int]", '{"response": 1}', RootModel[int](1)),
        (RootModel[Note], "RootModel[Note]", '{"text": "a"}', RootModel[Note](Note(text="a"))),
        (bool, "bool", '{"response": false}', False),
    ],
)
def test_an_answer_that_fits_the_schema_gives_the_value(output_type, name, answer, value):
    schema = AgentOutputSchema(output_type)
    jsonschema.validate(decode(answer), schema.json_schema())
    assert (schema.name(), schema.validate_json(answer)) == (name, value)


@pytest.mark.parametrize(
    "wrap",
    ["{}", " {}\n", "```json\n{}\n```", "```\n{}\n```", "Here it is:\n```JSON\n{}```\nEnjoy."],
)
def test_json_in_a_markdown_fence_is_read(wrap):
    answer = wrap.format('{"text": "run ```ls```"}')
    assert AgentOutputSchema(Note).validate_json(answer) == Note(text="run ```ls```")


@pytest.mark.parametrize(
    "answer", ['{"text": "\ud800"}', '{"text": "\\ud800"}'], ids=["raw", "esc"]
)
def test_a_lone_surrogate_is_replaced(answer):
    assert AgentOutputSchema(Note).validate_json(answer) == Note(text="\ufffd")


@pytest.mark.parametrize(
    ("answer", "reason"),
    [("", "Invalid JSON"), ('{"text": "private', "EOF"), ('{"text": ["private"]}', "text: Input")],
)
def test_a_bad_answer_is_explained_and_not_quoted(answer, reason):
    with pytest.raises(ModelBehaviorError, match=reason) as caught:
        AgentOutputSchema(Note).validate_json(answer)
    assert "private" not in str(caught.value)


def test_only_a_loose_schema_coerces_or_takes_a_dict():
    assert AgentOutputSchema(dict[str, int], False).validate_json('{"a": "1"}') == {"a": 1}
    with pytest.raises(ModelBehaviorError):
        AgentOutputSchema(int).validate_json('{"response": "1"}')
    with pytest.raises(UserError, match="strict_json_schema=False"):
        AgentOutputSchema(dict[str, int])


def test_a_schema_is_built_once_for_each_type():
    assert output_schema_for(list[int]) is output_schema_for(list[int])
    assert output_schema_for(int | str) is not output_schema_for(str | int)
    assert output_schema_for(str) is None
