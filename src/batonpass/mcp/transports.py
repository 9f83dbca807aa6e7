"""The three ways to reach an MCP server: a child process, streamable HTTP, and the older SSE."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, Required, TypeAlias, TypedDict
from urllib.parse import urlsplit

import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.sse import sse_client
from mcp.client.streamable_http import MCP_SESSION_ID, streamable_http_client

from batonpass.base.errors import UserError
from batonpass.mcp.client import ClientServer

MAX_EVENT_BYTES = 64 * 2**20
"""One server-sent event. The `mcp` package's own 1 MiB is less than a screenshot."""

HttpClientFactory: TypeAlias = Callable[..., httpx2.AsyncClient]
"""Called with the keywords `headers`, `timeout` and `auth`."""


class MCPServerStdioParams(TypedDict, total=False):
    command: Required[str]
    args: list[str]
    env: dict[str, str]
    """Added to a few harmless variables such as PATH. The rest are not inherited."""
    cwd: str | Path
    encoding: str
    encoding_error_handler: Literal["strict", "ignore", "replace"]


class MCPServerSseParams(TypedDict, total=False):
    url: Required[str]
    headers: dict[str, str]
    timeout: float | timedelta
    """For connecting and sending. 5 seconds by default."""
    sse_read_timeout: float | timedelta
    """For silence on an open stream. 300 seconds by default."""
    auth: httpx2.Auth | None
    httpx_client_factory: HttpClientFactory


class MCPServerStreamableHttpParams(MCPServerSseParams, total=False):
    terminate_on_close: bool
    ignore_initialized_notification_failure: bool
    """Has no effect: the `mcp` package always ignores it."""


class MCPServerStdio(ClientServer[MCPServerStdioParams]):
    """A server that runs as a child process, which `cleanup` ends."""

    params: StdioServerParameters

    def _accept(self, params: MCPServerStdioParams) -> tuple[Any, str]:
        if "command" not in params:
            raise UserError("MCPServerStdio needs params={'command': ..., 'args': [...]}.")
        return StdioServerParameters(**params), f"stdio: {params['command']}"

    def create_streams(self) -> AbstractAsyncContextManager[Any]:
        return stdio_client(self.params)


class MCPServerSse(ClientServer[MCPServerSseParams]):
    """A server on the HTTP+SSE transport, which streamable HTTP has superseded."""

    def _accept(self, params: MCPServerSseParams) -> tuple[Any, str]:
        return params, f"sse: {_public_url(params)}"

    def create_streams(self) -> AbstractAsyncContextManager[Any]:
        return sse_client(
            self.params["url"],
            httpx_client_factory=lambda *_, **__: _http_client(self.params),
            max_sse_event_size=MAX_EVENT_BYTES,
        )


class MCPServerStreamableHttp(ClientServer[MCPServerStreamableHttpParams]):
    """A server on the streamable HTTP transport."""

    _session_id: str | None = None
    _status = 0

    def _accept(self, params: MCPServerStreamableHttpParams) -> tuple[Any, str]:
        return params, f"streamable_http: {_public_url(params)}"

    @property
    def session_id(self) -> str | None:
        """The id that the server gave this session, if it keeps sessions."""
        return self._session_id if self.session else None

    @asynccontextmanager
    async def create_streams(self) -> AsyncIterator[Any]:
        self._session_id, self._status = None, 0
        async with _http_client(self.params) as http:
            http.event_hooks["response"].append(self._observe)
            async with streamable_http_client(
                self.params["url"],
                http_client=http,
                terminate_on_close=self.params.get("terminate_on_close", True),
                max_sse_event_size=MAX_EVENT_BYTES,
                keep_open_on_network_error=True,
            ) as streams:
                yield streams

    async def _observe(self, response: httpx2.Response) -> None:
        """The `mcp` package passes on neither the session's id nor the status of a refusal."""
        self._session_id = self._session_id or response.headers.get(MCP_SESSION_ID)
        self._status = response.status_code

    def _explain(self, error: BaseException) -> str:
        if self._status >= 400:
            return f"it answered HTTP {self._status}."
        return super()._explain(error)


def _http_client(params: Mapping[str, Any]) -> httpx2.AsyncClient:
    timeout = httpx2.Timeout(
        _seconds(params.get("timeout", 5)), read=_seconds(params.get("sse_read_timeout", 300))
    )
    factory: HttpClientFactory = params.get("httpx_client_factory") or httpx2.AsyncClient
    return factory(headers=params.get("headers"), timeout=timeout, auth=params.get("auth"))


def _seconds(duration: float | timedelta) -> float:
    return duration.total_seconds() if isinstance(duration, timedelta) else duration


def _public_url(params: Mapping[str, Any]) -> str:
    """The URL without its password or query, as a server's name goes into traces and errors."""
    url = urlsplit(params.get("url", ""))
    if url.scheme not in ("http", "https"):
        raise UserError("An HTTP MCP server needs params={'url': 'https://...'}.")
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
