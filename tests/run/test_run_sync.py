import signal
import subprocess
import sys

import pytest

PROGRAM = """
import asyncio, sys
from batonpass import Agent, Runner, function_tool
from tests.support.runs import call, script

@function_tool
async def slow() -> str:
    print("slow", flush=True)
    await asyncio.sleep(20)

@function_tool
async def later() -> str:
    print("later", flush=True)

async def main():
    model = script(call("slow", "c1"), call("later", "c2"), "done")
    Runner.run_sync(Agent("A", model=model, tools=[slow, later]), "Q")

try:
    run = asyncio.run if sys.argv[1] == "run" else asyncio.new_event_loop().run_until_complete
    run(main())
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.parametrize("loop", ["run", "run_until_complete"])
def test_ctrl_c_stops_a_run_that_blocks_a_running_loop(loop):
    def take_interrupts():  # a test run in the background starts with them ignored
        signal.signal(signal.SIGINT, signal.default_int_handler)

    command = [sys.executable, "-c", PROGRAM, loop]
    options = {"stdout": subprocess.PIPE, "text": True, "preexec_fn": take_interrupts}
    with subprocess.Popen(command, **options) as process:
        assert process.stdout.readline() == "slow\n"
        process.send_signal(signal.SIGINT)
        assert process.stdout.read() == "interrupted\n"
