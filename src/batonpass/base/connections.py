"""aiohttp's connections, made cheaper in memory and in timers."""

from __future__ import annotations

import asyncio
import sys
from asyncio.sslproto import SSLProtocol
from contextvars import Context
from functools import cache, partial
from math import inf
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler


class Wire(ResponseHandler):
    """One connection's end. It keeps one timer, where aiohttp would set one for every chunk."""

    is_reused = False
    _deadline = inf
    _due: float | None = None
    _alarm: asyncio.TimerHandle | None = None

    def expect_reply(self, timeout: aiohttp.ClientTimeout) -> None:
        self._deadline = self._loop.time() + (timeout.total or inf)
        self.set_response_params(read_until_eof=True, read_timeout=timeout.sock_read)
        self.start_timeout()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if hasattr(transport, "max_size"):
            # Each read allocates this much first. asyncio's 256 KiB comes straight from the kernel.
            transport.max_size = 64 * 1024

    def connection_lost(self, exc: BaseException | None) -> None:
        super().connection_lost(exc)
        if self._alarm:
            self._alarm.cancel()

    def _reschedule_timeout(self) -> None:
        if self.read_timeout:
            self._due = min(self._loop.time() + self.read_timeout, self._deadline)
            self._alarm = self._alarm or self._set_alarm(self._due)

    def _drop_timeout(self) -> None:
        self._due = None

    def _set_alarm(self, due: float) -> asyncio.TimerHandle:
        # It outlives the request, so it must not hold on to that run's context variables.
        return self._loop.call_at(due, self._check_timeout, context=Context())

    def _check_timeout(self) -> None:
        self._alarm = None
        if self._due and self._due > self._loop.time():
            self._alarm = self._set_alarm(self._due)
        elif self._due:
            self._on_read_timeout()


class _LeanTLS(SSLProtocol):
    max_size = 16 * 1024  # one TLS record; asyncio allots each connection sixteen times as much


class Connector(aiohttp.TCPConnector):
    """A pool with no limit on its size."""

    def __init__(self) -> None:
        super().__init__(limit=0, ssl=_trusted_certificates())
        self._factory = partial(Wire, self._loop)  # type: ignore[assignment]

    async def _wrap_create_connection(self, *args: Any, **options: Any) -> Any:
        loop = asyncio.get_running_loop()
        if not (options.get("ssl") and isinstance(loop, asyncio.BaseEventLoop)):
            return await super()._wrap_create_connection(*args, **options)
        context, hostname = options.pop("ssl"), options.pop("server_hostname")
        protocol, handshake = args[0](), loop.create_future()
        transports: list[Any] = []

        def over_tls() -> SSLProtocol:
            tls = _LeanTLS(loop, protocol, context, handshake, server_hostname=hostname)
            transports.append(tls._app_transport)
            return tls

        try:
            await super()._wrap_create_connection(over_tls, **options)
            async with asyncio.timeout(options["timeout"].sock_connect):
                await handshake
        except BaseException:
            handshake.cancel()
            for transport in transports:
                transport.abort()
            raise
        return transports[0], protocol

    def __del__(self) -> None:  # type: ignore[override]
        """Silent: a pool that was not closed has lost its loop, which is nobody's mistake."""


@cache
def _trusted_certificates() -> Any:
    if sys.platform == "darwin":  # where Python's own builds come with no certificates
        import ssl

        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    return True
