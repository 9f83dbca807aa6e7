"""A model that the input steers, and a shop whose every effect is noted."""

import itertools
import json

from batonpass import (
    Agent,
    GuardrailFunctionOutput,
    ModelResponse,
    Usage,
    function_tool,
    handoff,
    input_guardrail,
)
from batonpass.history.items import assistant_message, text_of
from batonpass.models.interface import NativeModel


class Obedient(NativeModel):
    """Calls each offered tool that the last user message names, once, and then says "ok".

    It keeps no script, so that cases can run in any order. Each call costs 10 + 2 tokens.
    """

    def __init__(self):
        self.requests, self._ids = [], itertools.count()

    async def respond(self, request):
        self.requests.append(request)
        said = text_of([item for item in request.input if item.get("role") == "user"][-1])
        if "crash" in said:
            raise RuntimeError("the provider is down")
        offered = [each.name for each in request.tools] + [h.tool_name for h in request.handoffs]
        called = [item.get("name") for item in request.input]
        output = assistant_message("ok")
        if due := [word for word in said.split() if word in offered and word not in called]:
            output = {"type": "function_call", "name": due[0], "call_id": f"c{next(self._ids)}"}
            output["arguments"] = json.dumps({"input": said})
        return ModelResponse(
            [output], Usage.of_request({"input_tokens": 10, "output_tokens": 2}), None
        )

    def events(self, request):
        raise NotImplementedError

    @property
    def last_results(self):
        return [item["output"] for item in self.requests[-1].input if "output" in item]


class Shop:
    """Triage hands off to Refunds, which can hand back, and to Orders."""

    def __init__(self):
        self.effects, self.model = [], Obedient()
        self.refunds = self.agent("Refunds", tools=[self.tool("refund")])
        self.orders = self.agent("Orders", tools=[self.tool("track")])
        to_refunds = handoff(self.refunds, on_handoff=lambda ctx: self.effects.append("paged"))
        self.triage = self.agent(
            "Triage", handoffs=[to_refunds, self.orders], input_guardrails=[no_insults]
        )
        self.refunds.handoffs.append(self.triage)

    def agent(self, name, **fields):
        return Agent(name, **{"instructions": f"You are {name}.", "model": self.model} | fields)

    def tool(self, name, result="real result", **options):
        def run(input: str):
            self.effects.append(name)
            return result

        return function_tool(run, name_override=name, **options)


@input_guardrail
def no_insults(ctx, agent, input):
    return GuardrailFunctionOutput(None, tripwire_triggered="idiot" in str(input))
