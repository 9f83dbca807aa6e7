import copy
import json
import pickle

import pytest
from openai.types.shared import Reasoning

from batonpass import Agent, ModelRetrySettings, ModelSettings, retry_policies


def test_an_override_replaces_fields_but_merges_extra_args_and_retry():
    base = ModelSettings(
        temperature=1,
        extra_args={"a": 1},
        extra_body={"a": 1},
        retry=ModelRetrySettings(2, {"initial_delay": 1, "max_delay": 2}),
    )
    before = copy.deepcopy(base)
    override = {
        "extra_args": {"b": 1},
        "extra_body": {"b": 1},
        "retry": {"backoff": {"max_delay": 5}},
    }

    assert base.resolve(override) == ModelSettings(
        temperature=1,
        extra_args={"a": 1, "b": 1},
        extra_body={"b": 1},
        retry=ModelRetrySettings(2, {"initial_delay": 1, "max_delay": 5}),
    )
    assert base == before


def test_reasoning_reads_the_same_as_a_dict_or_an_object():
    from_dict, from_object = (
        ModelSettings(reasoning=value) for value in ({"effort": "low"}, Reasoning(effort="low"))
    )
    assert (from_dict.reasoning.effort, from_dict.reasoning.summary) == ("low", None)
    assert from_dict == from_object == pickle.loads(pickle.dumps(from_dict))
    assert from_dict.to_json_dict() == from_object.to_json_dict()


def test_what_may_hold_a_key_is_in_no_trace_or_repr():
    secret = {"authorization": "hunter2"}
    settings = ModelSettings(
        extra_headers=secret, extra_query=secret, extra_body=secret, extra_args=secret,
        retry=ModelRetrySettings(1, policy=retry_policies.never()),
    )  # fmt: skip

    assert "hunter2" not in json.dumps(settings.to_traceable_dict()) + repr(settings)
    assert settings.to_json_dict()["extra_headers"] == secret
    assert settings.to_json_dict()["retry"] == {"max_retries": 1, "backoff": None}


def test_numbers_may_be_given_as_text():
    assert ModelSettings(temperature="0.5", max_tokens="9") == ModelSettings(0.5, max_tokens=9)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("temperature", "warm"),
        ("max_tokens", 1.5),
        ("timeout", 0),
        ("timeout", float("inf")),
        ("verbosity", "terse"),
        ("reasoning", "low"),
        ("tool_choice", {"type": "function"}),
        ("retry", 3),
        ("extra_headers", "a: b"),
    ],
)
def test_a_bad_value_is_refused_by_name(name, value):
    with pytest.raises(ValueError, match=name):
        ModelSettings(**{name: value})


def test_an_unknown_setting_is_refused():
    with pytest.raises(TypeError, match=r"seed.*extra_args"):
        Agent("a", model_settings={"seed": 1})
