"""What the workers' tests serve. An input is a list of words: the tools to call, in order."""

import asyncio
import os
import signal
from dataclasses import dataclass, field
from pathlib import Path

from batonpass import Agent, EncryptedSession, Private, SQLiteSession, ToolContext, function_tool
from tests.support.stateless import Stateless, call

DIRECTORY = Path(os.environ["SHOP_DIRECTORY"])


@dataclass
class Customer:
    name: str
    token: Private[str]
    done: list[str] = field(default_factory=list)


def make_context(submitted):
    return Customer(submitted["name"], token="sk-of-the-worker")


def make_session(session_id):
    return EncryptedSession(session_id, SQLiteSession(session_id, DIRECTORY / "chat.db"), "the key")


def note(ctx):
    with (DIRECTORY / "effects").open("a") as file:
        print(ctx.context.name, ctx.tool_name, file=file)
    ctx.context.done.append(ctx.tool_name)
    return ctx.tool_name


async def until_told(ctx):
    noted = note(ctx)
    while not (DIRECTORY / "go").exists():
        await asyncio.sleep(0.02)
    return noted


@function_tool
def refund(ctx: ToolContext[Customer]) -> str:
    assert ctx.context.token == "sk-of-the-worker"
    return note(ctx)


@function_tool(needs_approval=True)
def close(ctx: ToolContext[Customer]) -> str:
    return note(ctx)


@function_tool
async def pay(ctx: ToolContext[Customer]) -> str:
    return await until_told(ctx)


@function_tool(idempotent=True)
async def search(ctx: ToolContext[Customer]) -> str:
    return await until_told(ctx)


@function_tool(idempotent=True)
async def crash(ctx: ToolContext[Customer]) -> str:
    note(ctx)
    await asyncio.sleep(0.2)
    if not (DIRECTORY / "go").exists():
        os.kill(os.getpid(), signal.SIGKILL)
    return "mended"


@function_tool(idempotent=True)
async def outlive_crashes() -> str:
    await asyncio.sleep(1)
    return "lived"


@function_tool(idempotent=True, failure_error_function=None)
def fail() -> str:
    if not (DIRECTORY / "go").exists():
        raise ValueError("out of stock")
    return "mended"


def nth_word(n):
    return lambda input: [call(word, f"{word}-{n}") for word in input.split()[n : n + 1]]


agent = Agent(
    "商店 Shop",
    model=Stateless(*map(nth_word, range(3))),
    tools=[refund, close, pay, search, crash, outlive_crashes, fail],
)
