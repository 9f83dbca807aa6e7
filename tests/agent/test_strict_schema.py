import copy

import pytest

from batonpass import UserError
from batonpass.agent.strict_schema import ensure_strict_json_schema

OPEN = {"type": "object", "properties": {"a": {"type": "string"}}}
CLOSED = {**OPEN, "additionalProperties": False, "required": ["a"]}


def strict(part):
    definitions = {"O": OPEN, "Alias": {"$ref": "#/$defs/O"}}
    schema = {"type": "object", "properties": {"p": part}, "$defs": definitions}
    return ensure_strict_json_schema(copy.deepcopy(schema))["properties"]["p"]


@pytest.mark.parametrize(
    ("part", "result"),
    [
        (OPEN, CLOSED),
        ({"properties": OPEN["properties"]}, CLOSED),
        ({"type": "array", "items": OPEN, "default": None}, {"type": "array", "items": CLOSED}),
        ({"oneOf": [OPEN, {"type": "null"}]}, {"anyOf": [CLOSED, {"type": "null"}]}),
        ({"allOf": [{"$ref": "#/$defs/O"}], "title": "T"}, {**CLOSED, "title": "T"}),
        ({"$ref": "#/$defs/O", "default": None}, {"$ref": "#/$defs/O"}),
        ({"$ref": "#/$defs/Alias", "title": "T"}, {**CLOSED, "title": "T"}),
    ],
)
def test_parts_are_tightened_once_and_for_all(part, result):
    assert strict(part) == result
    assert strict(result) == result


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ({"type": "object", "additionalProperties": {}}, "'p' cannot take arbitrary keys"),
        ({"$ref": "#/$defs/O", "type": "string"}, "'p' cannot set 'type'"),
        ({"$ref": "other.json", "title": "T"}, "points to nothing"),
        (True, "'p' must have a type"),
    ],
)
def test_what_cannot_be_strict_is_named(part, message):
    with pytest.raises(UserError, match=message):
        strict(part)


def test_the_root_must_be_one_object():
    with pytest.raises(UserError, match="root"):
        ensure_strict_json_schema({"anyOf": [dict(OPEN), dict(OPEN)]})
    assert ensure_strict_json_schema({})["properties"] == {}


def test_a_schema_that_contains_itself_is_refused():
    schema = {"type": "object"}
    schema["properties"] = {"again": schema}
    with pytest.raises(UserError, match="100 levels"):
        ensure_strict_json_schema(schema)


@pytest.mark.parametrize(("levels", "message"), [(40, "100,000 parts"), (3000, "100 levels")])
def test_references_that_multiply_are_refused(levels, message):
    def level(n):
        return {"properties": {key: {"$ref": f"#/$defs/{n + 1}", "title": key} for key in "ab"}}

    definitions = {str(n): level(n) for n in range(levels)} | {str(levels): {"type": "string"}}
    with pytest.raises(UserError, match=message):
        ensure_strict_json_schema({**level(0), "$defs": definitions})
