"""Runs the contenders in turn on a workload, against one mock, and collects their samples."""

import asyncio
import json
import os
import ssl
import subprocess
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from io import BytesIO
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from zipfile import ZipFile

import trustme

from benchmarks.compare.mock import Mock
from benchmarks.compare.workloads import WORKLOADS

ROOT = Path(__file__).parents[2]
ENVIRONMENTS = ROOT / ".venv-bench"
LONGEST_ROUND_SECONDS = 900

Sample = dict[str, Any]


class Failure(Exception):
    """A contender crashed, gave a wrong answer, or made the wrong number of requests."""


class Contender(NamedTuple):
    environment: str
    program: str
    traces: bool = False
    earlier: bool = False
    """Runs the source of the revision that `--against` names."""


CONTENDERS = {
    "batonpass": Contender("batonpass", "agents_sdk"),
    "batonpass+traces": Contender("batonpass", "agents_sdk", traces=True),
    "earlier": Contender("batonpass", "agents_sdk", earlier=True),
    "earlier+traces": Contender("batonpass", "agents_sdk", traces=True, earlier=True),
    "openai-agents": Contender("openai-agents", "agents_sdk"),
    "pydantic-ai": Contender("pydantic-ai", "pydantic_ai"),
    "agno": Contender("agno", "agno"),
    "aiohttp": Contender("aiohttp", "bare_loop"),
}


class Contest:
    def __init__(self, mock: Mock, ports: dict[str, int], scratch: Path, profile: bool) -> None:
        self._mock, self._ports, self._scratch = mock, ports, scratch
        self._options = ["--profile"] if profile else []

    async def measure(self, name: str, contenders: list[str], rounds: int) -> dict[str, list]:
        """Each round gives every contender one turn, so that a change of load hits them alike."""
        workload = WORKLOADS[name]
        samples: dict[str, list[Sample]] = {contender: [] for contender in contenders}
        async with AsyncExitStack() as running:
            workers = {}
            for contender in contenders:
                if workload.cold:
                    await self._sample_anew(name, contender)  # caches its bytecode and its files
                elif not workload.needs_new_process:
                    worker = self._worker(name, contender)
                    workers[contender] = await running.enter_async_context(worker)
            for _, (contender, taken) in product(range(rounds), samples.items()):
                if sum(s["wall_ms"] * s["repeats"] for s in taken) > workload.seconds * 1000:
                    continue
                if worker := workers.get(contender):
                    taken.append(await self._sample(name, worker))
                else:
                    taken.append(await self._sample_anew(name, contender))
        return samples

    async def _sample_anew(self, name: str, contender: str) -> Sample:
        async with self._worker(name, contender) as worker:
            return await self._sample(name, worker)

    async def _sample(self, name: str, worker: asyncio.subprocess.Process) -> Sample:
        mock, workload = self._mock, WORKLOADS[name]
        mock.requests = mock.bytes_received = 0
        worker.stdin.write(b"\n")
        sample = await _report_of(worker)
        expected = sample["repeats"] * workload.at_once * workload.model_calls
        if mock.requests != expected:
            raise Failure(f"{expected} requests were due, and {mock.requests} came.")
        return sample | {"sent_kb": mock.bytes_received / sample["repeats"] / 1000}

    @asynccontextmanager
    async def _worker(self, name: str, contender: str) -> AsyncIterator[asyncio.subprocess.Process]:
        environment, program, traces, earlier = CONTENDERS[contender]
        source = {"PYTHONPATH": str(self._scratch / "earlier/src")} if earlier else {}
        worker = await asyncio.create_subprocess_exec(
            ENVIRONMENTS / environment / "bin/python",
            *("-m", "benchmarks.compare.worker", program, name, str(time.monotonic())),
            *self._options,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            cwd=ROOT,
            env=self._variables(name, traces) | source,
        )
        try:
            if not WORKLOADS[name].cold:
                await _report_of(worker)
            yield worker
        finally:
            if worker.returncode is None:
                worker.kill()
            await worker.wait()

    def _variables(self, name: str, traces: bool) -> dict[str, str]:
        """Nothing else is inherited: no key, no proxy, and no ban on caching bytecode."""
        scheme = "https" if WORKLOADS[name].tls else "http"
        variables = {
            "PATH": os.defpath,
            "HOME": str(self._scratch),
            "BATONPASS_HOME": str(self._scratch / f"data-{name}"),
            "OPENAI_BASE_URL": f"{scheme}://127.0.0.1:{self._ports[scheme]}/{name}/v1",
            "OPENAI_API_KEY": "unused",
            "AGNO_TELEMETRY": "false",
        }
        if not traces:
            variables["OPENAI_AGENTS_DISABLE_TRACING"] = "1"
        if scheme == "https":
            variables["SSL_CERT_FILE"] = str(self._scratch / "ca.pem")
        return variables


async def _report_of(worker: asyncio.subprocess.Process) -> Sample:
    line = await asyncio.wait_for(worker.stdout.readline(), LONGEST_ROUND_SECONDS)
    if not line:
        raise Failure("The contender's own error is above.")
    return json.loads(line)


@asynccontextmanager
async def open_contest(profile: bool, against: str | None) -> AsyncIterator[Contest]:
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    mock = Mock()
    async with await mock.listen() as plain, await mock.listen(tls) as secure:
        servers = {"http": plain, "https": secure}
        ports = {scheme: server.sockets[0].getsockname()[1] for scheme, server in servers.items()}
        with TemporaryDirectory() as scratch:
            authority.cert_pem.write_to_path(Path(scratch, "ca.pem"))
            if against:
                archive = subprocess.check_output(
                    ["git", "archive", "--format=zip", against, "src"]
                )
                ZipFile(BytesIO(archive)).extractall(Path(scratch, "earlier"))
            yield Contest(mock, ports, Path(scratch), profile)
