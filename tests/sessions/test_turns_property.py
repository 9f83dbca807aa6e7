"""Under any mix of messages, pauses, late and repeated answers, cut-off tools, undo and erasure,
`turns()`, `undo()`, the audit and the model's input tell the story that a plain list does."""

import asyncio
import random
from collections import Counter as Tally
from contextlib import suppress
from dataclasses import dataclass, field

import pytest

from batonpass import Conversation, RunConflictError, RunState, RunStore, SQLiteSession, UserError
from tests.sessions.test_pauses import with_unstored_calls
from tests.support.conversations import ListSession, texts
from tests.support.counter import Counter
from tests.support.runs import pairing_faults


@dataclass(eq=False)
class Expected:
    """One turn, as it ought to read."""

    question: str
    lines: list[str]
    tools: list[str] = field(default_factory=list)
    saved: str | None = None
    request: object = None
    is_waiting: bool = False


class Story:
    def __init__(self, seed, session, store):
        self.random, self.session, self.store = random.Random(seed), session, store
        self.is_ours = not isinstance(session, ListSession)
        self.counter = with_unstored_calls() if self.is_ours and seed % 4 == 1 else Counter()
        self.turns, self.paused, self.paid, self.undone = [], [], [], []
        self.conversation = Conversation(session)

    def say(self, turn, input=None):
        durable = {"run_id": turn.question, "store": self.store} if self.store else {}
        return self.counter.say(input or turn.question, self.session, **durable)

    async def message(self, number):
        question = f"{self.random.choice(['hi', 'look', 'refund', 'refund'])} {number}"
        turn, first_request = Expected(question, [question]), len(self.counter.model.calls)
        result = await self.say(turn)
        seen = self.counter.model.calls[first_request].input
        lines = ["waits" if "waiting for a person" in line else line for line in texts(seen)]
        told = [x for t in self.turns for x in t.lines + ["refund", "waits"] * t.is_waiting]
        assert (lines, pairing_faults([{**i, "id": ""} for i in seen])) == ([*told, question], [])
        self.turns.append(turn)
        if result.interruptions:
            turn.is_waiting, turn.saved = True, result.to_state().to_string()
            turn.request = result.interruptions[0]
            self.paused.append(turn)
        elif "look" in question:
            turn.lines += ["look", f"found {number}", f"re: {question}"]
            turn.tools = ["look"]
        else:
            turn.lines.append(f"re: {question}")

    async def answer(self, _):
        if not self.paused:
            return
        turn, approves = self.random.choice(self.paused), self.random.random() < 0.7
        if not self.store:  # only a store makes a repeated answer safe
            self.paused.remove(turn)
        state = await RunState.from_string(self.counter.agent, turn.saved)
        [request] = state.get_interruptions()
        state.approve(request) if approves else state.reject(request, rejection_message="no")
        if turn not in self.turns:
            if turn.is_waiting:
                with pytest.raises((UserError, RunConflictError), match=r"cannot go on|cancelled"):
                    await self.say(turn, state)
            return
        is_cut_off = self.store and turn.is_waiting and approves and self.random.random() < 0.3
        await (self.cut_off(turn, state) if is_cut_off else self.say(turn, state))
        if turn.is_waiting:
            order = turn.question.split()[-1]
            turn.lines += ["refund", f"paid {order}" if approves else "no", f"re: {turn.question}"]
            turn.is_waiting, turn.tools = False, ["refund"] * approves
            self.paid += [order] * approves

    async def cut_off(self, turn, state):
        """The tool is stopped midway, someone else speaks, and a person supplies its result."""
        self.counter.started.clear(), self.counter.go_on.clear()
        task = asyncio.create_task(self.say(turn, state))
        await self.counter.started.wait()
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
        self.counter.go_on.set()
        await self.message(f"beside-{turn.question.split()[-1]}")
        [doubt] = (await self.say(turn)).interruptions
        await self.store.resolve(turn.question, doubt, f"paid {turn.question.split()[-1]}")
        await self.say(turn)

    async def undo(self, _):
        undone = await self.conversation.undo()
        if not self.turns:
            assert undone is None
            return
        turn = self.turns.pop()
        assert self.lines_of(undone, turn) == turn.lines
        self.undone.append(turn)
        if not self.is_ours:  # with no turn left before it, it looks like one that was trimmed
            gone = self.undone[:-1] if self.turns else self.undone
            self.paused = [each for each in self.paused if each not in gone]

    async def erase(self, _):
        await self.session.clear_session()
        self.turns, self.undone = [], []

    def lines_of(self, turn, expected):
        lines = texts(turn.items)
        return lines[:1] if expected.is_waiting and lines[1:] in ([], ["refund"]) else lines

    async def check(self):
        turns = await self.conversation.turns()
        pairs = list(zip(turns, self.turns, strict=True))
        assert [self.lines_of(*pair) for pair in pairs] == [turn.lines for turn in self.turns]
        assert [each for each in self.counter.effects if "looked" not in each] == self.paid
        if not self.is_ours:
            return
        assert [turn.tools_run for turn in turns] == [turn.tools for turn in self.turns]
        assert [bool(t.waiting_calls) for t in turns] == [t.is_waiting for t in self.turns]
        audit = await self.conversation.audit()
        for status, expected in (("kept", self.turns), ("undone", self.undone)):
            lines = Tally(texts([entry.item for entry in audit if entry.status == status]))
            wanted = Tally(line for turn in expected for line in turn.lines)
            del lines["refund"], wanted["refund"]  # a late result is stored with its call again
            assert lines == wanted

    async def play(self):
        steps = [self.message, self.answer, self.undo, self.erase]
        for number in range(22):
            weights = [6, 4, 2, 0.3 * self.is_ours]
            await self.random.choices(steps, weights)[0](number)
            await self.check()


@pytest.mark.parametrize("seed", range(40))
async def test_one_story(seed, tmp_path):
    with RunStore(tmp_path / "runs.db") as store:
        await Story(seed, SQLiteSession("s"), store if seed % 3 == 0 else None).play()


@pytest.mark.parametrize("seed", [1, 2])
async def test_one_story_in_every_store(seed, make):
    await Story(seed, make(), None).play()


@pytest.mark.parametrize("seed", range(20))
async def test_one_story_in_a_session_of_ones_own(seed):
    await Story(seed, ListSession(), None).play()
