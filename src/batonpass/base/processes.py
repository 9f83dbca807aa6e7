"""Naming this process in a lease, so that its neighbours need not wait once it has died."""

import hashlib
import os
import re
import socket
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def _machine() -> str:
    """The same for two processes only if a process id means the same to both."""
    with suppress(OSError):  # containers may share a host name, and differ in their ids
        ids = Path("/proc/sys/kernel/random/boot_id").read_text() + os.readlink("/proc/self/ns/pid")
        return f"{socket.gethostname()}:{hashlib.sha256(ids.encode()).hexdigest()[:8]}"
    return socket.gethostname()


def new_holder() -> str:
    """A unique name. The part before its "/" tells a person where the process is."""
    return f"process {os.getpid()} on {_machine()}/{os.urandom(8).hex()}"


def has_died(holder: str) -> bool:
    """True only if that is certain, which it never is of a process on another machine."""
    named = re.match(r"process (\d+) on (.*)/", holder)
    if not named or named[2] != _machine() or sys.platform == "win32":  # there, 0 is Ctrl-C
        return False
    try:
        os.kill(int(named[1]), 0)
    except OSError as error:
        return isinstance(error, ProcessLookupError)
    return False
