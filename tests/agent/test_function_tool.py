import asyncio
import contextvars
import functools
import json
import logging
import threading
from typing import Annotated, Any

import jsonschema
import pytest
from pydantic import BaseModel, Field, create_model

from batonpass import (
    FunctionTool,
    ModelBehaviorError,
    RunContextWrapper,
    ToolContext,
    UserError,
    function_tool,
)
from batonpass.base.errors import RunAborted

GENERIC_ERROR = "An error occurred while running the tool."


async def call(tool, arguments, context=None):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    ctx = ToolContext(context, tool_name=tool.name, tool_call_id="c1", tool_arguments=text)
    return await tool.on_invoke_tool(ctx, text)


class Tree(BaseModel):
    children: list["Tree"]


def test_the_schema_is_the_one_that_the_openai_agents_sdk_sends():
    @function_tool
    def search(
        ctx: RunContextWrapper[dict],
        query: str,
        limit: Annotated[int, "At most.", Field(gt=0)] = 5,
        after: str | None = None,
        exact: bool = Field(False, description="Whole words."),
    ):
        """Searches.

        Args:
            query: What for.
        """

    assert search.description == "Searches."
    assert search.takes_context
    assert search.strict_json_schema
    assert json.dumps(search.params_json_schema) == (
        '{"properties": {"query": {"description": "What for.", "title": "Query", "type": '
        '"string"}, "limit": {"default": 5, "description": "At most.", "exclusiveMinimum": 0, '
        '"title": "Limit", "type": "integer"}, "after": {"anyOf": [{"type": "string"}, {"type": '
        '"null"}], "title": "After"}, "exact": {"default": false, "description": "Whole words.", '
        '"title": "Exact", "type": "boolean"}}, "required": ["query", "limit", "after", "exact"], '
        '"title": "search_args", "type": "object", "additionalProperties": false}'
    )


def mapping(a: dict[str, int]):
    return a


def keywords(a: int, **rest: int):
    return a, rest


def every_kind(a: int, /, b: int, *rest: int, c: int):
    return a, b, rest, c


def collections(a: set[int], b: tuple[int, str]):
    return a, b


def untyped(a, b: Any):
    return a, b


def recursive(a: "Tree") -> "Undefined":  # noqa: F821
    return a


def reserved(json: int, _id: int, model_config: int, 城市: str):
    return json, _id, model_config, 城市


@pytest.mark.parametrize(
    ("func", "strict", "arguments", "result"),
    [
        (mapping, False, {"a": {"x": 1}}, {"x": 1}),
        (keywords, False, {"a": 1, "rest": {"x": 2}}, (1, {"x": 2})),
        (every_kind, True, {"a": 1, "b": 2, "rest": [3], "c": 4}, (1, 2, (3,), 4)),
        (collections, False, {"a": [1], "b": [2, "x"]}, ({1}, (2, "x"))),
        (untyped, False, {"a": [1], "b": None}, ([1], None)),
        (recursive, True, {"a": {"children": []}}, Tree(children=[])),
        (reserved, True, {"json": 1, "_id": 2, "model_config": 3, "城市": "\0"}, (1, 2, 3, "\0")),
    ],
)
async def test_ordinary_signatures_work_and_are_strict_where_they_can_be(
    func, strict, arguments, result
):
    tool = function_tool(func)
    assert tool.strict_json_schema is strict
    jsonschema.validate(arguments, tool.params_json_schema)
    assert await call(tool, arguments) == result


async def test_methods_objects_and_decorated_functions_are_tools():
    class Counter:
        """Counts."""

        def add(self, step: int):
            return step + 1

        async def __call__(self, *, ctx: "ToolContext[int]", step: int):
            """Args:
            \tstep: How far.
            """
            return ctx.context + step

    async def double(step: int):
        return step * 2

    decorated = functools.wraps(double)(lambda *args: double(*args))
    counter = function_tool(Counter())
    assert (counter.name, counter.description) == ("Counter", "Counts.")
    assert await call(counter, {"step": 2}, context=10) == 12
    assert await call(function_tool(Counter().add), {"step": 2}) == 3
    assert await call(function_tool(decorated), {"step": 2}) == 4


async def test_what_a_partial_binds_is_hidden_from_the_model():
    def fetch(host: str, path: str, key: str):
        return host, path, key

    tool = function_tool(functools.partial(fetch, "shop", key="sk-secret"))
    assert tool.name == "fetch"
    assert list(tool.params_json_schema["properties"]) == ["path"]
    assert await call(tool, {"path": "/", "key": "other"}) == ("shop", "/", "sk-secret")


@function_tool
def book(seats: int, row: int = 7, note: str | None = "none"):
    return seats, row, note


@pytest.mark.parametrize(
    ("arguments", "result"),
    [
        ({"seats": "3", "unknown": 1}, (3, 7, "none")),
        ({"seats": 1, "row": None, "note": None}, (1, 7, None)),
        ('{"seats": 1, "note": "\\ud800"}', (1, 7, "\ufffd")),
    ],
)
async def test_arguments_are_read_leniently(arguments, result):
    assert await call(book, arguments) == result


@pytest.mark.parametrize(
    ("tool", "arguments", "reason"),
    [
        (book, "", "seats: Field required"),
        (book, {"seats": None}, "seats: Field required"),
        (book, {"seats": "many", "row": None}, "seats: Input should be a valid integer"),
        (book, '{"seats":', "not valid JSON"),
        (book, "[" * 100_000, "not valid JSON"),
        (book, "[1]", "must be a JSON object"),
        (function_tool(keywords), {"a": 1, "x": 2}, "x: Extra inputs"),
        (function_tool(keywords), {"a": 1, "rest": {"a": 2}}, "a cannot be a key of rest"),
        (function_tool(mapping), {"a": dict.fromkeys(map(str, range(99)), "x")}, "and 89 more"),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_the_model_is_told_what_was_wrong(tool, arguments, reason):
    told = await call(tool, arguments)
    assert reason in told
    assert "many" not in told


def leak(a: int = 0):
    raise ValueError("sk-secret")


async def test_an_exception_is_hidden_from_the_model_and_the_log(caplog, monkeypatch):
    with caplog.at_level(logging.WARNING):
        assert await call(function_tool(leak), "") == GENERIC_ERROR
        assert "ValueError at" in caplog.text
        assert "sk-secret" not in caplog.text
        monkeypatch.setenv("OPENAI_AGENTS_DONT_LOG_TOOL_DATA", "0")
        await call(function_tool(leak), "")
        assert "sk-secret" in caplog.text


async def test_a_tools_own_validation_error_is_not_blamed_on_the_model():
    @function_tool
    def parse():
        return Tree.model_validate({"children": "sk-secret"})

    assert await call(parse, "") == GENERIC_ERROR


async def test_the_failure_handler_decides():
    async def explain(ctx, error):
        return f"{ctx.tool_name}: {error}"

    assert await call(function_tool(leak, failure_error_function=explain), "") == "leak: sk-secret"
    for handler in (None, lambda ctx, error: None):
        with pytest.raises(ValueError, match="sk-secret"):
            await call(function_tool(leak, failure_error_function=handler), "")
        with pytest.raises(ModelBehaviorError):
            await call(function_tool(leak, failure_error_function=handler), {"a": "x"})


async def test_no_handler_swallows_an_aborted_run():
    @function_tool
    def abort():
        raise RunAborted("stop")

    with pytest.raises(RunAborted):
        await call(abort, "")


async def test_a_cancellation_is_a_failure_only_if_it_comes_from_inside():
    awaited = []

    @function_tool(failure_error_function=lambda ctx, error: "gave up")
    async def wait():
        awaited.append(asyncio.Future())
        await awaited[-1]

    inside, outside = (asyncio.create_task(call(wait, "")) for _ in range(2))
    await asyncio.sleep(0)
    awaited[0].cancel()
    outside.cancel()
    assert await inside == "gave up"
    with pytest.raises(asyncio.CancelledError):
        await outside


async def test_plain_functions_run_side_by_side_with_the_callers_variables():
    user = contextvars.ContextVar("user")
    both_running = threading.Barrier(2, timeout=30)

    @function_tool
    def meet():
        both_running.wait()
        return user.get()

    user.set("mei")
    assert await asyncio.gather(call(meet, ""), call(meet, "")) == ["mei", "mei"]


async def fine(): ...
def late_context(a: int, ctx: RunContextWrapper): ...
def unknown_type(a: "Missing"): ...  # noqa: F821
def not_json(a: asyncio.Lock): ...


@pytest.mark.parametrize(
    ("func", "options", "error", "message"),
    [
        (mapping, {"strict_mode": True}, UserError, "'mapping'.*'a'.*strict_mode"),
        (keywords, {"strict_mode": True}, UserError, "'rest'"),
        (late_context, {}, UserError, "'ctx', must be the first"),
        (unknown_type, {}, UserError, "'a' is unknown.*Missing"),
        (not_json, {}, UserError, "'not_json'.*Lock"),
        (mapping, {"timeout": 1}, ValueError, "async def"),
        (fine, {"timeout": 0}, ValueError, "positive"),
        (fine, {"timeout": float("nan")}, ValueError, "positive"),
        (fine, {"timeout": "1"}, TypeError, "positive"),
        (fine, {"timeout_behavior": "retry"}, ValueError, "error_as_result"),
        (fine, {"timeout_error_function": "x"}, TypeError, "function"),
        (fine, {"allowed_callers": []}, UserError, "direct"),
        (fine, {"output_type": int}, UserError, "JSON object"),
        (fine, {"output_type": Tree, "output_json_schema": {}}, UserError, "not both"),
        ("a_name", {}, UserError, "takes a function"),
    ],
)
def test_a_misdeclared_tool_fails_at_once(func, options, error, message):
    with pytest.raises(error, match=message):
        function_tool(func, **options)


@pytest.mark.parametrize("depth", [120, 2000])
def test_a_type_nested_too_deeply_is_refused(depth):
    hint = int
    for _ in range(depth):
        hint = list[hint]

    def deep(a: hint): ...

    with pytest.raises(UserError, match=r"'deep'.*100 levels"):
        function_tool(deep)


def test_models_that_describe_each_other_can_be_strict():
    left = create_model("Left", right=("Right", Field(description="To the right.")))
    right = create_model("Right", left=(left, Field(description="To the left.")))
    left.model_rebuild(_types_namespace={"Right": right})

    def walk(a: left): ...

    text = json.dumps(function_tool(walk).params_json_schema)
    assert "To the right." in text
    assert "To the left." in text


def test_a_tool_made_by_hand_leaves_its_schema_alone():
    schema = {"type": "object", "properties": {"a": {"type": "string"}}}
    tool = FunctionTool("t", "", schema, fine)
    assert tool.params_json_schema == {**schema, "additionalProperties": False, "required": ["a"]}
    assert "required" not in schema
