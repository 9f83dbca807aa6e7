"""The service, offline. A script plays the model; `batonpass eval` measures a real one."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from fastapi.testclient import TestClient

from batonpass import RunConfig, Runner
from batonpass.testing import (
    ScriptedModel,
    assert_path,
    assert_tools,
    assistant_message,
    function_call,
)
from examples.support_service import desk
from examples.support_service.app import create_app

TRACK = [
    [function_call("transfer_to_orders", {}, call_id="1")],
    [function_call("track_order", {"order_id": "A-18"}, call_id="2")],
    [assistant_message("周五送到。")],
]
ASK_REFUND = [
    [function_call("transfer_to_refunds", {}, call_id="3")],
    [function_call("refund_order", {"order_id": "A-17"}, call_id="4")],
]
REPLY = [assistant_message("That is settled.")]


@pytest.fixture
def payments(monkeypatch):
    made = []
    monkeypatch.setattr(desk, "pay_back", lambda *payment: made.append(payment))
    monkeypatch.setitem(desk.ORDERS["li-lei"], "A-17", "delivered")
    return made


@pytest.fixture
def serve(tmp_path):
    """Starts the service on a script. Each start uses the same database."""

    @contextmanager
    def serve(*steps):
        model = ScriptedModel(list(steps))
        app = create_app(
            str(tmp_path / "support.db"), RunConfig(model=model, tracing_disabled=True)
        )
        headers = {"X-Customer": "li-lei", "X-Staff": "ana"}
        with TestClient(app, headers=headers, raise_server_exceptions=False) as client:
            yield client, model
        model.assert_complete()

    return serve


def say(client, text, conversation="one"):
    lines = client.post(f"/conversations/{conversation}/messages", json={"text": text}).text
    fields = [line.split(": ", 1)[1] for line in lines.split("\n") if line]
    return list(zip(fields[::2], map(json.loads, fields[1::2]), strict=True))


def ask_refund(client):
    [(event, data)] = say(client, "Refund A-17.")
    assert event == "paused"
    [call] = client.get("/approvals").json()
    assert call["run_id"] == data["run_id"]
    return call["run_id"], f"/approvals/{call['run_id']}/{call['call_id']}"


@pytest.mark.parametrize(
    ("script", "agent", "tools"), [(TRACK, "Orders", ["track_order"]), (ASK_REFUND, "Refunds", [])]
)
def test_routing(script, agent, tools):
    config = RunConfig(model=ScriptedModel(script), tracing_disabled=True)
    result = Runner.run_sync(desk.triage, "...", context=desk.Customer(), run_config=config)
    assert_path(result, "Triage", agent)
    assert_tools(result, *tools)


def test_each_conversation_streams_and_has_its_own_history(serve):
    with serve(*TRACK, REPLY, REPLY) as (client, model):
        *texts, (last, _) = say(client, "A-18 到哪了？")
        assert ("".join(text for _, text in texts), last) == ("周五送到。", "done")
        say(client, "Thanks.")
        assert "A-18" in str(model.last_call.input)
        say(client, "Hello.", conversation="two")
        assert "A-18" not in str(model.last_call.input)


def test_a_refund_outlives_a_restart_and_is_approved_once(serve, payments):
    with serve(*ASK_REFUND) as (client, _):
        _, url = ask_refund(client)
    assert payments == []
    with serve(REPLY) as (client, _), ThreadPoolExecutor() as pool:
        answers = pool.map(lambda _: client.post(url, json={"approve": True}), range(3))
        assert {answer.status_code for answer in answers} in ({200}, {200, 409})
    assert payments == [("tok_example_li-lei", "A-17")]


def test_a_rejected_refund_stays_rejected(serve, payments):
    with serve(*ASK_REFUND, REPLY) as (client, _):
        _, url = ask_refund(client)
        assert client.post(url, json={"approve": False}).status_code == 200
        assert client.post(url, json={"approve": True}).status_code == 409
    assert payments == []


def test_a_model_failure_after_the_refund_does_not_repeat_it(serve, payments):
    with serve(*ASK_REFUND, ConnectionError(), REPLY) as (client, _):
        run_id, url = ask_refund(client)
        assert client.post(url, json={"approve": True}).status_code == 500
        assert client.post(f"/runs/{run_id}/resume").json()["reply"] == "That is settled."
    assert len(payments) == 1


def test_a_failure_ends_the_stream_without_its_text(serve):
    with serve(ConnectionError("internal detail")) as (client, _):
        [(event, data)] = say(client, "Hello.")
    assert (event, list(data)) == ("error", ["run_id"])
