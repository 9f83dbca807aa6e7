"""The transport, against a server that the test speaks for, on a clock that the test moves."""

import asyncio

import pytest

from batonpass.base import http

OK = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok"
UNFINISHED = b"HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n"


class Server:
    """Sends its next reply as soon as it has a request's headers, and reads no bodies."""

    def __init__(self):
        self.replies, self.writers = [], []

    async def serve(self, reader, writer):
        self.writers.append(writer)
        while self.replies:
            await reader.readuntil(b"\r\n\r\n")
            writer.write(self.replies.pop(0))

    async def post(self, *replies, headers=None, body=b""):
        self.replies += replies
        return await http.post(self.url, headers or {}, body, use_proxy=False)


@pytest.fixture
async def server():
    server = Server()
    async with await asyncio.start_server(server.serve, "127.0.0.1", 0) as listener:
        server.url = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/"
        yield server
        for writer in server.writers:
            writer.transport.abort()


@pytest.fixture
def skip(monkeypatch):
    async def skip(seconds):
        loop = asyncio.get_running_loop()
        monkeypatch.setattr(loop, "time", lambda clock=loop.time: clock() + seconds)
        await asyncio.sleep(0.001)

    return skip


async def body_of(reply):
    try:
        return await reply.read()
    finally:
        reply.release()


@pytest.mark.parametrize(("chunks", "silence"), [(3, 700), (7, 200)], ids=["silent", "endless"])
async def test_a_reply_may_trickle_until_it_is_silent_or_too_long(server, skip, chunks, silence):
    reply = await server.post(UNFINISHED)
    for _ in range(chunks):
        await skip(500)
        server.writers[0].write(b"x")
        assert await reply.read_some() == b"x"
    await skip(silence)
    with pytest.raises(TimeoutError):
        await body_of(reply)


async def test_a_connection_is_used_again(server):
    assert await body_of(await server.post(OK, OK)) == b"ok"
    assert await body_of(await server.post()) == b"ok"
    assert len(server.writers) == 1


async def test_the_rest_of_an_abandoned_reply_is_not_taken_for_the_next(server):
    (await server.post(UNFINISHED)).release()
    assert await body_of(await server.post(OK)) == b"ok"
    assert len(server.writers) == 2


async def test_the_reply_to_a_cancelled_request_is_not_taken_for_the_next(server):
    request = asyncio.ensure_future(server.post(b""))
    while server.replies or not server.writers:
        await asyncio.sleep(0.001)
    request.cancel()
    await asyncio.wait([request])
    server.writers[0].write(OK.replace(b"ok", b"no"))
    assert await body_of(await server.post(OK)) == b"ok"


async def test_interim_replies_are_passed_over(server):
    reply = await server.post(b"HTTP/1.1 103 Early Hints\r\n\r\n" + OK)
    assert (reply.status, await body_of(reply)) == (200, b"ok")


async def test_a_reply_without_a_length_ends_with_its_connection(server):
    reply = await server.post(b"HTTP/1.0 200 OK\r\n\r\nok")
    server.writers[0].close()
    assert await body_of(reply) == b"ok"


async def test_a_refusal_arrives_while_the_request_is_still_being_sent(server):
    reply = await server.post(OK.replace(b"200 OK", b"413 Too Large"), body=b"x" * 30_000_000)
    assert (reply.status, await body_of(reply)) == (413, b"ok")


async def test_a_reply_that_is_not_http(server):
    with pytest.raises(ConnectionError, match="no usable reply"):
        await server.post(b"220 mail ready\r\n\r\n")


async def test_a_header_cannot_add_another(server):
    with pytest.raises(ValueError, match="header"):
        await server.post(headers={"x-note": "a\r\nx-admin: 1"})
