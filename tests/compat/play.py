"""Plays the scenarios of one module on whichever `agents` package this Python has.

python -m tests.compat.play MODULE OUTPUT_FILE
"""

import asyncio
import importlib
import json
import logging
import os
import sys
from pathlib import Path

import agents
from tests.compat.lab import SCENARIOS, Lab
from tests.compat.server import Script, Server

PATIENCE_SECONDS = 30


class Collector(agents.TracingProcessor):
    def __init__(self, lab):
        self.lab = lab

    def on_trace_start(self, trace):
        self.lab.traces.append(trace)

    def on_span_start(self, span):
        self.lab.spans.append(span)

    def _ignore(self, *_):
        pass

    on_trace_end = on_span_end = shutdown = force_flush = _ignore


async def play(scenario, way, server):
    server.script = Script()
    lab = Lab(way, server)
    agents.set_trace_processors([Collector(lab)])  # in place of the default, which may upload
    program = asyncio.create_task(scenario.program(lab, **scenario.arguments))
    await asyncio.wait([program], timeout=PATIENCE_SECONDS)
    server.script.ended.set()
    seen = lab.observations()
    if not program.done():
        seen["crash"] = ["The scenario did not end."]
    elif program.cancelled() or program.exception():
        seen["crash"] = [repr(program.cancelled() or program.exception())]
    return seen


async def main(module, output_file):
    server = Server()
    os.environ.update(OPENAI_BASE_URL=server.url, OPENAI_API_KEY="sk-test")
    logging.disable()
    importlib.import_module(f"tests.compat.scenarios.{module}")
    seen = {
        name: {way: await play(scenario, way, server) for way in scenario.ways}
        for name, scenario in SCENARIOS.items()
        if name.startswith(f"{module}.")
    }
    Path(output_file).write_text(json.dumps(seen))


if __name__ == "__main__":
    agents.set_trace_processors([])
    asyncio.run(main(*sys.argv[1:]))
