"""The HTTP service. Each message is a durable run, so one that pauses waits in the database."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from typing import Annotated
from uuid import uuid4

from fastapi import Body, Depends, FastAPI, Header, HTTPException
from fastapi.sse import EventSourceResponse, ServerSentEvent

from batonpass import (
    RunConfig,
    RunConflictError,
    Runner,
    RunNotFoundError,
    RunStore,
    SQLiteSession,
    UserError,
)

from .desk import ORDERS, Customer, load_customer, triage

log = logging.getLogger(__name__)


def current_customer(x_customer: Annotated[str, Header()]) -> Customer:
    """Believes a header. Put your authentication here."""
    if x_customer not in ORDERS:
        raise HTTPException(401, "Unknown customer.")
    return load_customer(x_customer)


def require_staff(x_staff: Annotated[str, Header()]) -> None:
    """Believes a header. Put your authentication here."""


def create_app(db: str = "support.db", run_config: RunConfig | None = None) -> FastAPI:
    store = RunStore(db)
    staff_only = [Depends(require_staff)]

    @asynccontextmanager
    async def lifespan(app: FastAPI):
        with store:
            yield

    app = FastAPI(title="Support", lifespan=lifespan)

    @app.post("/conversations/{conversation}/messages", response_class=EventSourceResponse)
    async def send_message(
        conversation: str,
        text: Annotated[str, Body(embed=True, min_length=1, max_length=4000)],
        customer: Annotated[Customer, Depends(current_customer)],
    ) -> AsyncIterator[ServerSentEvent]:
        run_id = uuid4().hex
        # With the customer in its id, nobody can name another's session.
        with closing(SQLiteSession(f"{customer.id}/{conversation}", db)) as session:
            result = Runner.run_streamed(
                triage,
                text,
                context=customer,
                session=session,
                run_config=run_config,
                run_id=run_id,
                store=store,
            )
            try:
                async for delta in result.stream_text():
                    yield ServerSentEvent(event="text", data=delta)
            except Exception:
                # The status line has gone out, and the error's text is not for customers.
                log.exception("Run %s failed", run_id)
                yield ServerSentEvent(event="error", data={"run_id": run_id})
            else:
                yield ServerSentEvent(
                    event="paused" if result.interruptions else "done",
                    data={"run_id": run_id, "agent": result.last_agent.name},
                )
            finally:
                result.cancel()  # if the client has left, stop paying for its answer

    async def get_run(run_id: str):
        try:
            return await store.get(run_id)
        except RunNotFoundError:
            raise HTTPException(404, "No such run.") from None

    @app.get("/approvals", dependencies=staff_only)
    async def list_approvals() -> list[dict]:
        runs = [await store.get(run.run_id) for run in await store.list(status="paused")]
        return [
            {
                "run_id": run.run_id,
                "call_id": call.call_id,
                "customer": run.context["id"],
                "tool": call.name,
                "arguments": call.arguments,
                "reason": call.reason,
            }
            for run in runs
            for call in run.interruptions
        ]

    @app.post("/approvals/{run_id}/{call_id}", dependencies=staff_only)
    async def decide(run_id: str, call_id: str, approve: Annotated[bool, Body(embed=True)]) -> dict:
        run = await get_run(run_id)
        call = next((call for call in run.interruptions if call.call_id == call_id), None)
        if call is None:
            raise HTTPException(409, "That call is not waiting for an answer.")
        if call.reason != "needs_approval":
            # A crash cut this refund off, so approving it again might pay twice.
            raise HTTPException(409, "Its outcome is unknown: see `batonpass runs resolve`.")
        try:
            if approve:
                await store.approve(run_id, call)
            else:
                await store.reject(run_id, call, message="Our staff declined this refund.")
        except (RunConflictError, UserError):
            raise HTTPException(409, "Someone else has answered it.") from None
        return await resume(run_id)

    @app.post("/runs/{run_id}/resume", dependencies=staff_only)
    async def resume(run_id: str) -> dict:
        """Continues a run that was answered, failed or interrupted. No finished call repeats."""
        run = await get_run(run_id)
        with closing(SQLiteSession(run.session_id, db)) as session:
            try:
                result = await Runner.run(
                    triage,
                    run.input,
                    context=load_customer(run.context["id"]),  # brings the Private field back
                    session=session,
                    run_config=run_config,
                    run_id=run_id,
                    store=store,
                )
            except RunConflictError:
                raise HTTPException(409, "That run is under way, or was cancelled.") from None
        return {"reply": result.final_output, "tools_run": result.tools_run}

    return app
