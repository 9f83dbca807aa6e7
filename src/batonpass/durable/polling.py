"""Waiting between looks at a store."""

import asyncio

_SHORTEST, _LONGEST = 0.02, 0.5


class Poller:
    """Looks often while something is happening, and ever less often while nothing is."""

    def __init__(self) -> None:
        self._seconds = _SHORTEST

    async def pause(self, had_news: bool = False) -> None:
        self._seconds = _SHORTEST if had_news else min(self._seconds * 1.3, _LONGEST)
        await asyncio.sleep(self._seconds)
