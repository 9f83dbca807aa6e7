"""What durability adds to a tool turn, and how many runs a second 1, 2 and 4 workers finish.

    python -m benchmarks.durability [turns | workers] [--postgres]

`turns` makes runs of 1,000 tool turns with an instant model, with and without a store. It also
times the disk alone, by appending to a file and syncing it as often as a turn does.
`workers` drains a queue of runs that make two 200 ms model calls and one tool call each.
The store is a SQLite file in the temp directory, or a Postgres server that is started here.
"""

import argparse
import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import ExitStack, closing
from itertools import pairwise
from pathlib import Path

from batonpass import (
    Agent,
    ModelResponse,
    RunConfig,
    RunContextWrapper,
    Runner,
    RunQueue,
    RunStore,
    Usage,
    function_tool,
)
from tests.support.servers import Postgres
from tests.support.stateless import Stateless, call, say

TURNS, REPEATS, WINDOW, SYNCS_PER_TURN = 1000, 3, 20, 3
LATENCY, CONCURRENCY, RUNS_PER_WORKER = 0.2, 8, 100


@function_tool
async def count(ctx: RunContextWrapper[dict]) -> str:
    ctx.context["count"] += 1
    return "counted"


served = Agent("Counter", model=Stateless([call("count")], latency=LATENCY), tools=[count])


class Timekeeper(Stateless):
    """Calls the tool again and again, and notes when it is asked."""

    def __init__(self):
        self.times = []

    async def respond(self, request):
        self.times.append((time.perf_counter(), time.process_time()))
        turn = len(self.times)
        item = call("count", f"call_{turn}") if turn <= TURNS else say("Done.")
        return ModelResponse([item], Usage(requests=1), None)


async def turn_times(store):
    model = Timekeeper()
    await Runner.run(
        Agent("Counter", model=model, tools=[count]),
        "Count.",
        context={"count": 0},
        max_turns=None,
        run_config=RunConfig(tracing_disabled=True),
        run_id=store and uuid.uuid4().hex,
        store=store,
    )
    return [(1000 * (b[0] - a[0]), 1000 * (b[1] - a[1])) for a, b in pairwise(model.times)]


def disk_times(directory):
    with open(directory / "probe", "ab", buffering=0) as file:
        for _ in range(100):
            start = time.perf_counter()
            for _ in range(SYNCS_PER_TURN):
                file.write(bytes(4096))
                os.fsync(file.fileno())
            yield 1000 * (time.perf_counter() - start)


async def measure_turns(url, directory):
    runs, disk = {"plain": [], "durable": []}, []
    with closing(RunStore(url)) as store:
        for _ in range(REPEATS):  # by turns, so that a busy machine slows all alike
            runs["plain"].append(await turn_times(None))
            runs["durable"].append(await turn_times(store))
            disk += disk_times(directory)
    print("Median ms a tool turn    plain  durable  added  added CPU")
    for turn in (10, 100, TURNS):
        start = min(turn - WINDOW // 2, TURNS - WINDOW)
        plain, plain_cpu, durable, durable_cpu = (
            statistics.median(ms[clock] for times in each for ms in times[start : start + WINDOW])
            for each in runs.values()
            for clock in (0, 1)
        )
        added = f"{durable - plain:6.2f} {durable_cpu - plain_cpu:10.2f}"
        print(f"  around turn {turn:<8} {plain:7.2f} {durable:8.2f} {added}")
    print(f"The disk alone, for {SYNCS_PER_TURN} syncs: {statistics.median(disk):.2f} ms")


async def runs_per_second(url, count, directory):
    command = [Path(sys.executable).with_name("batonpass"), "worker", f"{__spec__.name}:served"]
    command += ["--db", url, "--concurrency", str(CONCURRENCY)]
    environment, log = {**os.environ, "BATONPASS_HOME": directory}, directory / f"{count}.log"
    with ExitStack() as stack:
        queue, output = (
            stack.enter_context(closing(RunQueue(url))),
            stack.enter_context(log.open("a")),
        )
        for _ in range(count):
            worker = stack.enter_context(subprocess.Popen(command, env=environment, stderr=output))
            stack.callback(worker.terminate)
        async with asyncio.timeout(120):
            while log.read_text().count("Serving") < count:
                await asyncio.sleep(0.1)
        await asyncio.sleep(1.5)  # DBOS looks for new queues once a second
        total = RUNS_PER_WORKER * count
        ids = [await queue.submit(served, "Count.", context={"count": 0}) for _ in range(total)]
        runs = [await queue.wait(run_id) for run_id in ids]
    assert all(run.context == {"count": 1} and run.status == "finished" for run in runs)
    return total / (max(run.updated for run in runs) - runs[0].created).total_seconds()


async def measure_workers(new_url, directory):
    print(f"Workers, {CONCURRENCY} runs each   runs/s  against 1  of the most that latency allows")
    rates = {}
    for count in (1, 2, 4):
        rates[count] = rate = await runs_per_second(new_url(), count, directory)
        most = count * CONCURRENCY / (2 * LATENCY)
        print(f"  {count:<20} {rate:7.1f} {rate / rates[1]:9.2f}x {rate / most:5.0%}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["turns", "workers"])
    parser.add_argument("--postgres", action="store_true")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        server = arguments.postgres and stack.enter_context(Postgres(fsync=True))

        def new_url():
            return server.empty_database() if server else str(directory / f"{uuid.uuid4()}.db")

        if arguments.part != "workers":
            asyncio.run(measure_turns(new_url(), directory))
        if arguments.part != "turns":
            asyncio.run(measure_workers(new_url, directory))


if __name__ == "__main__":
    main()
