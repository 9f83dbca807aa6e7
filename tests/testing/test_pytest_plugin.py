"""The plugin as a user meets it: found by a pytest that starts in their project."""

import os
import subprocess
import sys

import pytest

from tests.support.mock_server import MockServer

HEAD = """
import pytest
from batonpass import Agent, Runner

def ask(model=None):
    return Runner.run_sync(Agent("A", instructions="Be brief.", model=model), "hi").final_output
"""


@pytest.fixture
def run(tmp_path):
    with MockServer(default="Hello.") as server:

        def run(source, *options):
            (tmp_path / "test_it.py").write_text(source)
            env = os.environ | {"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": server.url}
            command = [sys.executable, "-B", "-m", "pytest", "-q", "--assert=plain", *options]
            server.requests.clear()
            done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
            return done.stdout, len(server.requests)

        yield run


def test_other_tests_do_not_import_batonpass(run):
    source = """
import sys
def test_it(request):
    assert "pytest_batonpass" in sys.modules and "batonpass" not in sys.modules
"""
    assert "1 passed" in run(source)[0]


def test_record_then_replay(run, tmp_path):
    source = (
        HEAD
        + """
@pytest.mark.parametrize("label", ["a/b", "a?b"])
def test_it(recorded_model, label):
    assert ask(recorded_model("gpt-5")) == "Hello."
"""
    )
    output, requests = run(source)
    assert "Make it with --record-models" in output and requests == 0
    output, requests = run(source, "--record-models", "--forbid-model-requests")
    assert "2 passed" in output and requests == 2
    kept = {path: path.read_text() for path in tmp_path.glob("recordings/test_it/*.json")}
    assert len(kept) == 2
    changed = source.replace("brief", "long")
    assert "2 failed" in run(changed.replace('"Hello."', '"Bye."'), "--record-models")[0]
    assert kept == {path: path.read_text() for path in kept}
    output, requests = run(source)
    assert "2 passed" in output and requests == 0
    assert "+instructions: Be long." in run(changed)[0]


def test_a_test_may_ask_nothing_or_stop_early(run, tmp_path):
    source = (
        HEAD
        + """
def test_silent(recorded_model):
    recorded_model("gpt-5")

def test_skipping(recorded_model):
    model = recorded_model("gpt-5")
    pass
    ask(model)
"""
    )
    assert "2 passed in" in run(source, "--record-models")[0]
    kept = {path: path.read_text() for path in tmp_path.glob("recordings/test_it/*.json")}
    skipping = source.replace("    pass", "    pytest.skip()")
    for options in ["--record-models"], []:
        assert "1 passed, 1 skipped in" in run(skipping, *options)[0]
    assert kept == {path: path.read_text() for path in kept}


def test_real_requests_can_be_forbidden(run):
    source = (
        HEAD
        + """
def test_forbidden():
    ask()

@pytest.mark.allow_model_requests
def test_allowed():
    ask()
"""
    )
    output, requests = run(source, "-o", "forbid_model_requests=true")
    assert "1 failed, 1 passed" in output and "ModelRequestForbidden" in output and requests == 1
