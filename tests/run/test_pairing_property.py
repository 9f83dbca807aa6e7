"""However a conversation is cut, a provider is never sent one that it would refuse."""

import asyncio
import itertools
import random

import pytest

from batonpass import (
    Agent,
    MaxTurnsExceeded,
    ModelInputData,
    RunConfig,
    Runner,
    SessionSettings,
    SQLiteSession,
    UserError,
    function_tool,
    handoff,
    remove_all_tools,
)
from batonpass.testing import ModelStep, ScriptedModel, assistant_message, function_call
from tests.support.runs import pairing_faults


class Chaos:
    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), itertools.count(1)
        self.model = ScriptedModel([ModelStep.respond(self.answer)] * 200)
        self.task = None

        @function_tool
        async def quick() -> str:
            return "ok"

        @function_tool
        async def cancelling() -> str:
            await asyncio.sleep(0)
            self.task.cancel()
            await asyncio.Event().wait()

        @function_tool(needs_approval=True)
        async def asking() -> str:
            return "approved"

        tools = [quick, cancelling, asking]
        self.agent = Agent("next", model=self.model, tools=tools)
        self.agent.handoffs.append(handoff(self.agent, input_filter=self.filter))

    def answer(self, request):
        number = next(self.numbers)
        reasoning = {"type": "reasoning", "id": f"rs_{number}", "summary": []}
        if self.random.random() < 0.35:
            return [reasoning, assistant_message(f"text {number}", item_id=f"msg_{number}")]
        names = self.random.choices(
            ["quick", "transfer_to_next", "asking", "cancelling"],
            weights=[6, 4, 1, 1],
            k=self.random.randint(1, 3),
        )
        return [reasoning] + [
            function_call(name, {}, call_id=f"c{number}{x}", item_id=f"fc_{number}{x and '_'}{x}")
            for name, x in zip(names, ["", "b", "c"], strict=False)
        ]

    def cut(self, items):
        if isinstance(items, str) or self.random.random() < 0.2:
            return items
        if self.random.random() < 0.5:
            return items[-self.random.randint(1, 6) :]
        return type(items)(item for item in items if self.random.random() < 0.7)

    def filter(self, data):
        if self.random.random() < 0.15:
            return remove_all_tools(data)
        fields = "input_history", "pre_handoff_items", "new_items"
        return data.clone(**{name: self.cut(getattr(data, name)) for name in fields})

    def config(self):
        options = [
            {"session_settings": SessionSettings(limit=self.random.randint(1, 12))},
            {"session_input_callback": lambda history, new: self.cut(history) + new},
            {"call_model_input_filter": lambda d: ModelInputData(self.cut(d.model_data.input), "")},
            {},
        ]
        return RunConfig(tracing_disabled=True, **self.random.choice(options))

    async def run(self, input, session):
        run = Runner.run(self.agent, input, session=session, run_config=self.config(), max_turns=6)
        self.task = asyncio.create_task(run)
        try:
            return await self.task
        except (asyncio.CancelledError, MaxTurnsExceeded):
            return None
        except UserError as refusal:
            assert "was undone" in str(refusal)  # a pop took back the paused turn


@pytest.mark.parametrize("seed", range(60))
async def test_no_filter_limit_pop_or_cancel_yields_an_ill_paired_request(seed):
    chaos, session, paused = Chaos(seed), SQLiteSession("s"), []
    for number in range(10):
        resumes = paused and chaos.random.random() < 0.5
        result = await chaos.run(paused.pop() if resumes else f"question {number}", session)
        if result and result.interruptions:
            paused.append(state := result.to_state())
            for request in result.interruptions:
                chaos.random.choice([state.approve, state.reject])(request)
        for _ in range(chaos.random.choice([0, 0, 1, 2, 3])):
            await session.pop_item()
    assert len(chaos.model.calls) >= 5
    for request in chaos.model.calls:
        assert pairing_faults(request.input) == []
