"""HTTP over aiohttp, with one pool of connections for each event loop.

It uses aiohttp's connector, writer and parser without its `ClientSession`, whose cookies,
redirects and request objects would double the CPU time of a request.

Every failure of the network is raised as TimeoutError or ConnectionError. Importing this module
imports aiohttp, so it is left until the first request.
"""

from __future__ import annotations

import asyncio
import atexit
import os
import sys
import urllib.request
from collections.abc import AsyncGenerator, Mapping
from typing import cast

import aiohttp
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError, RawResponseMessage, StreamWriter
from yarl import URL

from batonpass.base.connections import Connector, Wire
from batonpass.base.errors import UserError
from batonpass.base.sse import MAX_REPLY_BYTES, TooLarge

TIMEOUT = aiohttp.ClientTimeout(connect=600, sock_connect=30, sock_read=600, total=3600)
"""`sock_read` is the longest silence in a reply, and `total` the longest reply."""
_STALE_RETRIES = 3
_FAILURES = aiohttp.ClientError, HttpProcessingError, OSError
_HANG_UPS = aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, ConnectionResetError


class Reply:
    """A reply whose headers have arrived. Call `release` when done with it."""

    def __init__(
        self, connection: Connection, head: RawResponseMessage, content: aiohttp.StreamReader
    ) -> None:
        self.status, self.headers = head.code, head.headers
        self.release = connection.release  # which closes it unless the whole body has arrived
        self._content = content
        self._declared_size = int(head.headers.get("Content-Length", 0))
        self._size = 0

    async def read_some(self) -> bytes:
        """What has arrived of the body, or b"" at its end."""
        try:
            chunk = await self._content.readany() if self._declared_size <= MAX_REPLY_BYTES else b""
        except _FAILURES as error:
            raise _plain(error) from None
        self._size += len(chunk)
        if max(self._size, self._declared_size) > MAX_REPLY_BYTES:
            raise TooLarge("The reply", MAX_REPLY_BYTES)
        return chunk

    async def read(self) -> bytes:
        chunks = [await self.read_some()]
        while not self._content.at_eof():
            chunks.append(await self.read_some())
        return b"".join(chunks)


async def post(url: str, headers: Mapping[str, str], body: bytes, use_proxy: bool = True) -> Reply:
    """Sends `body`. Redirects are not followed, as they could take a key to another host."""
    loop = asyncio.get_running_loop()
    pool = _pools.get(loop) or await _Pool.open(loop)
    route, stale_retries = pool.route_to(url, use_proxy), _STALE_RETRIES
    while True:
        may_be_stale = False
        try:
            connection = await pool.connector.connect(route, [], TIMEOUT)
            wire = cast(Wire, connection.protocol)
            may_be_stale, wire.is_reused = wire.is_reused, True
            try:
                await _send(wire, route, headers, body)
                return await _reply_on(connection, wire)
            except BaseException:
                connection.close()
                raise
        except _FAILURES as error:
            # A server may close an idle connection just as we take it from the pool.
            if not (may_be_stale and stale_retries and isinstance(error, _HANG_UPS)):
                raise _plain(error) from None
            stale_retries -= 1


async def _send(
    wire: Wire, route: aiohttp.ClientRequest, given: Mapping[str, str], body: bytes
) -> None:
    headers = route.headers.copy()
    headers.update(given)
    headers["Content-Length"] = str(len(body))
    target = route.url if route.proxy and not route.is_ssl() else route.url.raw_path_qs
    wire.expect_reply(TIMEOUT)
    writer = StreamWriter(wire, route.loop)
    await writer.write_headers(f"POST {target} HTTP/1.1", headers)
    await writer.write(body, drain=False)  # a server may refuse a request without reading it all


async def _reply_on(connection: Connection, wire: Wire) -> Reply:
    while True:
        head, content = await wire.read()
        if head.code >= 200 or head.code == 101:  # not an interim one, such as 103 Early Hints
            return Reply(connection, head, content)


def _plain(error: Exception) -> OSError:
    """aiohttp's errors may hold the request's headers and the proxy's password; these do not."""
    if isinstance(error, TimeoutError):
        return TimeoutError(str(error) or "Timeout on connecting")
    if isinstance(error, aiohttp.ClientResponseError):
        return ConnectionError(f"The proxy gave no usable reply: {error.status} {error.message}")
    if isinstance(error, HttpProcessingError):
        return ConnectionError(f"The server gave no usable reply: {error.message}")
    return ConnectionError(str(error) or type(error).__name__)


class _Pool:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.connector = Connector()
        self._routes: dict[tuple[str, bool], aiohttp.ClientRequest] = {}
        self._lifetime = self._close_with(loop)

    @classmethod
    async def open(cls, loop: asyncio.AbstractEventLoop) -> _Pool:
        for other in list(_pools):
            if other.is_closed():
                _pools.pop(other, None)
        pool = _pools[loop] = cls(loop)
        await anext(pool._lifetime)
        return pool

    async def _close_with(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[None, None]:
        """A loop has no hook for its end, but it does close the generators that it started."""
        try:
            yield
        finally:
            if _pools.get(loop) is self:
                del _pools[loop]
                await self.connector.close()

    def route_to(self, url: str, use_proxy: bool) -> aiohttp.ClientRequest:
        """A request that is never sent: it holds the address, the proxy and the usual headers."""
        if (route := self._routes.get((url, use_proxy))) is None:
            if len(self._routes) > 1000:
                self._routes.clear()
            target, loop = URL(url), asyncio.get_running_loop()
            proxy = _proxy_for(target) if use_proxy else None
            route = aiohttp.ClientRequest("POST", target, proxy=proxy, loop=loop)
            self._routes[url, use_proxy] = route
        return route


def _proxy_for(url: URL) -> URL | None:
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(f"{url.host}:{url.port}"):
        return None
    scheme, found, _ = proxy.partition("://")
    if found and scheme.lower() not in ("http", "https"):
        raise UserError(
            f"The environment names a {scheme} proxy, and only HTTP proxies are supported. Set "
            "HTTPS_PROXY to one, or give the model an AsyncOpenAI client that can use yours."
        )
    try:
        return URL(proxy if found else f"http://{proxy}")
    except ValueError:
        raise UserError("The environment names a proxy, but not by a valid URL.") from None


_pools: dict[asyncio.AbstractEventLoop, _Pool] = {}
_inherited: list[_Pool] = []


def _disown_pools() -> None:
    """A forked child shares its parent's sockets, and must neither use nor close them."""
    _inherited.extend(_pools.values())
    _pools.clear()


@atexit.register
def _close_pools() -> None:
    """For loops that were left open, or were closed without `shutdown_asyncgens`."""
    for loop, pool in list(_pools.items()):
        if not (loop.is_closed() or loop.is_running()):
            loop.run_until_complete(pool._lifetime.aclose())


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_disown_pools)
