"""Our own httpx clients. Connections belong to an event loop, so each loop has its own, which end with it."""

import asyncio
import atexit
import os
import ssl
from collections.abc import AsyncGenerator
from contextlib import suppress
from typing import Any

from .._base.process import keep_for_parent
from .._base.sync import close_idle, is_crowded, is_driven
from ._route import Route

IDLE_SECONDS = 15
MOST_IDLE = 64
SURPLUS_SECONDS = 1.0  # so that one burst may leave its connections to the next
HEADERS = {"accept": "*/*", "accept-encoding": "gzip", "user-agent": "modelhook"}


class Client:
    """An httpx client, and a count of its requests, since aiohttp sets no bound on idle connections."""

    def __init__(self, route: Route, *, for_many: bool) -> None:
        self.httpx = _httpx_client(route, for_many)
        self.retired = False
        self._for_many = for_many
        self._busy = self._peak = 0
        self._check: asyncio.TimerHandle | None = None
        self._closing: asyncio.Task[None] | None = None
        self.is_closed = False

    def acquire(self) -> None:
        self._busy += 1
        self._peak = max(self._peak, self._busy)
        if self._check is not None and not self._has_surplus():
            self._check.cancel()
            self._check = None

    async def release(self) -> None:
        self._busy -= 1
        if not self._for_many:
            await _drop_overrun(self.httpx)
        elif self._check is None and self._has_surplus():
            self._check = asyncio.get_running_loop().call_later(SURPLUS_SECONDS, self._shed)

    def _has_surplus(self) -> bool:
        return self._peak - self._busy > max(MOST_IDLE, self._busy)

    def _shed(self) -> None:
        """With too many connections idle, the client takes no more requests, and closes after its last."""
        self._check = None
        self.retired = self.retired or self._has_surplus()
        if self.retired and not self._busy:
            self._closing = asyncio.create_task(self.close())

    async def close(self) -> None:
        await self.httpx.aclose()
        self.is_closed = True


def _httpx_client(route: Route, for_many: bool) -> Any:
    """httpx's own transport starts sooner, and aiohttp's costs less for each request and chunk."""
    from http.cookiejar import CookieJar, DefaultCookiePolicy

    import httpx2

    tls = route.tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # plain HTTP need not load any authority
    is_secure = route.proxy and route.proxy.lower().startswith("https")
    options: dict[str, Any] = {
        "verify": tls,
        "proxy": route.proxy and httpx2.Proxy(route.proxy, ssl_context=tls if is_secure else None),
        "limits": httpx2.Limits(
            max_connections=None, max_keepalive_connections=MOST_IDLE, keepalive_expiry=IDLE_SECONDS
        ),
    }
    transport: httpx2.AsyncBaseTransport
    if for_many:
        from . import _aiohttp

        transport = _aiohttp.transport(**options)
    else:
        transport = httpx2.AsyncHTTPTransport(**options)
    return httpx2.AsyncClient(
        transport=transport,
        headers=HEADERS,
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),  # callers with other keys share a client
        trust_env=False,
    )


async def _drop_overrun(client: Any) -> None:
    """httpcore keeps bytes that came after a reply, and would give them to the next caller as theirs."""
    for connection in client._transport._pool.connections:
        parser = getattr(getattr(connection, "_connection", None), "_h11_state", None)
        if parser and connection.is_idle() and parser.trailing_data[0]:
            await connection.aclose()


class _Clients:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._current: dict[tuple[Route, bool], Client] = {}
        self._all: list[Client] = []
        self.lifetime = self._lifetime()

    def on(self, route: Route, for_many: bool) -> Client:
        client = self._current.get((route, for_many))
        if client is None or client.retired:
            client = self._current[route, for_many] = Client(route, for_many=for_many)
            self._all = [client, *(each for each in self._all if not each.is_closed)]
        return client

    async def _lifetime(self) -> AsyncGenerator[None, None]:
        # A loop closes its async generators as it shuts down, which is the one notice that it gives.
        try:
            yield
        finally:
            if _by_loop.pop(self._loop, None):
                for client in self._all:
                    await client.close()


_by_loop: dict[asyncio.AbstractEventLoop, _Clients] = {}


async def acquire(route: Route) -> Client:
    """This loop's client for a route. Release it when the response is closed."""
    loop = asyncio.get_running_loop()
    if loop not in _by_loop:
        _close_abandoned()
        _by_loop[loop] = _Clients(loop)
        await anext(_by_loop[loop].lifetime)
    driven = is_driven(loop)
    for_many = not driven or is_crowded()
    if driven and for_many:  # the loop stood still: let aiohttp notice connections that were closed since
        for _ in range(3 if route.tls else 2):
            await asyncio.sleep(0)
    client = _by_loop[loop].on(route, for_many)
    client.acquire()
    return client


def _close_abandoned() -> None:
    """Drops the clients of loops that were closed without shutting down."""
    for loop, clients in list(_by_loop.items()):
        if loop.is_closed():
            with suppress(StopIteration, RuntimeError):
                clients.lifetime.aclose().send(None)


@atexit.register
def _close_all() -> None:
    close_idle()
    _close_abandoned()
    for loop, clients in list(_by_loop.items()):
        if loop.is_running():  # on a daemon thread
            with suppress(TimeoutError, RuntimeError):
                asyncio.run_coroutine_threadsafe(_end(clients), loop).result(1)
        elif not loop.is_closed():
            loop.run_until_complete(_end(clients))


async def _end(clients: _Clients) -> None:
    await clients.lifetime.aclose()


def _after_fork() -> None:
    keep_for_parent(*_by_loop.values())
    _by_loop.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
