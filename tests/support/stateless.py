"""A model with no memory, so that a run gets the same answers in whichever process it is."""

import asyncio
import json

from batonpass import ModelResponse, Usage
from batonpass.models.interface import NativeModel
from batonpass.testing.events import events_of


def call(name, call_id=None, **arguments):
    made = {"type": "function_call", "call_id": call_id or name, "name": name}
    return {**made, "arguments": json.dumps(arguments, ensure_ascii=False)}


def say(text):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    message = {"id": "msg", "type": "message", "role": "assistant", "status": "completed"}
    return {**message, "content": content}


class Stateless(NativeModel):
    """Makes the first of `turns` whose calls have no results yet, and then reports the results.

    A turn is a list of calls, or a function from the user's latest words to one.
    """

    def __init__(self, *turns, latency=0):
        self.turns, self.latency, self.requests = turns, latency, 0

    async def respond(self, request):
        self.requests += 1
        await asyncio.sleep(self.latency)
        start = max(at for at, item in enumerate(request.input) if item.get("role") == "user")
        question, *since = request.input[start:]
        results = {item["call_id"]: item["output"] for item in since if "output" in item}
        turns = (turn(question["content"]) if callable(turn) else turn for turn in self.turns)
        unanswered = (turn for turn in turns if turn and turn[0]["call_id"] not in results)
        output = next(unanswered, None) or [say(" | ".join(results.values()))]
        return ModelResponse(output, Usage(requests=1, input_tokens=7, total_tokens=7), None)

    async def events(self, request):
        for event in events_of(await self.respond(request)):
            yield event
