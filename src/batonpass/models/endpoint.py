"""Where a request's body goes: a server that we call over HTTP, with retries."""

from __future__ import annotations

import asyncio
import random
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias
from urllib.parse import urlencode, urlsplit

from batonpass.agent.model_settings import ModelSettings
from batonpass.base import jsonio
from batonpass.base.errors import UserError
from batonpass.base.jsonio import Json
from batonpass.base.log import logger
from batonpass.base.retry_hints import retry_after, should_retry
from batonpass.base.sse import EventReader, TooLarge
from batonpass.base.version import __version__
from batonpass.models.provider_errors import Errors, request_id_in
from batonpass.models.vendors import COMPATIBLE, Vendor

if TYPE_CHECKING:
    from batonpass.base.http import Reply


Batches: TypeAlias = AsyncGenerator[list[Json], None]

RETRIES = 2
LONGEST_RETRY_AFTER = 120
_WAIT_FOR_CLOSE = 0.25
USER_AGENT = f"batonpass/{__version__}"


@dataclass(slots=True)
class HTTPCall:
    """One request, and what its reply shows apart from its content."""

    path: str
    body: Json
    settings: ModelSettings
    """Read for its four `extra_` fields."""
    may_retry: bool = True
    request_id: str | None = None
    finished: bool = False
    """Set once the stream's end marker has come, by whoever recognises it."""

    def arguments(self) -> Json:
        """The body and `extra_args`, as the arguments of the official client's `create`."""
        extra = self.settings.extra_args or {}
        if twice := [name for name in extra if self.body.get(name) not in (None, [])]:
            raise TypeError(
                f"Got multiple values for {twice[0]!r}: it is in extra_args and is also set by "
                "the agent. Remove one, or override it through extra_body."
            )
        given = {name: getattr(self.settings, name) for name in _EXTRAS}
        return self.body | extra | {name: value for name, value in given.items() if value}


_EXTRAS = ("extra_headers", "extra_query", "extra_body")


class Endpoint(ABC):
    base_url: str
    """Without credentials, so that it may be shown and stored."""

    @abstractmethod
    async def post(self, call: HTTPCall) -> Json:
        """The reply's body."""

    @abstractmethod
    def stream(self, call: HTTPCall) -> Batches:
        """The reply's events, in batches of those that arrived together."""

    def errors(self, call: HTTPCall) -> Errors:
        headers = call.settings.extra_headers or {}
        secrets = [
            str(value).rpartition(" ")[2]
            for name, value in headers.items()
            if any(word in name.lower() for word in ("auth", "key", "token"))
        ]
        return Errors(f"{self.base_url}/{call.path}", [*secrets, *self._secrets()])

    def _secrets(self) -> list[str]:
        return []

    async def _events_in(
        self, call: HTTPCall, headers: Mapping[str, str], read_some: Callable[[], Awaitable[bytes]]
    ) -> Batches:
        reader, opening, empty = EventReader(), b"", True
        while not call.finished:
            chunk = await read_some()
            opening = opening or chunk
            events, failure = self._decoded(call, headers, reader.feed(chunk))
            if events:
                empty = False
                yield events
            if failure:
                raise failure
            if not chunk:
                break
        if empty:
            raise self.errors(call).of_content("The reply holds no events", headers, opening)
        with suppress(Exception):  # the answer is whole; the body's end only frees the connection
            async with asyncio.timeout(_WAIT_FOR_CLOSE):
                while await read_some():
                    pass

    def _decoded(
        self, call: HTTPCall, headers: Mapping[str, str], payloads: list[bytes]
    ) -> tuple[list[Json], Exception | None]:
        """The events up to the end marker or to a failure, and that failure."""
        events: list[Json] = []
        for payload in payloads:
            if payload == b"[DONE]":
                call.finished = True
                break
            try:
                event = jsonio.decode(payload)
                if report := event.get("error"):
                    return events, self.errors(call).of_event(report, headers)
            except (ValueError, AttributeError):
                problem = "A streamed event is cut off or is not a JSON object"
                return events, self.errors(call).of_content(problem, headers, payload)
            events.append(event)
        return events, None


class HttpEndpoint(Endpoint):
    """Retries as the official clients do, but never once part of a stream has been passed on."""

    def __init__(
        self,
        base_url: str,
        key: str | None = None,
        vendor: Vendor = COMPATIBLE,
        *,
        headers: Mapping[str, str] | None = None,
        use_proxy: bool = True,
    ) -> None:
        self.base_url, self._query = _split_base_url(base_url)
        self._key, self._use_proxy = (key or "").strip(), use_proxy
        if not (self._key.isascii() and self._key.isprintable()):
            raise UserError(f"The API key for {self.base_url} has a character that no key has.")
        self._headers = {"content-type": "application/json", "user-agent": USER_AGENT}
        self._headers.update({**vendor.headers, **(headers or {})})
        if self._key:
            scheme = "Bearer " if vendor.key_header == "authorization" else ""
            self._headers[vendor.key_header] = scheme + self._key

    async def post(self, call: HTTPCall) -> Json:
        failures = 0
        while True:
            try:
                reply = await self._send(call)
                try:
                    content = await reply.read()
                finally:
                    reply.release()
                return self._object_in(call, reply, content)
            except Exception as error:
                failures += 1
                await self._wait_or_raise(call, error, failures)

    async def stream(self, call: HTTPCall) -> Batches:
        failures = 0
        while True:
            try:
                reply = await self._send(call)
                try:
                    batches = self._events_in(call, reply.headers, reply.read_some)
                    async with aclosing(batches):
                        async for batch in batches:
                            failures = RETRIES
                            yield batch
                finally:
                    reply.release()
                return
            except Exception as error:
                failures += 1
                await self._wait_or_raise(call, error, failures)

    def _secrets(self) -> list[str]:
        return [self._key]

    async def _send(self, call: HTTPCall) -> Reply:
        from batonpass.base import http

        body, headers, query = call.body, self._headers, self._query
        settings = call.settings
        if (
            settings.extra_args
            or settings.extra_body
            or settings.extra_headers
            or settings.extra_query
        ):
            body, headers, query = self._with_extras(call)
        url = f"{self.base_url}/{call.path}?{query}" if query else f"{self.base_url}/{call.path}"
        reply = await http.post(url, headers, jsonio.encode(body), self._use_proxy)
        call.request_id = request_id_in(reply.headers)
        if reply.status < 300:
            return reply
        try:
            content = await reply.read()
        except (OSError, TooLarge):
            content = b""  # the status says enough
        finally:
            reply.release()
        raise self.errors(call).of_status(reply.status, reply.headers, content)

    def _with_extras(self, call: HTTPCall) -> tuple[Json, dict[str, str], str]:
        body = call.arguments()
        body.pop("timeout", None)  # an option of the official client, not a field
        more_headers, more_query, more_body = (body.pop(name, None) or {} for name in _EXTRAS)
        headers = self._headers | {name.lower(): value for name, value in more_headers.items()}
        pairs = {
            name: str(value).lower() if isinstance(value, bool) else value
            for name, value in _given(more_query).items()
            if value is not None
        }
        return (
            _given({**body, **more_body}),
            {name: str(value) for name, value in _given(headers).items() if value is not None},
            "&".join(filter(None, [self._query, urlencode(pairs, doseq=True)])),
        )

    def _object_in(self, call: HTTPCall, reply: Reply, content: bytes) -> Json:
        try:
            body = jsonio.decode(content)
        except ValueError:
            body = None
        if isinstance(body, dict):
            return body
        raise self.errors(call).of_content("The reply is not a JSON object", reply.headers, content)

    async def _wait_or_raise(self, call: HTTPCall, error: Exception, failures: int) -> None:
        delay = _delay_after(error, failures) if call.may_retry and failures <= RETRIES else None
        if delay is not None:
            logger.debug("Retrying %s in %.2f s: %s", self.base_url, delay, type(error).__name__)
            await asyncio.sleep(delay)
        elif isinstance(error, OSError):
            raise self.errors(call).of_network(error) from error
        elif isinstance(error, TooLarge):
            raise self.errors(call).of_content(str(error), {}, b"") from None
        else:
            raise error


def _delay_after(error: Exception, failures: int) -> float | None:
    """How long to wait before trying again; None if that would be of no use."""
    if not isinstance(error, OSError):
        response = getattr(error, "response", None)
        if response is None or not should_retry(response.status_code, response.headers):
            return None
        if getattr(error, "code", None) == "insufficient_quota":
            return None
        if (asked := retry_after(response.headers)) is not None:
            return asked if asked <= LONGEST_RETRY_AFTER else None
    return 0.5 * 2.0 ** (failures - 1) * random.uniform(0.75, 1)


def _given(values: Mapping[str, Any]) -> Json:
    """Without the entries that `openai.omit` or `openai.NOT_GIVEN` cancels."""
    return {k: v for k, v in values.items() if type(v).__name__ not in ("Omit", "NotGiven")}


def _split_base_url(base_url: str) -> tuple[str, str]:
    try:
        parts = urlsplit(base_url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or parts.username:
        raise UserError(
            "A model's base URL must look like https://host/v1, with no user name or password in "
            "it. Give credentials as the API key or in ModelSettings.extra_headers."
        )
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}", parts.query
