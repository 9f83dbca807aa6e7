"""The JSON routes of the pages about evals."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from aiohttp import web

from batonpass.base.errors import UserError
from batonpass.evals.archive import Archive
from batonpass.studio.api import STORE, json_route

_LISTED = "agent", "model", "ended_at", "cases", "accuracy", "interval", "per_case"

routes = web.RouteTableDef()


def _archive(request: web.Request) -> Archive:
    return Archive(request.app[STORE].path.parent)


@routes.get("/api/evals")
@json_route
def evals(request: web.Request) -> Any:
    archive, rows = _archive(request), []
    for name in archive.names():
        with suppress(UserError):  # a damaged report must not hide the others
            report = archive.read(name)
            rows.append({"name": name} | {field: getattr(report, field) for field in _LISTED})
    return rows


@routes.get("/api/eval")
@json_route
def report(request: web.Request) -> Any:
    return _archive(request).read(request.query.get("name", "")).to_json()
