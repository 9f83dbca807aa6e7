"""Runs that survive a crash: the stores of their journals, and the workers that run them."""

from batonpass.durable.queue import RunQueue
from batonpass.durable.run_store import RunStore
from batonpass.durable.stored_run import RunSummary, Status, StoredRun

__all__ = ["RunQueue", "RunStore", "RunSummary", "Status", "StoredRun"]
