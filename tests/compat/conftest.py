import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

# Without the reference there is nothing to compare with. `make compat` installs it.
collect_ignore_glob = [] if os.environ.get("REFERENCE_PYTHON") else ["test_*.py"]


@pytest.fixture(scope="session")
def observe(tmp_path_factory):
    """Starts a module of this package on one SDK. Returns a function that waits for its JSON."""

    def start(sdk, module, *arguments):
        python = os.environ["REFERENCE_PYTHON"] if sdk == "reference" else sys.executable
        output = tmp_path_factory.mktemp(sdk) / "seen.json"
        command = [python, "-W", "ignore", "-m", f"tests.compat.{module}", *arguments, output]
        process = subprocess.Popen(command, cwd=ROOT)

        def wait():
            assert process.wait() == 0, f"{module} {arguments} failed on {sdk}"
            return json.loads(output.read_text())

        return wait

    return start
