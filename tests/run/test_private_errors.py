"""What a run raises or logs holds no private value, and is still caught by its type."""

import asyncio
import json
import logging
import pickle
import subprocess
import traceback
from dataclasses import dataclass

import pytest
from pydantic import BaseModel, ValidationError, field_validator

from batonpass import Agent, Private, Runner, RunStore, UserError, function_tool
from tests.support.runs import call, script

PART = "zq9x7w"
TOKENS = [f"sk-{PART}", f"{PART}-{'0123456789' * 6}-{PART}", f'"{PART}"\n密钥 {PART}']


@dataclass
class Account:
    token: Private[str]


class Form(BaseModel):
    count: int = 0
    scores: dict[str, int] = {}
    word: str = ""

    @field_validator("word")
    @classmethod
    def refuse(cls, word):
        raise ValueError(f"no such word as {word}")


class Describing(Exception):
    def __init__(self, account):
        super().__init__()
        self.account = account

    def __str__(self):
        return f"refused: {self.account}"


class Failures(ExceptionGroup):
    pass


def caught(action, *arguments):
    try:
        action(*arguments)
    except Exception as error:
        return error
    raise AssertionError("It did not fail.")


def noted(token):
    error = ValueError("failed")
    error.add_note(f"with {token}")
    return error


def behind(link, inner):
    error = RuntimeError("failed")
    setattr(error, link, inner)
    return error


def circular(token):
    error = behind("__cause__", ValueError(token))
    error.__cause__.__context__ = error
    return error


def invalid(**fields):
    return caught(Form.model_validate, fields)


ERRORS = {
    "key": lambda t: caught({}.__getitem__, t),
    "argument": lambda t: ValueError({"sent": [t]}, Account(t), t.encode()),
    "note": noted,
    "file names": lambda t: OSError(2, f"no {t}", f"/a/{t}", None, f"/b/{t}"),
    "process": lambda t: subprocess.CalledProcessError(1, ["curl", t], t.encode(), t),
    "timeout": lambda t: subprocess.TimeoutExpired(["curl", t], 1),
    "decoding": lambda t: caught(bytes.decode, t.encode() + b"\xff"),
    "encoding": lambda t: caught(str.encode, t + "é", "ascii"),
    "json": lambda t: caught(json.loads, t),
    "syntax": lambda t: SyntaxError("bad", ("f.py", 1, 1, f"x = {t}")),
    "import": lambda t: ImportError(f"no {t}", name=t),
    "own text": lambda t: Describing(Account(t)),
    "validation": lambda t: invalid(count=t),
    "validation of a whole": lambda t: invalid(count={"token": t, "more": "x" * 80}),
    "validation of a key": lambda t: invalid(scores={t: "x"}),
    "validator": lambda t: invalid(word=t),
    "group": lambda t: ExceptionGroup("some", [ValueError(t), ExceptionGroup("more", [noted(t)])]),
    "group's message": lambda t: Failures(f"for {t}", [ValueError("failed")]),
    "group of read-only errors": lambda t: ExceptionGroup("some", [invalid(count=t)]),
    "cause": lambda t: behind("__cause__", invalid(count=t)),
    "context": lambda t: behind("__context__", behind("__cause__", Describing(Account(t)))),
    "circle": circular,
}


def failing_with(error):
    def instructions(ctx, agent):
        raise error

    return Agent("A", model=script(), instructions=instructions)


def all_text(error):
    """The traceback, and what a reporter finds that follows every link."""
    texts, errors = traceback.format_exception(error), [error]
    for each in errors:
        texts += str(each), repr(each)
        linked = each.__cause__, each.__context__, *getattr(each, "exceptions", ())
        errors += [one for one in linked if one is not None and one not in errors]
    return "".join(texts)


@pytest.mark.parametrize("token", TOKENS, ids=["short", "long", "escaped"])
@pytest.mark.parametrize("kind", ERRORS)
async def test_an_error_is_masked_and_keeps_its_type(kind, token):
    error, account = ERRORS[kind](token), Account(token)
    cls = type(error)
    with pytest.raises(cls) as raised:
        await Runner.run(failing_with(error), "Q", context=account)
    assert PART not in all_text(raised.value)
    assert type(raised.value).__name__ == cls.__name__
    assert account.token == token


async def test_a_masked_error_is_still_of_use():
    token = TOKENS[0]
    with pytest.raises(ValidationError) as raised:
        await Runner.run(failing_with(invalid(count=token)), "Q", context=Account(token))
    [fault] = raised.value.errors()
    assert (fault["type"], fault["loc"]) == ("int_parsing", ("count",))
    assert fault["input"] == "[private: token]"
    assert "in instructions" in "".join(traceback.format_exception(raised.value))

    with pytest.raises(Describing) as raised:
        await Runner.run(failing_with(Describing(Account(token))), "Q", context=Account(token))
    copy = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(copy, Describing) and "[private: token]" in str(copy)


async def test_an_error_with_nothing_private_is_left_as_it_is():
    error = ExceptionGroup("some", [invalid(count="x")])
    with pytest.raises(ExceptionGroup) as raised:
        await Runner.run(failing_with(error), "Q", context=Account(TOKENS[0]))
    assert raised.value is error


@pytest.mark.parametrize("token", TOKENS, ids=["short", "long", "escaped"])
async def test_a_task_group_in_a_tool_is_masked_in_the_error_and_the_log(token, caplog):
    async def fail(error):
        raise error

    @function_tool(failure_error_function=None)
    async def work() -> str:
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(fail(ValueError(token)))
                group.create_task(fail(invalid(count=token)))
        except Exception:
            logging.getLogger("openai.agents").exception("It failed.")
            raise

    agent = Agent("A", model=script(call("work", "c1")), tools=[work])
    with pytest.raises(UserError) as raised:
        await Runner.run(agent, "Q", context=Account(token))
    for text in all_text(raised.value), caplog.text:
        assert "[private: token]" in text and PART not in text


async def test_the_ends_of_a_long_value_that_pydantic_quotes_are_not_stored(tmp_path):
    token, store = TOKENS[1], RunStore(tmp_path / "runs.db")
    agent = failing_with(invalid(count=token))
    with pytest.raises(ValidationError):
        await Runner.run(agent, "Q", context=Account(token), store=store, run_id="r")
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"[private: token]" in stored and PART.encode() not in stored
