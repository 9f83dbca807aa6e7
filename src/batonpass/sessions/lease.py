"""Holding a session against other processes."""

from __future__ import annotations

import asyncio
import random
import time

from batonpass.base.callbacks import uninterrupted
from batonpass.base.errors import SessionError
from batonpass.base.log import logger
from batonpass.base.processes import has_died, new_holder
from batonpass.sessions.backend import Claim, SessionBackend


class Lease:
    """A claim that is renewed while this process lives, and so expires when it dies."""

    def __init__(self, store: SessionBackend, seconds: float) -> None:
        self.holder = new_holder()
        self._store, self._seconds = store, seconds
        self._timer: asyncio.TimerHandle | None = None
        self._renewal: asyncio.Task[None] | None = None
        self._may_be_held = False

    async def acquire(self, deadline: float, enclosing: set[str]) -> None:
        """Raises TimeoutError, naming the holder, at `deadline`. Always follow with `release`.

        If one of the `enclosing` holders has the claim, which it reached by another address, this
        lease shares it.
        """
        pause = 0.005
        while True:
            self._may_be_held = True
            # A claim that landed after its own release would hold the session for nobody.
            claim = await uninterrupted(self._store.reclaim(self._take))
            if claim is None or claim.holder == self.holder:
                self._schedule_renewal()
                return
            self._may_be_held = False
            if claim.holder in enclosing:
                self.holder = claim.holder
                return
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError(claim.holder.partition("/")[0])
            await asyncio.sleep(min(pause * random.uniform(0.5, 1), left))
            pause = min(pause * 2, 0.2)

    async def release(self) -> None:
        timer, self._timer = self._timer, None
        if timer:
            timer.cancel()
        if self._may_be_held:
            await uninterrupted(self._give_up())

    def _is_mine(self, claim: Claim | None) -> bool:
        return claim is not None and claim.holder == self.holder

    def _take(self, claim: Claim | None, now: float) -> Claim | None:
        if claim is None or claim.expires <= now or has_died(claim.holder):
            return Claim(self.holder, now + self._seconds)
        return claim

    def _extend(self, claim: Claim | None, now: float) -> Claim | None:
        # An expired claim that nobody took is still good: nothing can have come between.
        return Claim(self.holder, now + self._seconds) if self._is_mine(claim) else claim

    def _schedule_renewal(self) -> None:
        # Most runs end before the first renewal, and so never pay for a task.
        self._timer = asyncio.get_running_loop().call_later(self._seconds / 3, self._start_renewal)

    def _start_renewal(self) -> None:
        self._renewal = asyncio.create_task(self._renew())

    async def _renew(self) -> None:
        try:
            await self._store.reclaim(self._extend)
        except SessionError as error:
            logger.warning("Could not renew a lease; trying again. %s", error)
        if self._timer:
            self._schedule_renewal()

    async def _give_up(self) -> None:
        if self._renewal:
            await asyncio.gather(self._renewal, return_exceptions=True)
        try:
            await self._store.reclaim(lambda claim, _: None if self._is_mine(claim) else claim)
        except SessionError as error:
            logger.warning("A lease is left to expire within %g seconds. %s", self._seconds, error)
