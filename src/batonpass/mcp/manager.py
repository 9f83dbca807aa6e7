"""Connecting several servers, and going on with those that are up."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Self

from batonpass.base.callbacks import gather, is_being_cancelled, uninterrupted
from batonpass.base.log import logger
from batonpass.mcp.client import check_seconds
from batonpass.mcp.held import Held
from batonpass.mcp.server_interface import MCPServer


class MCPServerManager:
    """Connects `servers` for the length of an `async with`. Give an agent `active_servers`.

    Args:
        drop_failed_servers: Leave servers that did not connect out of `active_servers`.
        strict: Raise the first failure, instead of recording it in `errors`.
        suppress_cancelled_error: Count a cancellation that comes from inside a server as its
            failure. A cancellation of the caller always goes through.
    """

    def __init__(
        self,
        servers: Iterable[MCPServer],
        *,
        connect_timeout_seconds: float | None = 10.0,
        cleanup_timeout_seconds: float | None = 10.0,
        drop_failed_servers: bool = True,
        strict: bool = False,
        suppress_cancelled_error: bool = True,
        connect_in_parallel: bool = False,
    ) -> None:
        self.connect_timeout_seconds = _positive("connect_timeout_seconds", connect_timeout_seconds)
        self.cleanup_timeout_seconds = _positive("cleanup_timeout_seconds", cleanup_timeout_seconds)
        self.drop_failed_servers = drop_failed_servers
        self.strict = strict
        self.suppress_cancelled_error = suppress_cancelled_error
        self.connect_in_parallel = connect_in_parallel
        self._servers = list(dict.fromkeys(servers))
        self._connections: dict[MCPServer, Held[None]] = {}
        self._errors: dict[MCPServer, BaseException] = {}
        self._started = False
        self._busy = asyncio.Lock()

    @property
    def all_servers(self) -> list[MCPServer]:
        return list(self._servers)

    @property
    def active_servers(self) -> list[MCPServer]:
        if self._started and self.drop_failed_servers:
            return [server for server in self._servers if server in self._connections]
        return self.all_servers

    @property
    def failed_servers(self) -> list[MCPServer]:
        return [server for server in self._servers if server in self._errors]

    @property
    def errors(self) -> dict[MCPServer, BaseException]:
        """Why each failed server could not connect or close."""
        return dict(self._errors)

    async def __aenter__(self) -> Self:
        await self.connect_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.cleanup_all()

    async def connect_all(self) -> list[MCPServer]:
        """Connects the servers that are not connected. If it raises, none is left open."""
        async with self._busy:
            try:
                return await self._connect_the_rest()
            except BaseException:
                await uninterrupted(self._close_all())
                raise

    async def reconnect(self, *, failed_only: bool = True) -> list[MCPServer]:
        """Tries the failed servers again, or restarts them all."""
        async with self._busy:
            if not failed_only:
                await uninterrupted(self._close_all())
            return await self._connect_the_rest()

    async def cleanup_all(self) -> None:
        async with self._busy:
            await uninterrupted(self._close_all())

    async def _connect_the_rest(self) -> list[MCPServer]:
        self._started = True
        waiting = [server for server in self._servers if server not in self._connections]
        if self.connect_in_parallel:
            await gather([self._connect(server) for server in waiting])
        else:
            for server in waiting:
                await self._connect(server)
        return self.active_servers

    async def _connect(self, server: MCPServer) -> None:
        self._errors.pop(server, None)
        try:
            # A subclass of MCPServer may need its connect and cleanup to share a task.
            self._connections[server] = await Held.open(self._connected(server))
        except (Exception, asyncio.CancelledError) as error:
            if is_being_cancelled():
                raise
            self._record(server, error, "connect")
            if self.strict or not (isinstance(error, Exception) or self.suppress_cancelled_error):
                raise

    @asynccontextmanager
    async def _connected(self, server: MCPServer) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self.connect_timeout_seconds):
                await server.connect()
            yield
        finally:
            try:
                async with asyncio.timeout(self.cleanup_timeout_seconds):
                    await server.cleanup()
            except Exception as error:
                self._record(server, error, "close")

    async def _close_all(self) -> None:
        while self._connections:
            await self._connections.popitem()[1].close()

    def _record(self, server: MCPServer, error: BaseException, action: str) -> None:
        self._errors[server] = error
        logger.error("MCP server %r failed to %s: %s", server.name, action, type(error).__name__)


def _positive(name: str, seconds: float | None) -> float | None:
    if check_seconds(name, seconds) == 0:
        raise ValueError(f"{name} must be more than 0, or None.")
    return seconds
