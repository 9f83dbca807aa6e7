"""The JSON routes of the pages about traces."""

from __future__ import annotations

import math
import time
from typing import Any

from aiohttp import web

from batonpass.studio.api import STORE, json_route, number

_MOST_ROWS = 1000

routes = web.RouteTableDef()


def _page(request: web.Request) -> dict[str, Any]:
    limit = min(int(number(request, "limit", 50)), _MOST_ROWS)
    return {"before": number(request, "before", math.inf), "limit": limit}


@routes.get("/api/status")
@json_route
def status(request: web.Request) -> Any:
    return request.app[STORE].status()


@routes.get("/api/agents")
@json_route
def agents(request: web.Request) -> Any:
    return request.app[STORE].agents()


@routes.get("/api/traces")
@json_route
def traces(request: web.Request) -> Any:
    query = request.query
    return request.app[STORE].traces(
        search=query.get("search", ""),
        agent=query.get("agent"),
        errors=query.get("only") == "errors",
        tripwires=query.get("only") == "tripwires",
        conversation=query.get("conversation"),
        **_page(request),
    )


@routes.get("/api/conversations")
@json_route
def conversations(request: web.Request) -> Any:
    return request.app[STORE].conversations(**_page(request))


@routes.get("/api/trace")
@json_route
def trace(request: web.Request) -> Any:
    store = request.app[STORE]
    summary = store.trace(request.query.get("id", ""))
    return {"trace": summary, "steps": store.steps(summary.trace_id)}


@routes.get("/api/call")
@json_route
def call(request: web.Request) -> Any:
    store = request.app[STORE]
    summary = store.trace(request.query.get("id", ""))
    index = int(number(request, "index", 0))
    return {"trace": summary, "call": store.model_call(summary.trace_id, index)}


@routes.get("/api/export")
@json_route
def export(request: web.Request) -> Any:
    return request.app[STORE].export(request.query.get("id", ""))


@routes.get("/api/overview")
@json_route
def overview(request: web.Request) -> Any:
    hours = number(request, "hours", math.inf)
    return request.app[STORE].overview(since=max(time.time() - hours * 3600, 0))
