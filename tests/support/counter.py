"""A shop counter whose model answers from the request alone, so that runs can go in any order."""

import asyncio
import itertools

from batonpass import Agent, Runner, function_tool
from batonpass.history.items import text_of
from batonpass.testing import ModelStep, ScriptedModel, assistant_message, function_call


class Counter:
    """ "refund 3" calls `refund`, which needs approval, and "look 3" calls `look`. "fail" in a
    message makes the model raise while `is_down`. Every answer is "re: " and the question."""

    def __init__(self, **fields):
        self.effects, self.is_down, self._ids = [], True, itertools.count(1)
        self.started, self.go_on = asyncio.Event(), asyncio.Event()
        self.go_on.set()

        @function_tool(needs_approval=True)
        async def refund(order: str) -> str:
            self.effects.append(order)
            self.started.set()
            await self.go_on.wait()
            return f"paid {order}"

        @function_tool
        async def look(order: str) -> str:
            self.effects.append(f"looked {order}")
            return f"found {order}"

        self.model = ScriptedModel([ModelStep.respond(self._answer)] * 2000)
        self.agent = Agent("Counter", model=self.model, tools=[refund, look], **fields)

    def _answer(self, request):
        asked_at = max(at for at, item in enumerate(request.input) if item.get("role") == "user")
        question = text_of(request.input[asked_at])
        called = [item.get("name") for item in request.input[asked_at:]]
        for word in question.split():
            if word in ("refund", "look") and word not in called:
                order = {"order": question.split()[-1]}
                return [function_call(word, order, call_id=f"c{next(self._ids)}")]
        if "fail" in question and self.is_down:
            raise OSError("400 Bad Request")
        return [assistant_message(f"re: {question}")]

    def say(self, input, session, **options):
        return Runner.run(self.agent, input, session=session, **options)

    async def pause(self, text, session, **options):
        """The run's state, approved."""
        state = (await self.say(text, session, **options)).to_state()
        state.approve(state.get_interruptions()[0])
        return state

    @property
    def seen(self):
        """The last request, as texts and the names of calls."""
        return [item.get("name") or text_of(item) for item in self.model.last_call.input]
