"""What a windowed run costs on a history of 100,000 items, against one of 100.

    python benchmarks/session_window.py [DATABASE_URL ...]

It always measures a SQLite file, and also each Redis or Postgres database given, in which it makes
and erases two sessions. The model is scripted, and the two sizes take turns, so that a busy
machine slows both alike. Exits with 1 if a ratio is above 1.5.
"""

import asyncio
import secrets
import statistics
import sys
import tempfile
import time

from batonpass import Agent, RunConfig, Runner, SessionSettings
from batonpass.history.items import assistant_message, user_message
from batonpass.sessions.database import open_database
from batonpass.testing import ScriptedModel

SIZES = (100, 100_000)
WINDOWS = ({"limit": 20}, {"max_turns": 10}, {"max_tokens": 500})
RUNS = 100
MOST = 1.5
TURN = [user_message("Where is my order? " * 4), assistant_message("It is on its way. " * 6)]


async def fill(session, size):
    for start in range(0, size, 1000):
        await session.add_items(TURN * (min(size - start, 1000) // 2))


async def timed_run(session, window):
    agent = Agent("Support", model=ScriptedModel([[TURN[1]]]))
    config = RunConfig(session_settings=SessionSettings(**window), tracing_disabled=True)
    began = time.perf_counter()
    await Runner.run(agent, TURN[0]["content"], session=session, run_config=config)
    elapsed = time.perf_counter() - began
    for _ in TURN:  # keeps the history at its size
        await session.pop_item()
    return elapsed


async def measure(url):
    """Yields each window with its median milliseconds at each size."""
    async with open_database(url) as opener:
        sessions = [opener(f"benchmark-{secrets.token_hex(4)}") for _ in SIZES]
        try:
            for session, size in zip(sessions, SIZES, strict=True):
                await fill(session, size)
            for window in WINDOWS:
                rounds = [[await timed_run(each, window) for each in sessions] for _ in range(RUNS)]
                yield window, [1000 * statistics.median(t) for t in zip(*rounds, strict=True)]
        finally:
            for session in sessions:
                await session.clear_session()


async def main(urls):
    ratios = []
    print(f"{'store':<12}{'window':<18}{'100 items':>12}{'100,000':>12}{'ratio':>8}")
    with tempfile.TemporaryDirectory() as folder:
        for url in (f"sqlite:///{folder}/sessions.db", *urls):
            async for window, (short, long) in measure(url):
                ratios.append(long / short)
                ((name, bound),) = window.items()
                label = f"{url.partition(':')[0]:<12}{f'{name}={bound}':<18}"
                print(f"{label}{short:>9.2f} ms{long:>9.2f} ms{ratios[-1]:>8.2f}")
    return max(ratios) <= MOST


if __name__ == "__main__":
    sys.exit(0 if asyncio.run(main(sys.argv[1:])) else 1)
