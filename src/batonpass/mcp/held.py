"""Keeping a context manager open across tasks."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Generic, TypeVar

from batonpass.base.callbacks import cancel, uninterrupted
from batonpass.base.log import logger

T = TypeVar("T")


class Held(Generic[T]):
    """A context manager that a task of its own enters and leaves.

    The `mcp` package's connections hold anyio cancel scopes, which must be left by the task that
    entered them, last first, and which cancel that task when they fail. Here they can be closed
    from any task in any order, and their failure cancels nobody else.
    """

    value: T

    def __init__(self, manager: AbstractAsyncContextManager[T]) -> None:
        self._entered = asyncio.get_running_loop().create_future()
        self._released = asyncio.Event()
        self._borrowers = 0
        self._idle = asyncio.Event()
        self._idle.set()
        self._task = asyncio.create_task(self._hold(manager))

    @classmethod
    async def open(cls, manager: AbstractAsyncContextManager[T]) -> Held[T]:
        """Enters `manager`. If that fails or is cancelled, nothing is left running."""
        held = cls(manager)
        try:
            await asyncio.wait([held._entered, held._task], return_when=asyncio.FIRST_COMPLETED)
        except asyncio.CancelledError:
            await uninterrupted(cancel(held._task))
            raise
        if not held._entered.done():
            held._task.result()
        return held

    @asynccontextmanager
    async def borrow(self) -> AsyncIterator[T]:
        self._borrowers += 1
        self._idle.clear()
        try:
            yield self.value
        finally:
            self._borrowers -= 1
            if not self._borrowers:
                self._idle.set()

    async def close(self, *, when_idle: bool = False) -> None:
        """Leaves the manager, even if the caller is cancelled meanwhile."""
        try:
            if when_idle:
                await self._idle.wait()
        finally:
            self._released.set()
            await uninterrupted(asyncio.wait([self._task]))

    async def _hold(self, manager: AbstractAsyncContextManager[T]) -> None:
        try:
            async with manager as self.value:
                self._entered.set_result(None)
                await self._released.wait()
        except Exception as error:
            if not self._entered.done():
                raise
            logger.warning("An MCP connection ended with %s.", type(error).__name__)
