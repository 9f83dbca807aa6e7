"""Samples the main thread by CPU time. Unlike cProfile, it does not inflate small functions.

Other libraries and the kernel count for the package that called them.
"""

import signal
from collections import Counter

_PACKAGES = "batonpass", "aiohttp", "asyncio"


class Sampler:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        signal.signal(signal.SIGPROF, self._sample)
        signal.setitimer(signal.ITIMER_PROF, 0.001, 0.001)

    def _sample(self, _, frame) -> None:
        while frame:
            package, *modules = frame.f_globals.get("__name__", "").split(".")
            if package in _PACKAGES:
                self.counts[".".join([package, *modules[: package == "batonpass"]])] += 1
                return
            frame = frame.f_back
