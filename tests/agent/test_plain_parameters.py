import json
import random
import subprocess
import sys
from inspect import Parameter, Signature
from typing import Optional

from batonpass import ModelBehaviorError
from batonpass.agent.function_schema import FuncSchema, function_schema

HINTS = [str, int, float, bool, str | None, None | int, Optional[float]]  # noqa: UP045
DEFAULTS = [Parameter.empty, None, "茶", "", 0, 1.5, True]
NAMES = ["city", "order_id", "maxCount2", "_id", "json", "model_name", "城市"]
VALUES = [None, "", "3", "1.5", "yes", "茶\0", 0, 1, 2.0, 2.5, 10**30, True, [], {}]


def random_function(chance):
    def func(): ...

    names = chance.sample(NAMES, chance.randrange(4))
    func.__doc__ = "Does.\n\nArgs:" + "".join(f"\n  {name}:\n    A,\n     b." for name in names[:2])
    func.__signature__ = Signature(
        Parameter(
            name,
            Parameter.KEYWORD_ONLY,
            annotation=chance.choice(HINTS),
            default=chance.choice(DEFAULTS),
        )
        for name in names
    )
    return func, names


def outcome(schema, arguments):
    try:
        return repr(schema.read_call(json.dumps(arguments)))
    except ModelBehaviorError as error:
        return error.message


def test_plain_parameters_are_described_and_validated_as_pydantic_would():
    chance = random.Random(1)
    for _ in range(150):
        func, names = random_function(chance)
        plain, same = (function_schema(func, strict_json_schema=False) for _ in range(2))
        model = same.params_pydantic_model
        assert json.dumps(plain.params_json_schema) == json.dumps(model.model_json_schema())
        by_pydantic = FuncSchema("func", None, model, {}, plain.signature)
        for _ in range(20):
            given = [name for name in [*names, "unknown"] if chance.random() < 0.8]
            arguments = {name: chance.choice(VALUES) for name in given}
            assert outcome(plain, arguments) == outcome(by_pydantic, arguments)


def test_a_plain_tool_runs_without_loading_pydantic():
    program = """
import asyncio, sys
from batonpass import function_tool

@function_tool
def add(a: int, b: int | None = None):
    "Adds."
    return a + 1

assert asyncio.run(add.on_invoke_tool(None, '{"a": "1"}')) == 2
assert "pydantic" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
