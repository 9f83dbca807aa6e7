"""A scriptable loopback server that speaks Responses, Chat Completions and Anthropic Messages.

    with MockServer(Answer(calls=[("lookup", {"id": 7})]), "It has shipped.") as server:
        ...  # use server.url as the base URL
        assert server.requests[0].body["model"] == "m"

Each request takes the script's next step. It runs in threads and needs only the standard library.
"""

import json
import socket
import threading
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.wire_formats import Answer, improvise, render

__all__ = ["Answer", "MockServer", "Raw", "Request", "error", "improvise", "sse"]


@dataclass
class Request:
    path: str
    headers: dict  # with lower-case names
    body: dict
    connection: int  # the client's port


@dataclass
class Raw:
    """A reply given exactly: JSON, bytes, or a list of bytes to send one chunk at a time."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    then: str = "end"  # or "cut" the connection, or "stall" until the server closes


def error(status, message="It failed.", code=None, param=None, **headers):
    """An error reply that asks for any retry to come at once. In a header's name, _ means -."""
    body = {"error": {"message": message, "type": "error", "param": param, "code": code}}
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return Raw(body, status, named if "retry-after" in named else {"retry-after-ms": "1"} | named)


def sse(*events, then="end"):
    """A stream of these events: dicts, or strings such as "[DONE]"."""

    def frame(event):
        if isinstance(event, str):
            return f"data: {event}\n\n"
        name = f"event: {event['type']}\n" if "type" in event else ""
        return f"{name}data: {json.dumps(event)}\n\n"

    chunks = [frame(event).encode() for event in events]
    return Raw(chunks, headers={"content-type": "text/event-stream"}, then=then)


class MockServer(ThreadingHTTPServer):
    """A step is text, an `Answer`, a `Raw`, or a function from the `Request` to one of those.

    `default` is the step for requests beyond the script; `improvise` answers any of them.
    """

    request_queue_size = 1024

    def __init__(self, *script, default=None, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(
                self.socket, server_side=True, do_handshake_on_connect=False
            )
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/v1"
        self.script = deque(script)
        self.default = default or error(400, "The mock server's script has run out.")
        self.requests = []
        self.closing = threading.Event()
        self.connections = set()
        self._lock = threading.Lock()

    def add(self, *steps):
        self.script.extend(steps)

    @property
    def bodies(self):
        return [request.body for request in self.requests]

    def reply_to(self, request):
        with self._lock:
            self.requests.append(request)
            number = len(self.requests)
            step = self.script.popleft() if self.script else self.default
        step = step(request) if callable(step) else step
        if isinstance(step, Raw):
            return step
        reply = render(Answer(step) if isinstance(step, str) else step, request, number)
        return sse(*reply) if request.body.get("stream") else Raw(reply)

    def drop_connections(self):
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.drop_connections()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(OSError):  # a client may hang up at any point
            super().handle()
        self.server.connections.discard(self.connection)

    def do_POST(self):
        length = int(self.headers.get("content-length", 0))
        if len(sent := self.rfile.read(length)) < length:
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.path, headers, json.loads(sent), self.client_address[1])
        self._send(self.server.reply_to(request))

    def _send(self, reply):
        body = json.dumps(reply.body).encode() if isinstance(reply.body, dict) else reply.body
        whole = isinstance(body, bytes) and reply.then == "end"
        length = {"content-length": len(body)} if whole else {"transfer-encoding": "chunked"}
        usual = {"content-type": "application/json", "x-request-id": "req_mock"}
        self.send_response(reply.status)
        for name, value in (usual | length | reply.headers).items():
            if value is not None:
                self.send_header(name, value)
        self.end_headers()
        if whole:
            self.wfile.write(body)
            return
        for chunk in filter(None, [body] if isinstance(body, bytes) else body):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        if reply.then == "end":
            self.wfile.write(b"0\r\n\r\n")
            return
        if reply.then == "stall":
            self.server.closing.wait()
        self.close_connection = True

    def log_message(self, *_):
        pass
