"""The local store's writer beside other processes, at exit, and when the disk will not do."""

import os
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing

import pytest

from batonpass.tracing import (
    LocalTraceProcessor,
    custom_span,
    flush_traces,
    set_trace_processors,
    trace,
)
from tests.support.traced_desk import Desk

PRELUDE = """
from batonpass.tracing import custom_span, flush_traces, trace

def work(name, times=1):
    for _ in range(times):
        with trace(name), custom_span("step"):
            pass
"""


def start(program):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PRELUDE + program]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def succeed(*processes):
    for process in processes:
        assert (process.communicate()[1], process.returncode) == ("", 0)


def work(name="w", data=None):
    with trace(name), custom_span("step", data):
        pass


def names(store):
    return sorted(summary.name for summary in store.traces(limit=10_000))


def test_processes_that_begin_a_store_together_lose_nothing_at_exit(store):
    succeed(
        *[start("for _ in range(10): work('w', 10); flush_traces()\nwork('w')") for _ in range(4)]
    )
    assert len(names(store)) == 404


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_each_side_of_a_fork_writes_its_own_traces_once(store):
    succeed(
        start("""
import multiprocessing, os, sys
work("written"); flush_traces(); work("queued")
if not (child := os.fork()):
    work("forked")
    sys.exit()
os.waitpid(child, 0)
worker = multiprocessing.get_context("fork").Process(target=work, args=["worker"])
worker.start(); worker.join()
work("parent")
""")
    )
    assert names(store) == ["forked", "parent", "queued", "worker", "written"]


def test_traces_are_written_without_being_asked(store):
    set_trace_processors([LocalTraceProcessor(store.path)])  # reading does not flush this one
    work()
    while not names(store):
        time.sleep(0.02)
    assert store.trace("last").status == "ok"


def test_threads_share_the_writer(store):
    threads = [threading.Thread(target=lambda: [work() for _ in range(500)]) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [summary.status for summary in store.traces(limit=10_000)] == ["ok"] * 2000


@pytest.mark.skipif(os.name != "posix", reason="POSIX permissions")
def test_only_the_owner_can_read_it(store):
    work()
    flush_traces()
    files = [store.path.parent, *store.path.parent.iterdir()]
    assert [file.stat().st_mode & 0o077 for file in files] == [0, 0, 0, 0]


async def test_an_unwritable_store_costs_one_warning_and_a_count(store, caplog):
    store.path.parent.write_text("a file where the folder should be")
    set_trace_processors([processor := LocalTraceProcessor()])
    for _ in range(2):
        assert (await Desk().order()).final_output
        flush_traces()
    [warning] = caplog.messages
    assert str(store.path) in warning and processor.dropped == 24

    store.path.parent.unlink()
    await Desk().order()
    flush_traces()
    assert (store.status().dropped, len(store.model_calls("last"))) == (24, 3)


def test_a_full_queue_drops_and_counts(store, caplog):
    set_trace_processors([processor := LocalTraceProcessor(max_queue_size=2)])
    with trace("w"):
        for _ in range(1000):
            with custom_span("step"):
                pass
        flush_traces()
    flush_traces()
    assert len(caplog.messages) == 1
    kept = [step for step in store.steps("last") if step.ended_at]
    assert 0 < processor.dropped == store.status().dropped == 1000 - len(kept)


@pytest.mark.parametrize("others", [0, 1])
def test_a_deleted_store_is_begun_again(store, others):
    work("before")
    flush_traces()
    shutil.rmtree(store.path.parent)
    succeed(start(f"work('other', {others})"))
    work("after")
    assert names(store) == ["after"] + ["other"] * others


def test_the_store_keeps_to_its_size(store, monkeypatch):
    monkeypatch.setenv("BATONPASS_TRACE_MAX_MB", "1")
    for n in range(60):
        work(f"{n:02}", {"text": "x" * 100_000})
        flush_traces()
    assert store.status().bytes < 1.5e6
    assert names(store)[-1] == "59"


def test_the_next_process_deletes_what_is_too_old(store):
    work("old")
    flush_traces()
    with closing(sqlite3.connect(store.path)) as database, database:
        database.execute(
            "UPDATE traces SET started_at = ?1, ended_at = ?1", [time.time() - 31 * 86400]
        )
    succeed(start("work('new')"))
    assert names(store) == ["new"]


def test_a_limit_that_is_no_number_deletes_nothing(store, monkeypatch, caplog):
    monkeypatch.setenv("BATONPASS_TRACE_MAX_MB", "lots")
    set_trace_processors([LocalTraceProcessor()])
    work()
    flush_traces()
    assert names(store) == ["w"]
    assert "BATONPASS_TRACE_MAX_MB must be a number" in caplog.text
