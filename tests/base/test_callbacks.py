"""`gather` behaves alike for one coroutine and for several."""

import asyncio
from contextlib import suppress
from contextvars import ContextVar

import pytest

from batonpass.base.callbacks import gather

pytestmark = pytest.mark.parametrize("count", [1, 2])


async def test_a_cancellation_that_the_work_swallows_still_reaches_the_caller(count):
    started = asyncio.Event()

    async def stubborn():
        started.set()
        with suppress(asyncio.CancelledError):
            await asyncio.Event().wait()

    caller = asyncio.get_running_loop().create_task(gather([stubborn() for _ in range(count)]))
    await started.wait()
    caller.cancel()
    await asyncio.wait([caller])
    assert caller.cancelled()


async def test_the_work_cannot_change_the_callers_context(count):
    variable = ContextVar("variable", default="outer")

    async def change():
        variable.set("inner")
        return variable.get()

    assert await gather([change() for _ in range(count)]) == ["inner"] * count
    assert variable.get() == "outer"
