"""The read timeout, on a clock that the test moves."""

import asyncio

import pytest

from batonpass.base import http


async def test_each_chunk_restarts_the_read_timeout(monkeypatch):
    loop, replying = asyncio.get_running_loop(), asyncio.Queue()

    async def serve(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n")
        replying.put_nowait(writer)

    async def skip(share_of_the_timeout):
        clock, seconds = loop.time, share_of_the_timeout * http.TIMEOUT.sock_read
        monkeypatch.setattr(loop, "time", lambda: clock() + seconds)
        await asyncio.sleep(0.001)

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        reply = await http.post(f"http://127.0.0.1:{port}/", {}, b"", use_proxy=False)
        writer = await replying.get()
        for _ in range(3):
            await skip(0.7)
            writer.write(b"x")
            assert await reply.read_some() == b"x"
        await skip(1.1)
        with pytest.raises(TimeoutError):
            await reply.read_some()
        reply.release()
        writer.close()
