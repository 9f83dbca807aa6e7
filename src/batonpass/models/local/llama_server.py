"""llama.cpp servers, one for each model in use, shared by all of a program's threads and loops.

Each is a child process (see `host`), so that a damaged file cannot crash the program, its log
stays off the terminal, and Ctrl-C stops a download at once.
"""

import asyncio
import atexit
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field

from batonpass.base.errors import UserError


@dataclass(frozen=True)
class Address:
    url: str
    key: str = field(repr=False)


class _Server:
    def __init__(self, source: str, context_tokens: int) -> None:
        host = ["-P", "-m", "batonpass.models.local.host", source, str(context_tokens)]
        self.process = subprocess.Popen(
            [sys.executable, *host],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,  # Ctrl-C is for the program, which may survive it
        )
        self.address: Future[Address] = Future()
        self.address.set_running_or_notify_cancel()  # one waiter's cancellation is not another's
        threading.Thread(target=self._await_report, args=(source,), daemon=True).start()

    def _await_report(self, source: str) -> None:
        assert self.process.stdout
        with self.process.stdout as output:
            # A start-up hook such as sitecustomize may have printed first.
            report = json.loads(next((line for line in output if line.startswith(b'{"')), b"{}"))
        if "url" in report:
            self.address.set_result(Address(**report))
            return
        self.stop()
        cause = report.get("error") or f"its process ended with status {self.process.returncode}."
        self.address.set_exception(
            ImportError(report["missing"])
            if "missing" in report
            else UserError(f"Cannot start the local model {source!r}: {cause}")
        )

    def stop(self) -> None:
        assert self.process.stdin
        self.process.kill()  # it holds nothing that is not safe to drop
        self.process.wait()
        self.process.stdin.close()


_servers: dict[tuple[str, int], _Server] = {}
_lock = threading.Lock()


async def start(source: str, context_tokens: int) -> Address:
    """The address of the model's server, which is started unless it is running."""
    with _lock:
        server = _servers.get((source, context_tokens))
        if server is None or server.process.poll() is not None:
            if server:
                server.stop()
            server = _servers[source, context_tokens] = _Server(source, context_tokens)
    return await asyncio.wrap_future(server.address)


def stop(source: str, context_tokens: int) -> None:
    if server := _servers.pop((source, context_tokens), None):
        server.stop()


@atexit.register
def _stop_all() -> None:
    for key in list(_servers):
        stop(*key)
