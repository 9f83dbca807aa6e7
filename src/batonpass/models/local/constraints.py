"""Enforces `tool_choice` and `response_format`, where llama.cpp's Chat endpoint does not.

That endpoint lets a model answer in words although a tool is required, and a response schema
keeps it from calling tools. Both are mended here, by making one answer out of several requests.
"""

import re
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypeAlias

from batonpass.base import jsonio
from batonpass.base.errors import UserError
from batonpass.base.jsonio import Json

Post: TypeAlias = Callable[[str, Json], Awaitable[Json]]

_CHAT = "v1/chat/completions"
_TOOL_FIELDS = ("tools", "tool_choice", "parallel_tool_calls")
# For LLGuidance, which enforces a raw completion's schema. By default it allows endless
# whitespace, and one keyword that it does not know makes it enforce nothing.
_GUIDANCE = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "lenient": True,
}
_LOOKAROUND = re.compile(r"\(\?<?[=!]")
_PROBE_CALL = re.compile(r"(?P<before>.*?)probe_tool(?P<after>[^{}]*?) ?\{\s*\"probe\"", re.DOTALL)


def in_one_step(body: Json) -> Json | None:
    """A Chat request that does all that `body` asks for; None if no single one can."""
    if "tools" not in body or body.get("tool_choice") == "none":
        return _answer_only(body)
    if body.get("tool_choice", "auto") == "auto" and "response_format" not in body:
        return body
    return None


async def complete(post: Post, body: Json) -> Json:
    """The Chat completion of `body`."""
    if single := in_one_step(body):
        return await post(_CHAT, single)
    if body.get("tool_choice", "auto") != "auto":
        return await _forced_call(post, body)
    # Offered only a call or JSON, a small model never stops calling. So it is first left free to
    # show whether it wants a tool, and if it does not, it answers again under the schema.
    draft = await post(_CHAT, _without(body, "response_format"))
    if draft["choices"][0]["message"].get("tool_calls"):
        return draft
    answer = await post(_CHAT, _answer_only(body))
    for name in ("prompt_tokens", "completion_tokens", "total_tokens"):
        answer["usage"][name] += draft["usage"][name]
    return answer


def _without(body: Json, *names: str) -> Json:
    return {name: value for name, value in body.items() if name not in names}


def _answer_only(body: Json) -> Json:
    """Without tools. A schema only restricts the sampling, so the model is also shown it."""
    body = _without(body, *_TOOL_FIELDS)
    if "response_format" not in body:
        return body
    schema = jsonio.encode_text(body["response_format"]["json_schema"]["schema"])
    wish, messages = f"Answer with JSON that matches this schema: {schema}", body["messages"]
    if messages and messages[0]["role"] == "system" and isinstance(messages[0]["content"], str):
        wish, messages = f"{messages[0]['content']}\n\n{wish}", messages[1:]
    return body | {"messages": [{"role": "system", "content": wish}, *messages]}


async def _forced_call(post: Post, body: Json) -> Json:
    """Writes the start of a call into the prompt, and has the model go on under a grammar:
    first one of the tools' names, then arguments that fit that tool's schema.
    """
    syntax = await _call_syntax(post)
    options = {function["name"] + syntax.after_name: function for function in _allowed(body)}
    prompt = await _prompt(post, body) + syntax.before_name
    sampling = _without(body, "messages", "response_format", *_TOOL_FIELDS)

    chosen = next(iter(options))
    if len(options) > 1:
        grammar = "root ::= " + " | ".join(map(jsonio.encode_text, options))
        naming = _without(sampling, "max_tokens") | {"prompt": prompt, "grammar": grammar}
        begun = (await post("v1/completions", naming))["choices"][0]["text"]
        # If the context filled up in mid-name, the next request reports it.
        chosen = next(option for option in options if option.startswith(begun))

    name = options[chosen]["name"]
    parameters = _without_lookarounds(options[chosen]["parameters"])
    schema = {"type": "object", **parameters, "x-guidance": _GUIDANCE}
    filling = sampling | {"prompt": prompt + chosen, "json_schema": schema}
    completion = await post("v1/completions", filling)
    [choice] = completion["choices"]
    call = {"type": "function", "function": {"name": name, "arguments": choice["text"].strip()}}
    message = {"role": "assistant", "tool_calls": [call]}
    return completion | {
        "choices": [{"message": message, "finish_reason": choice["finish_reason"]}]
    }


def _without_lookarounds(schema: Any) -> Any:
    """LLGuidance cannot compile such a `pattern`, and would then enforce nothing at all."""
    if isinstance(schema, list):
        return [_without_lookarounds(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: _without_lookarounds(value)
        for key, value in schema.items()
        if not (key == "pattern" and isinstance(value, str) and _LOOKAROUND.search(value))
    }


def _allowed(body: Json) -> list[Json]:
    functions = {tool["function"]["name"]: tool["function"] for tool in body["tools"]}
    if body["tool_choice"] == "required":
        return list(functions.values())
    name = body["tool_choice"]["function"]["name"]
    if name not in functions:
        raise UserError(f"tool_choice names {name!r}, but the tools are {', '.join(functions)}.")
    return [functions[name]]


class _CallSyntax(NamedTuple):
    """What a model writes before a tool's name, and between that and the JSON arguments."""

    before_name: str = '<tool_call>\n{"name": "'
    after_name: str = '", "arguments":'


async def _call_syntax(post: Post) -> _CallSyntax:
    """Reads the syntax off the chat template, by having it render a call.

    A template that does not show it, or whose arguments are not JSON, gets the most widespread.
    """
    question = [{"role": "user", "content": "?"}]
    function = {"name": "probe_tool", "arguments": '{"probe": 1}'}
    call = {"id": "123456789", "type": "function", "function": function}
    answer = [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "content": "!", "tool_call_id": call["id"]},
    ]
    asked = await _prompt(post, {"messages": question})
    answered = await _prompt(post, {"messages": [*question, *answer]})
    match = _PROBE_CALL.match(answered, len(asked)) if answered.startswith(asked) else None
    return _CallSyntax(match["before"], match["after"]) if match else _CallSyntax()


async def _prompt(post: Post, body: Json) -> str:
    conversation = {name: body[name] for name in ("messages", "tools") if name in body}
    no_thinking = {"chat_template_kwargs": {"enable_thinking": False}}
    prompt: str = (await post("apply-template", conversation | no_thinking))["prompt"]
    return prompt
