"""Runs that survive a crash: the stores of their journals, and the workers that run them."""

from batonpass.durable.queue import RunQueue
from batonpass.durable.store import RunStore
from batonpass.durable.stored import RunSummary, Status, StoredRun

__all__ = ["RunQueue", "RunStore", "RunSummary", "Status", "StoredRun"]
