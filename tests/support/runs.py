"""Short ways to script a model and to read what a run did."""

import asyncio

from batonpass import (
    GuardrailFunctionOutput,
    InputGuardrail,
    ModelResponse,
    OutputGuardrail,
    Usage,
)
from batonpass.testing import ScriptedModel, assistant_message, function_call

WAITING = "Not run yet: this call is waiting for a person's approval. Do not make it again."


def call(name, call_id, **arguments):
    return function_call(name, arguments, call_id=call_id)


def script(*steps):
    """A step is text, a call, or a list of those. Each costs 10 tokens and has its own id."""

    def step(number, given):
        if isinstance(given, Exception):
            return given
        items = given if isinstance(given, list) else [given]
        output = [
            assistant_message(item, item_id=f"msg_{number}") if isinstance(item, str) else item
            for item in items
        ]
        usage = Usage(requests=1, input_tokens=7, output_tokens=3, total_tokens=10)
        return ModelResponse(output, usage, f"resp_{number}")

    return ScriptedModel([step(number, each) for number, each in enumerate(steps, 1)])


def brief(items):
    """Items as "user: hi", "call c1", "c1 -> result" and so on."""

    def line(item):
        match item.get("type", "message"):
            case "function_call":
                return f"call {item['call_id']}"
            case "function_call_output":
                return f"{item['call_id']} -> {item['output']}"
            case "message":
                content = item["content"]
                text = content if isinstance(content, str) else content[0].get("text")
                return f"{item['role']}: {text}"
        return item["type"]

    return list(map(line, items))


def _verdict(trips, delay):
    async def check(ctx, agent, value):
        await asyncio.sleep(delay)
        return GuardrailFunctionOutput({"saw": value}, trips)

    return check


def input_check(trips, delay=0, **options):
    return InputGuardrail(_verdict(trips, delay), "input check", **options)


def output_check(trips):
    return OutputGuardrail(_verdict(trips, 0), "output check")


def pairing_faults(items):
    """What a provider would refuse. Ids such as fc_1 and msg_1 need the reasoning item rs_1."""
    faults, waiting = [], set()
    reasoning = {item["id"] for item in items if item.get("type") == "reasoning"}
    for item, after in zip(items, [*items[1:], {}], strict=False):
        kind, item_id = item.get("type", "message"), item.get("id", "")
        if kind == "function_call":
            waiting.add(item["call_id"])
        elif kind == "function_call_output":
            if item["call_id"] not in waiting:
                faults.append(f"result without its call: {item['call_id']}")
            waiting.discard(item["call_id"])
        elif item.get("role") == "user" and waiting:
            faults.append(f"message between calls and their results: {waiting}")
        if kind == "reasoning":
            if after.get("id") not in (f"fc_{item_id[3:]}", f"msg_{item_id[3:]}"):
                faults.append(f"reasoning without its follower: {item_id}")
        elif item_id not in ("", "__fake_id__") and f"rs_{item_id.split('_')[1]}" not in reasoning:
            faults.append(f"id without its reasoning: {item_id}")
    return faults + [f"call without its result: {call_id}" for call_id in waiting]
