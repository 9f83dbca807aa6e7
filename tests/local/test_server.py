import asyncio
import os
import signal
import subprocess
import sys
import time
from urllib.parse import urlsplit

import aiohttp
import pytest

from batonpass import Agent, ModelSettings, Runner, UserError
from batonpass.models.local import LocalModel
from batonpass.models.local import llama_server as server
from tests.support.llama import write_tiny_model

PROGRAM = """
import sys
from batonpass import Agent, Runner
from batonpass.models.local import llama_server as server

print(Runner.run_sync(Agent(name="A", output_type=bool), "Hi").final_output)
print(*(each.process.pid for each in server._servers.values()), flush=True)
print(sorted({"numpy", "openai", "xllamacpp"} & set(sys.modules)), flush=True)
sys.stdin.read()
"""


@pytest.fixture
def folder(tmp_path, cache):
    return write_tiny_model(tmp_path / "model")


def program(folder, **variables):
    return subprocess.Popen(
        [sys.executable, "-W", "error", "-c", PROGRAM],
        env=os.environ | {"BATONPASS_MODEL": f"local/{folder}"} | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return bool(state.strip()) and "Z" not in state


def test_a_program_ignores_proxies_stays_light_and_exits_quietly(folder):
    refusing = os.environ["OPENAI_BASE_URL"].removesuffix("/v1")
    with program(folder, http_proxy=refusing, all_proxy=refusing, no_proxy="") as process:
        output, errors = process.communicate("")
    answer, pid, heavy_modules = output.splitlines()
    assert answer in ("True", "False")
    assert heavy_modules == "[]"
    assert [line.split()[0] for line in errors.splitlines()] == ["Preparing"]
    assert process.returncode == 0
    assert not is_running(pid)


def test_the_server_does_not_outlive_a_killed_program(folder):
    with program(folder) as process:
        process.stdout.readline()
        pid = process.stdout.readline().strip()
        assert is_running(pid)
        process.send_signal(signal.SIGKILL)
    while is_running(pid):  # pytest's timeout is the failure
        time.sleep(0.05)


async def test_the_server_is_on_loopback_and_wants_its_key(tiny):
    address = await server.start(tiny.source, tiny.context_tokens)
    assert urlsplit(address.url).hostname == "127.0.0.1"
    assert address.key not in repr(address)
    async with (
        aiohttp.ClientSession() as http,
        http.post(f"{address.url}/v1/completions", json={"prompt": "Hi"}) as reply,
    ):
        assert reply.status == 401


async def test_one_caller_giving_up_does_not_stop_the_load(folder):
    model = LocalModel(f"local/{folder}")
    impatient, patient = asyncio.create_task(model.load()), asyncio.create_task(model.load())
    await asyncio.sleep(0)
    impatient.cancel()
    await patient
    assert impatient.cancelled()
    await model.close()


async def test_a_closed_model_loads_again_for_concurrent_runs(folder):
    agent = Agent(name="A", model=LocalModel(f"local/{folder}"), output_type=bool)
    await agent.model.load()
    await agent.model.close()
    results = await asyncio.gather(*(Runner.run(agent, f"Question {n}") for n in range(4)))
    await agent.model.close()
    assert [type(result.final_output) for result in results] == [bool] * 4


@pytest.mark.parametrize("choice", ["auto", "required"])
async def test_overflow_names_both_sizes_and_the_remedy(tiny, run, choice):
    settings = ModelSettings(tool_choice=choice)
    agent = Agent(name="A", model=tiny, handoffs=[Agent(name="B")], model_settings=settings)
    with pytest.raises(UserError, match=r"has 9\d{3} tokens.*holds 8192.*context_tokens"):
        await run(agent, "x" * 9000)


async def test_max_tokens_has_a_default_that_can_be_raised(tiny):
    endless = {"ignore_eos": True}
    for max_tokens, expected in [(None, 2048), (2100, 2100)]:
        settings = ModelSettings(max_tokens=max_tokens, extra_body=endless)
        result = await Runner.run(Agent(name="A", model=tiny, model_settings=settings), "Go")
        assert result.usage.output_tokens == expected


async def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    (tmp_path / "xllamacpp.py").write_text("raise ModuleNotFoundError(name='xllamacpp')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ImportError, match=r"pip install .*\[local\]"):
        await LocalModel(f"local/{tmp_path}").load()


async def test_a_crash_while_loading_is_an_error(tmp_path, monkeypatch):
    (tmp_path / "xllamacpp.py").write_text("import os; os._exit(132)")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UserError, match="ended with status 132"):
        await LocalModel(f"local/{tmp_path}").load()
