"""Kills one run at every point, each time in a real process, and prints how each ends.

    python -m tests.durable.crashes STORE DIRECTORY

The processes are forked from this one, which is warm from the run that is not killed.
"""

import asyncio
import gc
import itertools
import json
import os
import signal
import sys
import traceback
from dataclasses import asdict, dataclass, field
from pathlib import Path

from batonpass import (
    Agent,
    GuardrailFunctionOutput,
    Private,
    RunContextWrapper,
    Runner,
    RunStore,
    ToolContext,
    function_tool,
    handoff,
    input_guardrail,
    set_tracing_disabled,
)
from batonpass.durable.holding import Hold
from batonpass.durable.run_store import database_at
from batonpass.journal.journal import Journal
from tests.support.stateless import Stateless, call

URL, DIRECTORY = sys.argv[1], Path(sys.argv[2])
STORE, open_session = RunStore(URL), database_at(URL, 0.1).sessions()
run_id = "whole"


@dataclass
class Account:
    token: Private[str] = "sk-private-token"
    verified: bool = False
    balance: int = 100
    notes: list[str] = field(default_factory=list)


def effect(name):
    with (DIRECTORY / f"{run_id}.effects").open("a") as file:
        print(name, file=file)


def effects():
    path = DIRECTORY / f"{run_id}.effects"
    return path.read_text().splitlines() if path.exists() else []


def once(name):
    """A person who finds that the effect took place sets `known`, and approves the call."""
    if not (DIRECTORY / f"{run_id}.known.{name}").exists():
        effect(name)


@function_tool
async def email() -> str:
    effect("email")
    await asyncio.sleep(0.002)
    return "sent"


@function_tool(idempotent=True)
async def reserve(ctx: ToolContext[Account], amount: int) -> str:
    ctx.context.balance -= amount
    await asyncio.sleep(0.001)  # a sibling may finish while the context is half changed
    effect(f"reserve {ctx.idempotency_key}")
    ctx.context.notes.append(f"reserved {amount}")
    return f"reserved {amount}"


@function_tool
def refund(ctx: RunContextWrapper[Account]) -> str:
    once("refund")
    ctx.context.balance += 30
    return "已退款"


def open_ticket(ctx: RunContextWrapper[Account]):
    once("transfer_to_billing")
    ctx.context.notes.append("ticket")


@input_guardrail
def verify(ctx, agent, input):
    ctx.context.verified = True
    return GuardrailFunctionOutput(None, False)


@function_tool
def archive() -> str:
    effect("archive")
    return "archived"


clerk = Agent("Clerk", model=Stateless([call("refund"), call("archive")]), tools=[refund, archive])
billing = Agent(
    "Billing",
    model=Stateless([call("ask_clerk", input="Refund it."), call("reserve", "third", amount=1)]),
    tools=[clerk.as_tool("ask_clerk", "Has the clerk do it."), reserve],
)
triage = Agent(
    "Triage",
    model=Stateless(
        [call("reserve", "first", amount=5), call("email"), call("reserve", "second", amount=7)],
        [call("transfer_to_billing")],
    ),
    tools=[email, reserve],
    handoffs=[handoff(billing, on_handoff=open_ticket)],
    input_guardrails=[verify],
)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def die_at_entry(position):
    """The entry is not on disk, and whatever led to it has happened."""
    apply = Journal.apply

    def apply_or_die(journal, entry):
        if not journal.parent and len(journal.entries) == position:
            die()
        apply(journal, entry)

    Journal.apply = apply_or_die


def die_after_write(count):
    """The write is on disk, and whatever it announces has not happened."""
    append, writes = Hold.append, itertools.count()

    async def append_and_die(*arguments):
        await append(*arguments)
        if next(writes) == count:
            die()

    Hold.append = append_and_die


async def run_to_the_end():
    """Plays the person too, who looks up whether an interrupted call took effect."""
    store, session, asked = STORE, open_session(run_id), []
    while True:
        account = Account()
        result = await Runner.run(
            triage, "Refund order 17.", context=account, session=session, run_id=run_id, store=store
        )
        if not result.interruptions:
            break
        for item in result.interruptions:
            asked.append([item.name, item.reason])
            if item.name not in effects():
                await store.approve(run_id, item)
            elif item.name in ("email", "archive"):
                await store.resolve(run_id, item, {"email": "sent"}.get(item.name, "archived"))
            else:  # its change to the context is lost, so it runs again without its effect
                (DIRECTORY / f"{run_id}.known.{item.name}").touch()
                await store.approve(run_id, item)
    outcome = {
        "output": result.final_output,
        "items": result.to_input_list(),
        "path": result.path,
        "requests": result.usage.requests,
        "context": asdict(account),
        "session": await session.get_items(),
        "status": (await store.get(run_id)).status,
    }
    if hasattr(session, "engine"):
        await session.engine.dispose()
    report = {"id": run_id, "outcome": outcome, "effects": effects(), "asked": asked}
    print(json.dumps(report), flush=True)


def is_killed(dying=None, point=None):
    if pid := os.fork():
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        assert code in (0, -signal.SIGKILL), f"{run_id} exited with {code}"
        return bool(code)
    try:
        if dying:
            dying(point)
        asyncio.run(run_to_the_end())
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


if __name__ == "__main__":
    set_tracing_disabled(True)
    asyncio.run(run_to_the_end())
    gc.freeze()
    for dying in (die_at_entry, die_after_write):
        for point in itertools.count():
            run_id = f"{dying.__name__}-{point}"
            if not is_killed(dying, point):
                break
            assert not is_killed()
