"""Who may ask, and how much at once."""

import hmac
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from modelhook import http

from .errors import Refusal, refusal_of
from .fields import Weight, read_body

Handler = Callable[[Request, bytes], Awaitable[Response]]
_BODIES_HELD = 16  # of the largest size, in all requests together


@dataclass
class OwnSite:
    """Refuses other sites' pages, and foreign Host headers, by which such a page could pass for our own."""

    app: ASGIApp
    hosts: Collection[str]
    origins: Collection[str]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal.response() if refusal else self.app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Refusal | None:
        headers = Headers(scope=scope)
        host, origin, name = headers.get("host", "").lower(), headers.get("origin"), ""
        with suppress(ValueError):
            name = "" if "@" in host else urlsplit(f"//{host}").hostname or ""
        reached, *_ = scope.get("server") or [None]
        if not (name == reached or name in self.hosts or (name and http.is_loopback(name))):
            told = (
                "This server does not answer to that Host. Its owner can add it with --allow-host or hosts=."
            )
            return Refusal(403, "foreign_host", told)
        if origin is not None and origin not in self.origins and origin.partition("://")[2] != host:
            told = "Pages of that site are refused. The owner can add it with --allow-origin or origins=."
            return Refusal(403, "foreign_origin", told)
        return None


def is_key(header: str, key: str) -> bool:
    return hmac.compare_digest(header.strip().encode("latin-1"), key.encode())


@dataclass
class Gate:
    """The key and the limits, which all endpoints share."""

    key: str
    max_body: int
    max_requests: int
    requests: int = 0
    held: int = 0

    def check(self, request: Request) -> None:
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not is_key(key, self.key):
            told = "The key is missing or wrong. Send it as the header Authorization: Bearer KEY."
            raise Refusal(401, "invalid_api_key", told)
        if self.requests >= self.max_requests:
            raise _busy(f"{self.max_requests:,} requests at once")

    def count(self, more: int) -> None:
        self.held += more
        if self.held > _BODIES_HELD * self.max_body:
            raise _busy(f"{_BODIES_HELD * self.max_body:,} bytes of requests at once")


@dataclass
class Keyed:
    """An endpoint behind the gate. Nothing of a body is read before the key has been checked."""

    gate: Gate
    handler: Handler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        gate, request = self.gate, Request(scope, receive)
        weight = Weight(gate.max_body, gate.count)
        try:
            gate.check(request)
        except Refusal as refusal:
            return await refusal.response()(scope, receive, send)
        gate.requests += 1
        try:
            try:
                response = await self.handler(request, await read_body(request, weight))
            except Exception as error:
                response = refusal_of(error).response()
            await response(scope, receive, send)
        finally:
            gate.requests -= 1
            gate.held -= weight.size


def _busy(limit: str) -> Refusal:
    return Refusal(503, "server_busy", f"The server is at its limit of {limit}.", retry=True, retry_after=1)
